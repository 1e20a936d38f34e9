"""All that a run's tasks need from the submitter: the trainer, its arguments, its code and its data."""

import functools
import inspect
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from tuneline.errors import InputError
from tuneline.jobs.data import Data, Uploads
from tuneline.jobs.import_paths import command_path, function_path
from tuneline.jobs.pickling import MAX_PICKLE_BYTES, Contents, pickled, shown
from tuneline.jobs.project_files import is_shared_folder, project_root
from tuneline.jobs.request import Request
from tuneline.jobs.snapshot import Snapshot, pack_snapshot
from tuneline.jobs.surroundings import Surroundings
from tuneline.jobs.trainers import (
    Trainer,
    beyond_json,
    command_values,
    exact_values,
    is_function,
    split_command,
)
from tuneline.layout import RunFolder
from tuneline.params.placeholders import takes_file
from tuneline.records import Command, Function, Inputs, PodTemplate, TaskInput
from tuneline.runtime.child.calls import is_installed, is_loading

MAX_TASKS = 100_000
Arguments = tuple[tuple[Any, ...], dict[str, Any]]


class Parcel:
    """It is packed in memory and in temporary files. Nothing reaches the store before `send`."""

    def __init__(self, request: Request, *, dry: bool = False) -> None:
        if is_loading():
            raise InputError(
                "A task imports its function's module, and that submits work at its top level, which would "
                'never end. Put those lines under if __name__ == "__main__":'
            )
        self.inputs: list[TaskInput] = []
        self.warnings: list[str] = []
        # As they were given, to tell a repeat by.
        self.trainer: Trainer | None = None
        self.fixed: Mapping[str, Any] = {}
        self.surroundings: Mapping[str, Any] = {}
        self.calls: Sequence[Arguments] = []
        self._request, self._dry = request, dry
        self._uploads = Uploads(None if dry else request.store)
        if request.settings.env_file:
            self._uploads.paths.add(Path(request.settings.env_file))  # Snapshots leave these out.
        self._function, self._script, self._arguments = b"", b"", bytearray()
        self._contents = Contents()
        self._snapshot: Snapshot | None = None

    def add_calls(self, calls: Sequence[Arguments]) -> None:
        """A task for each call of a function."""
        self.calls = calls
        for index, (args, kwargs) in enumerate(calls):
            piece, data = pickled((args, kwargs), self._uploads, f"Input {index}", self._contents)
            display = (
                kwargs if not args else [*args, kwargs] if kwargs else args[0] if len(args) == 1 else args
            )
            span = len(self._arguments), len(self._arguments) + len(piece)
            self.inputs.append(TaskInput(args=shown(display), span=span, data=data))
            self._arguments += piece
            if len(self._arguments) > MAX_PICKLE_BYTES:
                raise InputError(
                    f"The inputs are over {MAX_PICKLE_BYTES >> 20} MiB. Pass large ones as Data."
                )

    def add_rows(self, rows: Sequence[dict[str, Any]]) -> None:
        """A task for each set of a command's values."""
        self.calls = [((), row) for row in rows]
        for row in rows:
            params, data = self._uploads.split(row)
            self.inputs.append(
                TaskInput(args=shown(row, whole=True), params=command_values(params), data=data)
            )

    def pack(self, trainer: Trainer, fixed: Mapping[str, Any], seed: int | None = None) -> Function | Command:
        """Call it after the inputs are added, so that the snapshot leaves out their data."""
        self.trainer, self.fixed = trainer, fixed
        work: Function | Command
        if is_function(trainer):
            work = self._with_script(self._function_of(trainer, fixed), trainer, seed)
        else:
            work = self._command_of(trainer, fixed)
        self.warnings += self._uploads.warnings
        arguments = [work.params, getattr(work, "command", ""), *(each.args for each in self.inputs[:100])]
        return work.model_copy(update=self._place(trainer, str(arguments)))

    def pack_trial(self, template: str) -> PodTemplate:
        """A hand-written trial that runs on this machine: in a snapshot, if one can be taken."""
        options, here = self._request.options, Path.cwd().resolve()
        root, code = Path(options.get("code_dir") or here).resolve(), options.get("code")
        if code is not None:
            return PodTemplate(code=code or None, cwd="." if code else str(root))
        cause = "it is not one project's folder"
        if not is_shared_folder(root):
            try:
                return PodTemplate(**self._take_snapshot(root, template))
            except InputError as error:
                if error.reason != "SnapshotTooLarge":
                    raise
                cause = "it is too large for a snapshot"
        if {path.stem for path in root.iterdir()}.intersection(re.findall(r"[\w-]+", template)):
            self.warnings.append(
                f"Trials share {root} and see your edits to it, since {cause}. Narrow code_dir."
            )
        return PodTemplate(cwd=str(root))

    def identify(self, data: Data) -> str:
        """What some data holds. In a bucket that can change under the same URL."""
        ref = self._uploads.add(data)
        return f"{ref.source}/{ref.file}/{'' if data.path else data.fingerprint(self._request.store)}"

    def send(self, folder: RunFolder) -> None:
        store = folder.store
        self._uploads.send(store)
        if self._snapshot:
            self._snapshot.send(store)
        blobs = {
            folder.function_key: self._function,
            folder.script_key: self._script,
            folder.arguments_key: bytes(self._arguments),
            folder.inputs_key: Inputs(tasks=self.inputs).to_bytes() if self.inputs else b"",
        }
        for key, blob in blobs.items():
            if blob:
                store.create(key, blob, durable=True)

    def _command_of(self, trainer: Trainer, fixed: Mapping[str, Any]) -> Command:
        params, data = self._uploads.split(dict(fixed))
        command = split_command(trainer)
        if takes_file(command) and (place := beyond_json([row for _, row in self.calls])):
            raise InputError(
                f"A file of parameters would get {place} as text. Write the file, and pass its path."
            )
        exact = exact_values(params) if takes_file(command) else None
        return Command(command=command, params=command_values(params), data=data, exact=exact)

    def _function_of(self, trainer: Trainer, fixed: Mapping[str, Any]) -> Function:
        what = "The function, or a value that it uses,"
        self._function, data = pickled(
            (trainer, dict(fixed)), self._uploads, what, self._contents, shared=True
        )
        if not callable(trainer):
            return Function(target=str(trainer), data=data, params=shown(dict(fixed)))
        function = _innermost(trainer)
        return Function(
            target=f"{function.__module__}:{getattr(function, '__qualname__', type(function).__name__)}",
            data=data,
            params=shown(dict(fixed)),
            python=f"{sys.version_info.major}.{sys.version_info.minor}",
            preload=_libraries(getattr(function, "__globals__", {})),
        )

    def _with_script(self, work: Function, trainer: Trainer, seed: int | None) -> Function:
        self._contents.modules.add(work.target.partition(":")[0])
        snapshot = self._request.options.get("code") is None
        around = Surroundings(self._contents, self._uploads, self._request)
        self._script = around.pack(self._root(trainer, Path.cwd().resolve()) if snapshot else None, seed)
        self.surroundings = around.decisive
        self.warnings += around.warnings
        return work.model_copy(update={"data": work.data | around.data})

    def _place(self, trainer: Trainer, arguments: str) -> dict[str, Any]:
        """Snapshot the project, and say where in it the work runs."""
        here, code = Path.cwd().resolve(), self._request.options.get("code")
        if code is not None:
            if self._request.options.get("include"):
                raise InputError(
                    "include adds to a new snapshot, and with code none is taken. Give one of them."
                )
            return {"code": code or None, "cwd": "." if code else str(here), "sys_path": [".", "src"]}
        if (root := self._root(trainer, here)) is None:
            return {}
        if not is_function(trainer) and is_shared_folder(root):
            self.warnings.append(
                f"{root} is not one project's folder, so tasks get only its packages, .py and .sh files."
            )
        place = self._take_snapshot(root, arguments)
        if is_function(trainer):
            cwd = str(here.relative_to(root)) if here.is_relative_to(root) else "."
            place |= {"cwd": cwd, "sys_path": function_path(root, cwd)}
        else:
            place["sys_path"] = command_path(root)
        return place

    def _take_snapshot(self, root: Path, arguments: str) -> dict[str, Any]:
        if self._dry:
            return {}
        store, include = self._request.store, self._request.settings.include
        self._snapshot = pack_snapshot(store, root, self._uploads.paths, include, arguments)
        self.warnings += self._snapshot.warnings
        return {"code": self._snapshot.name, "origin": self._snapshot.origin}

    def _root(self, trainer: Trainer, here: Path) -> Path | None:
        """The folder to snapshot; None for a function that is installed."""
        if (code_dir := self._request.options.get("code_dir")) is not None:
            return Path(code_dir).resolve()
        if not callable(trainer):
            return project_root(here) if is_function(trainer) else here
        function = _innermost(trainer)
        if is_installed(sys.modules.get(function.__module__)) or inspect.isbuiltin(function):
            return project_root(here) if self._request.options.get("include") else None
        file = getattr(function, "__globals__", {}).get("__file__")
        return project_root(Path(file).resolve().parent if file and os.path.isfile(file) else here)


def check_count(count: int) -> None:
    if not 0 < count <= MAX_TASKS:
        raise InputError(f"A batch has 1 to {MAX_TASKS:,} tasks, and this one would have {count:,}.")


def _innermost(function: Callable[..., Any]) -> Any:
    while isinstance(function := inspect.unwrap(function), functools.partial):
        function = function.func
    return function if inspect.isroutine(function) or inspect.isclass(function) else type(function).__call__


def _libraries(namespace: Mapping[str, Any]) -> list[str]:
    """The installed modules that a function's module names, in the order that it imported them."""
    names = (
        value.__name__ if isinstance(value, ModuleType) else value.__module__
        for value in list(namespace.values())
        if isinstance(value, ModuleType) or inspect.isclass(value) or inspect.isfunction(value)
    )
    return [name for name in dict.fromkeys(names) if is_installed(sys.modules.get(name))]
