"""The switches that a script sets in its libraries, and that change what a function computes."""

import functools
import operator
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from tuneline.runtime.child.import_hooks import after_import


class _Switch(NamedTuple):
    library: str
    read: Callable[[Any], Any]  # From the library's module, as plain data.
    write: Callable[[Any, Any], object]
    default: Any


def _calls(library: str, read: str, write: str, default: Any) -> _Switch:
    getter, setter = operator.attrgetter(read), operator.attrgetter(write)
    return _Switch(library, lambda m: getter(m)(), lambda m, value: setter(m)(value), default)


def _attribute(library: str, owner: str, name: str, default: Any) -> _Switch:
    find = operator.attrgetter(owner)
    return _Switch(library, lambda m: getattr(find(m), name), lambda m, v: setattr(find(m), name, v), default)


def _jax(name: str, default: Any) -> _Switch:
    return _Switch("jax", lambda m: m.config.values[name], lambda m, v: m.config.update(name, v), default)


def _policy(keras: Any) -> str:
    """`config.dtype_policy()` would fix the policy, which until then follows `floatx`."""
    policy = keras.src.backend.common.global_state.get_global_attribute("dtype_policy")
    return str(policy.name) if policy else "float32"


_SWITCHES = {
    "recursion limit": _Switch(
        "sys", lambda m: max(m.getrecursionlimit(), 3000), lambda m, v: m.setrecursionlimit(v), 3000
    ),  # Libraries raise it that far by themselves.
    "start method": _Switch(
        "multiprocessing",
        lambda m: name if (name := m.get_start_method(True)) != m.get_all_start_methods()[0] else None,
        lambda m, value: m.set_start_method(value, force=True),
        None,
    ),
    "numpy errors": _Switch(
        "numpy",
        lambda m: m.geterr(),
        lambda m, value: m.seterr(**value),
        {"divide": "warn", "over": "warn", "under": "ignore", "invalid": "warn"},
    ),
    "sklearn output": _Switch(
        "sklearn",
        lambda m: m.get_config()["transform_output"],
        lambda m, value: m.set_config(transform_output=value),
        "default",
    ),
    "jax x64": _jax("jax_enable_x64", False),
    "jax precision": _jax("jax_default_matmul_precision", None),
    "jax nans": _jax("jax_debug_nans", False),
    "jax generator": _jax("jax_default_prng_impl", "threefry2x32"),
    "keras float": _calls("keras", "config.floatx", "config.set_floatx", "float32"),
    "keras epsilon": _calls("keras", "config.epsilon", "config.set_epsilon", 1e-7),
    "keras images": _calls(
        "keras", "config.image_data_format", "config.set_image_data_format", "channels_last"
    ),
    "keras policy": _Switch("keras", _policy, lambda m, value: m.config.set_dtype_policy(value), "float32"),
    "torch float": _Switch(
        "torch",
        lambda m: str(m.get_default_dtype()).removeprefix("torch."),
        lambda m, value: m.set_default_dtype(getattr(m, value)),
        "float32",
    ),
    "torch precision": _calls(
        "torch", "get_float32_matmul_precision", "set_float32_matmul_precision", "highest"
    ),
    "torch determinism": _calls(
        "torch", "are_deterministic_algorithms_enabled", "use_deterministic_algorithms", False
    ),
    "cudnn determinism": _attribute("torch", "backends.cudnn", "deterministic", False),
    "cudnn benchmark": _attribute("torch", "backends.cudnn", "benchmark", False),
}


def read_switches() -> dict[str, Any]:
    """Those that are not as their library starts."""
    found = {}
    for name, switch in _SWITCHES.items():
        if library := sys.modules.get(switch.library):
            with suppress(AttributeError, KeyError, RuntimeError):  # This version has no such switch.
                if (value := switch.read(library)) != switch.default:
                    found[name] = value
    return found


def set_switches(values: Mapping[str, Any]) -> None:
    for name, value in values.items():
        after_import(_SWITCHES[name].library, functools.partial(_set, _SWITCHES[name], value))


class Baseline:
    """How the libraries stood before a reused worker's first task."""

    def __init__(self) -> None:
        self._values = read_switches()
        keras = sys.modules.get("keras")
        self._distribution = keras.distribution.distribution() if keras else None

    def restore(self) -> None:
        if keras := sys.modules.get("keras"):
            keras.backend.clear_session(free_memory=False)  # Or the second task's `auc` is `auc_1`.
            keras.distribution.set_distribution(self._distribution)
        now = read_switches()
        for name in (name for name in _SWITCHES if now.get(name) != self._values.get(name)):
            _set(_SWITCHES[name], self._values.get(name, _SWITCHES[name].default))


def _set(switch: _Switch, value: Any) -> None:
    switch.write(sys.modules[switch.library], value)
