"""Turns a function or a command, and its arguments, into what the store holds."""

import functools
import inspect
import io
import logging
import math
import os
import pickle
import re
import reprlib
import shlex
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from tuneline.errors import InputError, did_you_mean
from tuneline.jobs.data import Data, Uploads
from tuneline.jobs.snapshot import is_shared_folder, project_root, upload_snapshot
from tuneline.records import DataRef, Work
from tuneline.runtime.child.calls import is_installed
from tuneline.runtime.launcher import PLACE
from tuneline.store import Store

Command = str | Sequence[str]
Trainer = Callable[..., Any] | Command

MAX_PICKLE_BYTES = 256 << 20
_TARGET = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*")
_SHELL_WORDS = {"|", "||", "&&", ";", ">", ">>", "<", "2>&1", "&"}


def is_function(trainer: Trainer) -> bool:
    return callable(trainer) or (isinstance(trainer, str) and bool(_TARGET.fullmatch(trainer)))


def split_command(command: Command) -> list[str]:
    """A command's words. Text is split as a shell would split it, but no shell runs it."""
    if isinstance(command, str):
        try:
            words = shlex.split(command)
        except ValueError as error:
            raise InputError(
                f"Cannot split the command {command!r}: {error}. Give a list of words."
            ) from None
        if operators := _SHELL_WORDS.intersection(command.split()).intersection(words):
            raise InputError(
                f"The command holds {min(operators)!r}, but no shell runs it. Put it in a script, or give a "
                "list of words if that is meant as an argument."
            )
    elif isinstance(command, Sequence):
        words = [os.fspath(word) if isinstance(word, os.PathLike) else str(word) for word in command]
    else:
        raise InputError(f"{command!r} is not a function, a 'module:function' or a command.")
    if not words:
        raise InputError("The command is empty. Give a program and its arguments.")
    return words


def check_places(command: Sequence[str], names: Iterable[str]) -> None:
    """Refuse a value that the command never uses: every task would do the same."""
    places = {place for word in command for place in PLACE.findall(word)}
    if faults := [
        f"The command has no {{{name}}} to take that value.{did_you_mean(name, places)}"
        for name in names
        if name not in places
    ]:
        raise InputError("\n".join(faults))


def command_values(values: Mapping[str, Any]) -> dict[str, Any]:
    """Values that JSON can hold and that can be an argument."""
    plain = {name: shown(value, whole=True) for name, value in values.items()}
    for name, value in plain.items():
        if "\0" in str(value) or len(str(value)) > 100_000:
            raise InputError(
                f"The value of {name} holds a NUL or is over 100,000 characters. Pass it as Data."
            )
    return plain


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


def pickled(value: Any, uploads: Uploads, what: str) -> tuple[bytes, dict[str, DataRef]]:
    """Pickle a value. Each `Data` in it is left as a name, which the child replaces by a path."""
    file = io.BytesIO()
    pickler = _Pickler(file, uploads)
    try:
        pickler.dump(value)
    except (TypeError, pickle.PicklingError, AttributeError) as error:
        raise InputError(
            f"{what} cannot be sent to a task: {error}. Create such objects inside the function."
        ) from None
    if file.tell() > MAX_PICKLE_BYTES:
        raise InputError(
            f"{what} is over {MAX_PICKLE_BYTES >> 20} MiB. Save it, and pass tuneline.Data(path)."
        )
    return file.getvalue(), pickler.data


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, uploads: Uploads) -> None:
        super().__init__(file)
        self._uploads = uploads
        self.data: dict[str, DataRef] = {}

    def persistent_id(self, value: Any) -> str | None:
        if type(value) is not Data:
            return None
        ref = self._uploads.add(value)
        self.data[name := f"{ref.source}/{ref.file or ''}"] = ref
        return name


def describe(trainer: Trainer, fixed: Mapping[str, Any], uploads: Uploads) -> tuple[Work, bytes | None]:
    """The work, still without its code, and the pickle that a function needs."""
    if not is_function(trainer):
        params, data = uploads.split(dict(fixed))
        command = split_command(trainer)  # type: ignore[arg-type]
        return Work(kind="command", command=command, params=command_values(params), data=data), None
    blob, data = pickled((trainer, dict(fixed)), uploads, "The function, or a value that it uses,")
    work = Work(kind="function", data=data, params=shown(dict(fixed)))
    if not callable(trainer):
        work.target = str(trainer)
    else:
        function = _innermost(trainer)
        work.target = f"{function.__module__}:{getattr(function, '__qualname__', type(function).__name__)}"
        work.python = f"{sys.version_info.major}.{sys.version_info.minor}"
        work.preload = _libraries(getattr(function, "__globals__", {}))
    return work, blob


def attach_code(
    work: Work, trainer: Trainer, store: Store | None, uploads: Uploads, code: str | None, code_dir: Any
) -> None:
    """Snapshot the project, and note where in it the work runs. `code` is a hash, or "" for no snapshot."""
    here = Path.cwd().resolve()
    if code is not None:
        work.code, work.cwd, work.sys_path = code or None, "." if code else str(here), [".", "src"]
        return
    if code_dir is not None:
        root = Path(code_dir).resolve()
    elif callable(trainer):
        file = getattr(_innermost(trainer), "__globals__", {}).get("__file__")
        if is_installed(sys.modules.get(_innermost(trainer).__module__)) or _is_builtin(trainer):
            return
        root = project_root(Path(file).resolve().parent if file and os.path.isfile(file) else here)
    else:
        root = project_root(here) if work.kind == "function" else here
    if work.kind == "command" and is_shared_folder(root):
        logging.getLogger("tuneline").warning(
            f"{root} is not one project's folder, so tasks get only its packages, .py and .sh files."
        )
    if store:
        work.code = upload_snapshot(store, root, uploads.paths)
    if work.kind == "function":
        work.cwd = str(here.relative_to(root)) if here.is_relative_to(root) else "."
        ours = [Path(entry).resolve() for entry in sys.path if not entry.endswith(("-packages", ".zip"))]
        inside = [str(path.relative_to(root)) for path in ours if path.is_relative_to(root)]
        # What the user added from elsewhere still serves on this machine.
        prefixes = (Path(sys.base_prefix).resolve(), Path(sys.prefix).resolve(), root)
        outside = [str(path) for path in ours if not any(map(path.is_relative_to, prefixes))]
        work.sys_path = list(dict.fromkeys([*inside, work.cwd, ".", "src", *outside]))


def _innermost(function: Callable[..., Any]) -> Any:
    while isinstance(function := inspect.unwrap(function), functools.partial):
        function = function.func
    return function if inspect.isroutine(function) or inspect.isclass(function) else type(function).__call__


def _is_builtin(function: Callable[..., Any]) -> bool:
    return inspect.isbuiltin(_innermost(function))


def _libraries(namespace: Mapping[str, Any]) -> list[str]:
    """The installed modules that a function's module names, in the order that it imported them."""
    names = (
        value.__name__ if isinstance(value, ModuleType) else value.__module__
        for value in list(namespace.values())
        if isinstance(value, ModuleType) or inspect.isclass(value) or inspect.isfunction(value)
    )
    return [name for name in dict.fromkeys(names) if is_installed(sys.modules.get(name))]
