"""A user's sampler as text, for a driver that has none of the user's files."""

import base64
import io
import pickle
import sys
import threading
import zlib
from collections import ChainMap
from importlib.metadata import version
from types import ModuleType
from typing import Any

import cloudpickle

from tuneline.errors import InputError
from tuneline.jobs.digests import Digests
from tuneline.runtime.child import draws
from tuneline.runtime.child.calls import is_own
from tuneline.tuning.spec import PickledSampler

_LOCKS = {type(make()): make for make in (threading.Lock, threading.RLock)}


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    # Optuna's genetic samplers hold a lock, which is free between suggestions.
    dispatch_table = ChainMap(
        dict.fromkeys(_LOCKS, lambda lock: (_LOCKS[type(lock)], ())), cloudpickle.Pickler.dispatch_table
    )


class _Digests(Digests):
    """How a sampler's generator stands is its seed, so here that counts."""

    def __call__(self, value: Any) -> bytes:
        seeded = type(value) in draws.generator_kinds() and not draws.library_of(value)
        return super().__call__(draws.state_of(value) if seeded else value)


def to_text(value: object) -> str:
    _Pickler(file := io.BytesIO()).dump(value)
    return base64.b64encode(zlib.compress(file.getvalue())).decode()


def from_text(text: str) -> Any:
    return pickle.loads(zlib.decompress(base64.b64decode(text)))


def pack(sampler: object) -> PickledSampler:
    """What the project's own modules define goes whole, as a script's classes do."""
    name, modules = type(sampler).__name__, _own_modules()
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        pickled = to_text(sampler)
    except Exception as error:
        raise InputError(
            f"{name} cannot be sent to the search's driver: {error}. Keep only what can be pickled in it."
        ) from None
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
    digest = _Digests(repr)(sampler).hex()[:32]
    return PickledSampler(name=name, digest=digest, pickled=pickled, versions=_versions(pickled))


def check_versions(sampler: PickledSampler) -> None:
    """Code that another Python compiled may crash this one, or do something else."""
    there, here = sampler.versions, _versions(sampler.pickled)
    if there.get("Python") != here.get("Python"):
        raise ValueError(f"It holds code for Python {there['Python']}, and the driver has {here['Python']}")


def other_optuna(sampler: PickledSampler) -> str:
    """A likely cause of a failure, as a sentence; or nothing."""
    there, here = sampler.versions["Optuna"], version("optuna")
    return "" if there == here else f" It was made with Optuna {there}, and the driver has {here}."


def _own_modules() -> list[ModuleType]:
    """Those that go by name so far. Optuna is never one, even where it is run from a clone."""
    registered = cloudpickle.list_registry_pickle_by_value()
    return [
        module
        for name, module in sys.modules.copy().items()
        if is_own(module) and name == module.__name__
        if name not in registered and name.partition(".")[0] != "optuna"
    ]


def _versions(pickled: str) -> dict[str, str]:
    holds_code = b"_make_function" in zlib.decompress(base64.b64decode(pickled))
    python = {"Python": "{}.{}".format(*sys.version_info)} if holds_code else {}
    return {"Optuna": version("optuna")} | python
