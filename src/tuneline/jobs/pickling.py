"""A user's values as a task gets them, pickled, and as people see them, in JSON."""

import functools
import io
import itertools
import math
import operator
import os
import pickle
import re
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any
from weakref import WeakValueDictionary

import cloudpickle

from tuneline.errors import InputError
from tuneline.jobs.data import Data, Uploads
from tuneline.jobs.project_files import project_root
from tuneline.records import DataRef
from tuneline.runtime.child import draws
from tuneline.runtime.child.script import code_in_file, define, main_namespace

MAX_PICKLE_BYTES = 256 << 20
_UNPICKLABLE = (TypeError, pickle.PicklingError, AttributeError, ValueError, RuntimeError)
_CACHED = type(functools.cache(len))
_classes: WeakValueDictionary[str, type] = WeakValueDictionary()


def shown(value: Any, *, whole: bool = False, depth: int = 0) -> Any:
    """A value as JSON, for `status` and reports. Unless `whole`, large ones are cut short."""
    if value is None or type(value) in (bool, int):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(value)
    if isinstance(value, str | os.PathLike):
        return str(value) if whole else str(value)[:1000]
    if isinstance(value, Mapping | list | tuple) and depth < 8 and (whole or len(value) <= 100):
        if isinstance(value, Mapping):
            return {str(key): shown(entry, whole=whole, depth=depth + 1) for key, entry in value.items()}
        return [shown(entry, whole=whole, depth=depth + 1) for entry in value]
    if getattr(value, "shape", None) == () and hasattr(value, "item"):
        return shown(value.item(), whole=whole)
    return repr(value) if isinstance(value, Data) else str(value) if whole else reprlib.repr(value)


@dataclass
class Contents:
    """What the pickles of one submission hold or name."""

    main: dict[str, Any] | None = None  # The globals of the script's functions.
    modules: set[str] = field(default_factory=set)
    code: dict[str, set[CodeType]] = field(default_factory=dict)  # By the name that its file travels under.
    generators: list[int] = field(default_factory=list)  # The states that were left out.


def pickled(
    value: Any, uploads: Uploads, what: str, contents: Contents | None = None, *, shared: bool = False
) -> tuple[bytes, dict[str, DataRef]]:
    """Pickle a value. Each `Data` in it is left as a name, which the child replaces by a path.

    All tasks get a `shared` value, so its random generators leave their state behind.
    """
    file = io.BytesIO()
    pickler = _Pickler(file, uploads, contents or Contents(), shared)
    try:
        pickler.dump(value)
    except _UNPICKLABLE as error:
        raise InputError(
            f"{what} cannot be sent to a task: {error}.{pickler.culprit()} "
            "Create such objects inside the function."
        ) from None
    if file.tell() > MAX_PICKLE_BYTES:
        raise InputError(
            f"{what} is over {MAX_PICKLE_BYTES >> 20} MiB. Save it, and pass tuneline.Data(path)."
        )
    return file.getvalue(), pickler.data


def unpickled(data: bytes) -> Any:
    """What a task sent back. A class that went from here is that class again, with its own methods."""
    return _Unpickler(io.BytesIO(data)).load()


class _MainNamespace:
    def __reduce__(self) -> tuple[Any, ...]:
        return main_namespace, ()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Equal values give equal pickles: no address, random id or path of this process is in them."""

    def __init__(self, file: io.BytesIO, uploads: Uploads, contents: Contents, shared: bool) -> None:
        super().__init__(file)
        self._uploads, self._contents, self._shared = uploads, contents, shared
        self._generators = draws.generator_kinds()
        self._functions: list[FunctionType] = []
        self.data: dict[str, DataRef] = {}

    def persistent_id(self, value: Any) -> str | None:
        if type(value) is not Data:
            return None
        ref = self._uploads.add(value)
        self.data[name := f"{ref.source}/{ref.file or ''}"] = ref
        return name

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind is FunctionType or issubclass(kind, type):
            return self._definition(value)
        if kind is CodeType:
            self._contents.code.setdefault(name := _travel_name(value.co_filename), set()).add(value)
            return code_in_file, (name, *self.dispatch_table[kind](value.replace(co_filename=name)))
        if kind in self._generators:
            return self._generator(value)
        if kind is ModuleType:
            self._contents.modules.add(value.__name__)
        elif kind is _CACHED and (value.__module__ == "__main__" or "<locals>" in value.__qualname__):
            return operator.call, (_Cache(**value.cache_parameters()), value.__wrapped__)
        elif callable(value):  # A decorated function may travel by its name.
            self._contents.modules.add(str(getattr(value, "__module__", "")))
        return NotImplemented

    def culprit(self) -> str:
        """Which global stopped the pickling, as a sentence."""
        for function in reversed(self._functions):
            for name in names_in(function.__code__):
                try:
                    cloudpickle.dumps(function.__globals__.get(name))
                except _UNPICKLABLE:
                    return f" {function.__name__} uses it as {name}."
        return ""

    def _definition(self, value: Any) -> Any:
        contents = self._contents
        contents.modules.add(str(value.__module__))
        if type(value) is FunctionType and value.__globals__.get("__name__") == "__main__":
            contents.main = contents.main or value.__globals__
            if value.__globals__ is contents.main:
                self.globals_ref.setdefault(id(contents.main), _MainNamespace())
        reduced = super().reducer_override(value)
        if reduced is NotImplemented or len(reduced) < 6:
            return reduced
        make, args, state, _, _, set_state = reduced
        if type(value) is FunctionType:
            self._functions.append(value)
        else:
            args = (*args[:-2], _class_id(value), args[-1])
        name = value.__name__
        if value.__module__ == "__main__" and (contents.main or main_namespace()).get(name) is value:
            state, set_state = (name, set_state, state), define
        return make, args, state, None, None, set_state

    def _generator(self, generator: Any) -> Any:
        if library := draws.library_of(generator):  # As in `from random import gauss`.
            return draws.shared_generator, (library,)
        if not self._shared:
            return NotImplemented
        self._contents.generators.append(draws.state_of(generator))
        return draws.without_state(generator)


class _Cache(dict[str, Any]):
    """`functools.lru_cache`, whose functions otherwise travel only by name."""

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.lru_cache, (self["maxsize"], self["typed"])


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if module.startswith("cloudpickle") and name in ("_make_skeleton_class", "_make_skeleton_enum"):
            return lambda *args: _known_class(args[-2]) or found(*args)
        if module.startswith("cloudpickle") and name == "_class_setstate":
            return lambda kind, state: kind in _classes.values() or found(kind, state)
        return found


def names_in(code: CodeType) -> list[str]:
    """The globals, attributes and modules that some code names."""
    inner = [name for each in code.co_consts if isinstance(each, CodeType) for name in names_in(each)]
    return [*code.co_names, *inner]


def _class_id(kind: type) -> str:
    """What tells a class that travels whole from others of its name. cloudpickle's own is random."""
    ids = (f"{kind.__module__}:{kind.__qualname__}:{number}" for number in itertools.count())
    return next(each for each in ids if _classes.setdefault(each, kind) is kind)


def _known_class(class_id: str | None) -> type | None:
    """A script that attaches to an earlier run has sent nothing, but defines the same classes."""
    named = re.fullmatch(r"__main__:(\w+):\d+", class_id or "")
    if named and isinstance(kind := main_namespace().get(named[1]), type) and kind.__module__ == "__main__":
        _classes.setdefault(named[0], kind)
    return _classes.get(class_id or "")


@functools.lru_cache(maxsize=256)
def _travel_name(file: str) -> str:
    """A source file's name, the same wherever the project is."""
    if not os.path.isfile(file):
        return os.path.basename(file)  # A notebook's cells are in a folder that is named after its process.
    if "-packages/" in file:
        return file.rpartition("-packages/")[2]
    path = Path(file).resolve()
    return str(path.relative_to(project_root(path.parent)))
