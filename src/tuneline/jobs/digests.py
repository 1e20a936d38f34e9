"""Digests of a user's values that are the same in every process, as their pickles are not.

A pickle holds the order of sets, a random id for each class, file names and addresses. This follows what a
pickle follows, leaves those out, and notes each global and closure on the way, so that a change can be named.
"""

import argparse
import dataclasses
import dis
import enum
import functools
import hashlib
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import cloudpickle

from tuneline.credentials import is_credential, without_credentials
from tuneline.jobs.data import Data
from tuneline.runtime.child.calls import is_installed

_ATOMS = frozenset([type(None), bool, int, float, complex, str])
_READ_THE_COMMAND_LINE = frozenset(["argv", "parse_args", "parse_known_args"])
# Each task draws its own numbers, so how a generator stands is no input.
_GENERATORS = ("random", "numpy.random._generator", "numpy.random.mtrand")
_SETTINGS = (*_ATOMS, os.PathLike, dict, list, tuple, set, frozenset, argparse.Namespace, SimpleNamespace)
_DEFINITIONS = (FunctionType, type, ModuleType, staticmethod, classmethod, property)


class Digests:
    """Call it with a value. `identify` says what a `Data` holds."""

    def __init__(self, identify: Callable[[Data], str]) -> None:
        self.reached: dict[str, bytes] = {}
        """The globals and closures that the values' functions use, as a message would name them."""
        self._identify = identify
        self._seen: dict[int, tuple[object, bytes]] = {}  # Holding the value keeps its id from being reused.

    def __call__(self, value: Any) -> bytes:
        if type(value) in _ATOMS:
            return _hash(hex(value) if type(value) is int else ascii(value), type(value).__name__)
        if id(value) not in self._seen:
            self._seen[id(value)] = value, b"itself"
            try:
                self._seen[id(value)] = value, _hash(*self._parts(value))
            except RecursionError:  # A pickle goes deeper. It may differ for the same value, which is safe.
                self._seen[id(value)] = value, _hash(cloudpickle.dumps(value))
        return self._seen[id(value)][1]

    def _parts(self, value: Any) -> list[Any]:
        kind = type(value)
        if kind in (bytes, bytearray):
            return ["bytes", value]
        if kind in (list, tuple) and len(value) > 100 and {float, str}.issuperset(map(type, value)):
            return [kind.__name__, "in one piece", ascii(value)]
        if kind in (list, tuple):
            return [kind.__name__, *map(self, value)]
        if kind in (set, frozenset):
            return ["set", *sorted(map(self, value))]
        if kind is dict:
            return ["dict", *sorted(self(key) + self(each) for key, each in value.items())]
        if kind is Data:
            return ["data", self._identify(value)]
        if isinstance(value, ModuleType):
            return ["module", value.__name__]
        if kind is CodeType:
            names = value.co_names, value.co_varnames, value.co_freevars
            return [value.co_code, value.co_exceptiontable, self(value.co_consts), self(names)]
        if kind is FunctionType:
            return self._function(value)
        if isinstance(value, type):
            return self._class(value)
        return [self(kind), *self._instance(value)]

    def _function(self, function: FunctionType) -> list[Any]:
        imported = _is_imported(function)
        if imported and not _is_the_projects(sys.modules[function.__module__]):
            return [function.__module__, function.__qualname__]
        parts = [self(function.__code__), self((function.__defaults__, function.__kwdefaults__))]
        own_globals, mentioned = _names(function.__code__)
        used = {f"global {name}": function.__globals__.get(name) for name in sorted(own_globals)}
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # It is not set yet.
                used[f"closure {name}"] = cell.cell_contents
        if imported:  # The task imports the rest afresh.
            used = {name: value for name, value in used.items() if _is_setting(value)}
        for module in [each for each in used.values() if isinstance(each, ModuleType)]:
            used |= dict(_settings_of(module, mentioned))
        if mentioned & _READ_THE_COMMAND_LINE:
            used["the command line"] = sys.argv[1:]
        for name, value in used.items():
            is_secret = isinstance(value, str) and is_credential(name, value)  # It may be renewed.
            parts.append(digest := self(without_credentials({name: value}) if is_secret else value))
            if not isinstance(value, _DEFINITIONS):
                self.reached[name] = _hash(self.reached.get(name, b""), digest)
        return [function.__qualname__, *parts, self(vars(function))]

    def _class(self, kind: type) -> list[Any]:
        module, imported = sys.modules.get(kind.__module__), _is_imported(kind)
        if kind.__module__ == "builtins" or (imported and not _is_the_projects(module)):
            return [kind.__module__, kind.__qualname__]
        # Other names between underscores are Python's or a library's caches, which may hold addresses.
        members = {
            name: member
            for name, member in vars(kind).items()
            if isinstance(member, FunctionType)
            or name == "__pydantic_fields__"
            or not (name.startswith("_abc_") or name[0] == name[-1] == "_")
            if not imported or _is_setting(member)
        }
        return [kind.__qualname__, self(kind.__bases__), self(members)]

    def _instance(self, value: Any) -> list[Any]:
        kind = type(value)
        if isinstance(value, enum.Enum):
            return [self(value.value)]
        if kind.__module__ in _GENERATORS or f"{kind.__module__}.{kind.__name__}" == "torch._C.Generator":
            return []
        if kind in (MethodType, BuiltinMethodType):
            return [value.__name__, self(value.__self__), self(getattr(value, "__func__", None))]
        if isinstance(value, functools.cached_property):
            return [self(value.func)]
        with suppress(RuntimeError, TypeError):  # An unusual tensor, which its pickle describes.
            if content := _content(value):
                return [self(content)]
        try:
            reduced = _reduce(value)
        except Exception:  # What cannot be pickled does not travel. It is a part of an imported module.
            return []
        if isinstance(reduced, str):  # It is pickled by its name, as a cached function is.
            return [reduced, self(getattr(value, "__wrapped__", None))]
        return [self(list(part) if isinstance(part, Iterator) else part) for part in reduced]


def _reduce(value: Any) -> Any:
    reducer = cloudpickle.Pickler.dispatch_table.get(type(value))
    return reducer(value) if reducer else value.__reduce_ex__(4)


def _content(value: Any) -> tuple[Any, ...] | None:
    """An array's numbers. Its pickle may hold an address, or the padding between its fields."""
    numpy, torch = sys.modules.get("numpy"), sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor) and value.layout == torch.strided:
        flat = value.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy()
        return str(value.dtype), tuple(value.shape), hashlib.sha256(flat).digest()
    if numpy and type(value) is numpy.ndarray:
        plain = not (value.dtype.hasobject or value.dtype.names)
        content = hashlib.sha256(value.tobytes()).digest() if plain else value.tolist()
        return str(value.dtype), value.shape, content
    return None


def _names(code: CodeType) -> tuple[set[str], set[str]]:
    """The globals that some code loads, and all the names that it mentions, attributes too."""
    steps = dis.get_instructions(code)
    loaded = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    mentioned = set(code.co_names)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            more_loaded, more_mentioned = _names(inner)
            loaded, mentioned = loaded | more_loaded, mentioned | more_mentioned
    return loaded - {"__file__"}, mentioned


def _settings_of(module: ModuleType, names: set[str]) -> Iterator[tuple[str, Any]]:
    """What some code may read in a module of the project, as in `config.EPOCHS`."""
    for name in sorted(names & vars(module).keys() - {"__file__"}) if _is_the_projects(module) else ():
        value = vars(module)[name]
        if isinstance(value, ModuleType):
            yield from _settings_of(value, names - {name})
        elif _is_setting(value):
            yield f"global {module.__name__}.{name}", value


def _is_the_projects(module: ModuleType | None) -> bool:
    built_in = not (getattr(module, "__file__", None) or hasattr(module, "__path__"))
    return not (built_in or is_installed(module))


def _is_setting(value: Any) -> bool:
    return isinstance(value, _SETTINGS + _DEFINITIONS) or dataclasses.is_dataclass(value)


def _is_imported(definition: Any) -> bool:
    """Whether a task finds it in its module, under any decorator."""
    found: Any = None if definition.__module__ == "__main__" else sys.modules.get(definition.__module__)
    for name in definition.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is not None


def _hash(*parts: Any) -> bytes:
    digest = hashlib.sha256()
    for part in parts:
        data = part.encode(errors="backslashreplace") if isinstance(part, str) else part
        digest.update(len(data).to_bytes(8))
        digest.update(data)
    return digest.digest()[:16]
