"""The script that submitted a function, set up again around it without running its top level.

Stored pickles name `main_namespace`, `define` and `code_in_file`, so those keep their names and places.
"""

import functools
import io
import linecache
import os
import pickle
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec
from types import CodeType, ModuleType
from typing import IO, Any

from tuneline.runtime.child import carried
from tuneline.runtime.child.draws import Draws, forget_states
from tuneline.runtime.child.import_hooks import after_import, forget_waiting
from tuneline.runtime.child.library_settings import set_switches

# Modules that the pickles of format 1 can name, and where their contents are.
_MOVED = {
    "tuneline.runtime.calls": "tuneline.runtime.child.calls",
    "tuneline.params.carrier": "tuneline.params",
    "tuneline.tuning.experiment": "tuneline",
}
_files: dict[str, str] = {}  # Where the source of pickled code is here.
_edited: set[str] = set()  # Files whose functions are taken as they are now, and not as they were pickled.
_restored: set[str] = set()  # A reused worker keeps its modules.


@dataclass
class Script:
    """What a function would see around it, if its script called it. Paths are within the snapshot."""

    format: int = 2
    argv: list[str] = field(default_factory=lambda: [""])
    file: str | None = None
    package: str | None = None
    files: dict[str, str] = field(default_factory=dict)  # By the name that pickled code gives its file.
    lines: dict[str, dict[int, str]] = field(default_factory=dict)  # For one that is no file, as a cell.
    changes: dict[str, list[carried.Change]] = field(default_factory=dict)  # By module, as is `expected`.
    expected: dict[str, dict[str, dict[str, int]]] = field(default_factory=dict)
    switches: dict[str, Any] = field(default_factory=dict)
    logging: bytes = b""
    draws: Draws = field(default_factory=Draws)


class Scene:
    """A script in this process. Making one sets up all that must be there before the user's imports."""

    def __init__(self, path: str | None, root: str, data: Mapping[str, str]) -> None:
        self._root, self._data = root, data
        self._differing: list[str] = []
        self._put_off: list[tuple[str, carried.Change]] = []
        self._unset: list[str] = []
        self.script = script = self.load(path) if path else Script()
        self.main = sys.modules["__main__"] = sys.modules["__mp_main__"] = _Main("__main__")
        self.main.__package__ = script.package
        sys.argv = list(script.argv)
        forget_waiting()
        self._place_sources()
        set_switches(script.switches)
        for module in (script.changes.keys() | script.expected.keys()) - _restored:
            after_import(module, functools.partial(self._restore, module))

    def load(self, path: str) -> Any:
        with open(path, "rb") as file:
            return _Unpickler(file, self._data).load()

    def finish(self) -> None:
        """Call it when the function and its arguments are loaded."""
        for module, change in self._put_off:
            if error := self._apply(module, change):
                self._unset.append(f"{module}.{change.path} ({error})")
        self._put_off.clear()
        if self.script.logging:
            from tuneline.runtime.child.log_setup import set_logging  # Spares the others `logging`.

            set_logging(self._loads(self.script.logging))
        if self.script.file:
            self.main.__file__ = os.path.join(self._root, self.script.file)

    @property
    def warnings(self) -> list[str]:
        unset = [*self._unset, *(f"{module}.{change.path}" for module, change in self._put_off)]
        found = [f"The script changed {name}, which could not be set in the task." for name in unset]
        if differing := self._differing:
            found.append(
                f"In the task, unlike in the script, {'; '.join(differing[:5])}"
                f"{f'; and {len(differing) - 5} more differ' if differing[5:] else ''}. A task imports your "
                "modules afresh. If the script's value is meant, pass it to the function."
            )
        return found

    def _loads(self, data: bytes) -> Any:
        return _Unpickler(io.BytesIO(data), self._data).load()

    def _place_sources(self) -> None:
        for name, lines in self.script.lines.items():
            if name in self.script.files and os.path.isfile(
                path := os.path.join(self._root, self.script.files[name])
            ):
                _files[name] = path
            elif lines:
                text = [lines.get(number, "\n") for number in range(1, max(lines) + 1)]
                linecache.cache[name] = (0, None, text, name)

    def _restore(self, module: str) -> None:
        _restored.add(module)
        for change in self.script.changes.get(module, []):
            if self._apply(module, change):  # Its class may be in a module that is half imported.
                self._put_off.append((module, change))
        folders = [self._root, *(os.environ[f"TUNELINE_{kind}_DIR"] for kind in ("OUTPUT", "CHECKPOINT"))]
        self._differing += carried.differences(module, self.script.expected.get(module, {}), folders)

    def _apply(self, module: str, change: carried.Change) -> Exception | None:
        try:
            carried.apply(module, change, self._loads(change.pickled))
        except Exception as error:
            return error
        return None


def follow_edits(paths: list[str]) -> None:
    _edited.update(paths)


def forget_scene() -> None:
    """Let the next one be of another run, with its modules imported afresh."""
    _files.clear()
    _edited.clear()
    _restored.clear()
    forget_waiting()
    forget_states()


def main_namespace() -> dict[str, Any]:
    """The globals of the script's functions."""
    return vars(sys.modules["__main__"])


def define(value: Any, parts: tuple[str, Callable[[Any, Any], object], Any]) -> None:
    """Complete a function or class of the script, and put it where a process pool's pickle looks for it."""
    name, set_state, state = parts
    set_state(value, state)
    value.__qualname__, main_namespace()[name] = name, value


def code_in_file(name: str, make: Callable[..., CodeType], args: tuple[Any, ...]) -> CodeType:
    code = make(*args).replace(co_filename=(path := _files.get(name, name)))
    if path not in _edited:
        return code
    with open(path, "rb") as file:
        whole = compile(file.read(), path, "exec", dont_inherit=True)
    identity = code.co_qualname, code.co_freevars
    same = [each for each in _nested(whole) if (each.co_qualname, each.co_freevars) == identity]
    return same[0] if len(same) == 1 else code


def _nested(code: CodeType) -> Iterator[CodeType]:
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield each
            yield from _nested(each)


class _Main(ModuleType):
    __slots__ = ("_prepare",)  # Not among the script's globals.

    def before_spawning(self, prepare: Callable[[], None]) -> None:
        """Most tasks spawn nothing, so it is called when `multiprocessing` first asks for the spec."""
        self._prepare = functools.cache(prepare)

    @property
    def __spec__(self) -> ModuleSpec:  # type: ignore[override]
        """What a spawned process runs to get its `__main__`. The script itself might submit again."""
        if prepare := getattr(self, "_prepare", None):
            prepare()
        return ModuleSpec("tuneline.runtime.child.spawned", None)


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes], data: Mapping[str, str]) -> None:
        super().__init__(file)
        self._data = data

    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(_MOVED.get(module, module), name)

    def persistent_load(self, pid: str) -> str:
        return self._data[pid]
