"""Which globals of the project's modules the script has changed.

A task imports those modules afresh, so that `DEVICE` or `Path(__file__).parent` is right for its machine.
Nothing saw them as their import left them, so the evidence is in the source: a literal that now has another
value, a name that the module never binds, or a statement elsewhere that writes to it. What has no such
evidence is not sent. The task compares it, and warns.
"""

import abc
import functools
import importlib.util
import inspect
import linecache
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from tuneline.jobs.pickling import names_in
from tuneline.jobs.sources import COMPUTED, Binding, Source, Write, read_source
from tuneline.runtime.child.calls import is_installed, is_own
from tuneline.runtime.child.carried import checksum, entries
from tuneline.runtime.child.draws import generator_kinds

_IMMUTABLE = (type(None), int, float, str, bytes, tuple, frozenset, Path)
_CACHED = functools._lru_cache_wrapper


class Global(NamedTuple):
    module: str
    path: str
    value: Any
    in_place: bool


class ModuleState:
    """`named` are the modules that the function's pickle names, and `code` is what it holds."""

    def __init__(self, main: Mapping[str, Any], named: Iterable[str], code: list[CodeType]) -> None:
        self.changed: list[Global] = []
        self.expected: dict[str, dict[str, dict[str, int]]] = {}
        self.names: set[str] = set()  # All that the function's modules mention.
        self.variables: set[str] = set()  # Of the environment, that the script sets.
        # Each says whether the script itself does it, rather than a function that may never have run.
        self._set: dict[tuple[int, str], bool] = {}
        self._edited: dict[int, bool] = {}

        own = {
            name: each
            for name, each in sys.modules.copy().items()  # Another thread, or a finalizer, may import.
            if is_own(each) and vars(each).get("__name__") != "__main__"
        }
        reached = _reached(own, {*named, *_maybe_imported(own, code)})
        travelling = {each.co_name for each in code}
        called: set[str] = set()
        for source in map(read_source, _script_texts(main)):
            self.variables |= source.variables
            called |= source.names - travelling
            for write in (each for each in source.writes if each.function not in travelling):
                self._note(write, main, by_script=True)
        for module in own.values() if reached else ():
            for write in _source(module).writes:
                # A top level's work on its own globals is done again in the task.
                if write.how != "call" and (write.function or _is_imported(module, write.path[0])):
                    self._note(write, vars(module), by_script=write.how == "set" and write.function in called)
        for name in sorted(reached, key=list(own).index):  # A module comes after those that it imports.
            self.names |= _source(own[name]).names
            self._examine(name, own[name])

    def _note(self, write: Write, namespace: Mapping[str, Any], *, by_script: bool) -> None:
        name, *rest = write.path
        owner: Any = namespace
        value = namespace.get(name, sys.modules.get(name))
        holders = []  # To change `config.model.depth` is to change `config` too.
        for name in rest:
            holders.append(value)
            owner, value = value, getattr(value, "__dict__", {}).get(name)
        edited = [each for each in holders if not isinstance(each, ModuleType | type)]
        if write.how == "set":
            place = id(vars(owner) if isinstance(owner, ModuleType) else owner), name
            if by_script and place not in self._set and _is_a_librarys_setting(owner, name):
                self.changed.append(Global(owner.__name__, name, value, False))
            self._set[place] = self._set.get(place) or by_script
        elif write.how == "edit" or not isinstance(value, ModuleType | type):
            edited.append(value)
        self._edited |= {id(each): self._edited.get(id(each)) or by_script for each in edited}

    def _examine(self, name: str, module: ModuleType) -> None:
        source = _source(module)
        for path, owner, value in _globals(module, source):
            word = path.rpartition(".")[2]
            binding = source.bindings.get(path)
            is_set = self._set.get((id(owner if isinstance(owner, type) else vars(owner)), word))
            if path in source.defined or isinstance(value, ModuleType):
                if is_set is not None and vars(module).get("__name__") != getattr(value, "__module__", name):
                    self.changed.append(Global(name, path, value, False))
                continue
            is_plain = bool(list(entries(path, value)))
            placed = word in source.placed or bool(binding and binding.of_its_place)
            is_edited = None if isinstance(value, _IMMUTABLE) else self._edited.get(id(value))
            written = [each for each in (is_set, is_edited) if each is not None]
            if binding and binding.literal is not COMPUTED and not placed:
                is_changed = not _same(value, binding.literal)
            elif self._is_anothers(word, value, binding):
                continue
            else:
                unbound = binding is None and owner is module and not source.imports_all
                derived = is_plain and (id(owner) in self._edited or self._follows_a_change(binding))
                maybe = is_set is not None or (is_plain and is_edited is not None)
                is_changed = any(written) or (not placed and (maybe or unbound or derived))
                if not is_changed and is_plain:
                    self._expect(name, path, value, placed and not written)
            if is_changed and (is_set is not None or type(value) not in generator_kinds()):
                self.changed.append(Global(name, path, value, is_set is None))

        for path, value in _hidden(module):
            self._expect(name, path, value, of_its_place=False)

    def _is_anothers(self, word: str, value: Any, binding: Binding | None) -> bool:
        """After `from options import CONFIG`, it is enough that `options` gets its value."""
        imported = binding is None or word in binding.uses
        return imported and any(each.value is value and each.path == word for each in self.changed)

    def _follows_a_change(self, binding: Binding | None) -> bool:
        """The task would compute it from the changed value, though the script may have imported it before."""
        return bool(binding and binding.uses & {each.path.rpartition(".")[2] for each in self.changed})

    def _expect(self, module: str, path: str, value: Any, of_its_place: bool) -> None:
        found = dict(entries(path, value))
        if of_its_place:  # Only the numbers within a larger setting are likely to be the script's doing.
            found = {
                name: each for name, each in found.items() if name != path and type(each) in (int, float)
            }
        if found:
            self.expected.setdefault(module, {})[path] = {
                name: checksum(each) for name, each in found.items()
            }


def _globals(module: ModuleType, source: Source) -> Iterator[tuple[str, Any, Any]]:
    """Each one's path, owner and value, with the plain attributes of the module's classes."""
    for name, value in vars(module).copy().items():
        if name.isidentifier() and not name.startswith("__"):
            yield name, module, value
        if name in source.defined and type(value) in (type, abc.ABCMeta):
            for attribute, each in vars(value).copy().items():
                is_method = f"{name}.{attribute}" in source.defined
                if not attribute.startswith("__") and (is_method or not hasattr(type(each), "__get__")):
                    yield f"{name}.{attribute}", value, each


def _hidden(module: ModuleType) -> Iterator[tuple[str, Any]]:
    """What the module's functions hold: a cached setting, or a variable of a closure. Neither can be sent."""
    for name, function in vars(module).copy().items():
        if isinstance(function, _CACHED) and function.__module__ == module.__name__:
            is_kept = function.cache_info().currsize and not inspect.signature(function).parameters
            if is_kept and not isinstance(value := function(), _IMMUTABLE):
                yield f"{name}()", value
        elif isinstance(function, FunctionType) and function.__globals__ is vars(module):
            for variable, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
                with suppress(ValueError):  # It is not bound yet.
                    if not isinstance(cell.cell_contents, str | Path):  # Those often follow from the place.
                        yield f"{name}.<{variable}>", cell.cell_contents


def _same(value: Any, literal: Any) -> bool:
    with suppress(Exception):  # An array within it has no truth value.
        return type(value) is type(literal) and bool(value == literal)
    return False


def _is_a_librarys_setting(owner: object, name: str) -> bool:
    """As in `Image.MAX_IMAGE_PIXELS = None`."""
    is_library = type(owner) is ModuleType and is_installed(owner) and name in vars(owner)
    return is_library and any(entries(name, vars(owner)[name]))


def _is_imported(module: ModuleType, name: str) -> bool:
    imported = (word for each in _source(module).imports for word in each.split("."))
    return isinstance(vars(module).get(name), ModuleType) or name in imported


def _reached(own: Mapping[str, ModuleType], names: set[str]) -> set[str]:
    reached: set[str] = set()
    while names:
        name = names.pop()
        names.update(filter(None, [name.rpartition(".")[0]]))
        if name in own and name not in reached:
            reached.add(name)
            for imported in _source(own[name]).imports:
                with suppress(ImportError):
                    names.add(importlib.util.resolve_name(imported, own[name].__package__))
    return reached


def _maybe_imported(own: Iterable[str], code: list[CodeType]) -> Iterator[str]:
    """The modules that a function may import in its body."""
    words = {word for each in code for name in names_in(each) for word in name.split(".")}
    return (name for name in own if name.rpartition(".")[2] in words)


def _script_texts(main: Mapping[str, Any]) -> list[str]:
    if file := main.get("__file__"):
        return ["".join(linecache.getlines(file))]
    if "get_ipython" in main:
        return list(main.get("In", []))
    return [sys.orig_argv[-len(sys.argv)]] if sys.argv[:1] == ["-c"] else []


def _source(module: ModuleType) -> Source:
    return read_source("".join(linecache.getlines(module.__file__ or "")))
