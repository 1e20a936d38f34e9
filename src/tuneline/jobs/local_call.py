"""`.local()`: a call in this process that finds what a task would."""

import copy
import dataclasses
import functools
import inspect
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import ModuleType
from typing import Any

from tuneline.jobs.data import Data

_FOLDERS = {"TUNELINE_OUTPUT_DIR": "outputs", "TUNELINE_CHECKPOINT_DIR": "checkpoint"}
_DEEPEST = 12


class LocalCall:
    def __init__(self, function: Callable[..., Any], owner: object) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._owner = function, owner

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        with ExitStack() as stack:
            cache = functools.cache(lambda: stack.enter_context(tempfile.TemporaryDirectory()))

            def path(data: Data) -> str:
                return str(data.path or data.download(cache()))

            args, kwargs = _with_paths((args, self._data_defaults(args, kwargs) | kwargs), path, {})
            stack.enter_context(_folders.lent())
            return self._function(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self._owner, "local")

    def _data_defaults(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Data]:
        with suppress(TypeError, ValueError):  # The call itself says best what is wrong with it.
            signature = inspect.signature(self._function)
            given = signature.bind(*args, **kwargs).arguments
            left = (each for name, each in signature.parameters.items() if name not in given)
            return {each.name: each.default for each in left if isinstance(each.default, Data)}
        return {}


class _Folders:
    """The variables belong to the process, so calls that overlap share one set of folders."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._made: dict[str, str] = {}

    @contextmanager
    def lent(self) -> Iterator[None]:
        with self._lock:
            self._users += 1
            for name in _FOLDERS.keys() - os.environ.keys():
                os.environ[name] = self._made[name] = tempfile.mkdtemp(prefix=f"tuneline-{_FOLDERS[name]}-")
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                while self._made and not self._users:
                    self._give_back(*self._made.popitem())

    def _give_back(self, name: str, folder: str) -> None:
        os.environ.pop(name, None)
        if name == "TUNELINE_OUTPUT_DIR" and os.path.isdir(folder) and os.listdir(folder):
            print(f"The call's outputs are in {folder}", file=sys.stderr)
        else:
            shutil.rmtree(folder, ignore_errors=True)


_folders = _Folders()


def _with_paths(value: Any, path: Callable[[Data], str], met: dict[int, Any], depth: int = 0) -> Any:
    """The same object if it holds no `Data`, and otherwise a copy with a path for each."""
    if isinstance(value, Data):
        return path(value)
    if id(value) not in met and depth < _DEEPEST and (parts := _parts(value)):
        met[id(value)] = value
        new = {key: _with_paths(old, path, met, depth + 1) for key, old in parts.items()}
        if any(new[key] is not old for key, old in parts.items()):
            met[id(value)] = _copy_with(value, new)
    return met.get(id(value), value)


def _copy_with(value: Any, parts: dict[Any, Any]) -> Any:
    if isinstance(value, list | tuple | set | frozenset):
        return getattr(value, "_make", type(value))(parts.values())
    result = copy.copy(value)
    for key, part in parts.items():
        result.__setitem__(key, part) if isinstance(result, dict) else object.__setattr__(result, key, part)
    return result


def _parts(value: Any) -> dict[Any, Any]:
    if isinstance(value, dict):
        return dict(value)
    if isinstance(value, list | tuple | set | frozenset):
        return dict(enumerate(value))
    if isinstance(value, type | ModuleType) or callable(value):
        return {}
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    return dict(getattr(value, "__dict__", {}))
