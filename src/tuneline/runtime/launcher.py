"""Turns a task into a running child: its code, data, environment and command line."""

import json
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from tuneline.errors import NotFound, SetupError
from tuneline.layout import RunFolder
from tuneline.params.placeholders import fill_command, without
from tuneline.records import Command, Function, Run, Task
from tuneline.runtime.child.calls import Call
from tuneline.runtime.children import Child, Mode, Worker
from tuneline.runtime.stage import Stage

_REFERENCE = re.compile(r"\$\$|\$\(([^)]*)\)")


def primary_container(task: Task) -> dict[str, Any]:
    """The container that a hand-written trial runs."""
    containers: list[dict[str, Any]] = task.job["spec"]["template"]["spec"]["containers"] if task.job else []
    return next((entry for entry in containers if entry["name"] == task.container), {})


def metrics_path(task: Task, scratch: Path) -> Path:
    """Where a File collector's file is. If the trial is told the path, it is told one of its own instead."""
    path = task.collector.path or ""
    told = json.dumps(path)[1:-1] in json.dumps(primary_container(task))
    return scratch / os.path.basename(path) if told else Path(path)


@contextmanager
def starting(argv: Sequence[str]) -> Iterator[None]:
    """Explain why a command cannot be started."""
    try:
        yield
    except OSError as error:
        raise SetupError(
            f"Cannot run {error.filename or argv[0]}: {error.strerror}. "
            "Check that it exists where the task runs, and is executable.",
            reason="CommandNotFound",
        ) from None
    except ValueError as error:
        raise SetupError(
            f"Cannot pass {argv[0]} its arguments: {error}. Set PYTHONUTF8=1, and leave out any NUL."
        ) from None


class Launcher:
    """Starts the children of one unit. Code, data and the worker last from one task to the next."""

    def __init__(
        self, folder: RunFolder, run: Run, scratch: Path, env: dict[str, str], *, once: bool
    ) -> None:
        self._folder, self._scratch, self._objective = folder, scratch, run.objective
        self._work, self.stage = run.work, Stage(folder.store, run, scratch)
        self._other_objectives = [each.name for each in run.other_objectives]
        self._packed = run.options.pack > 1
        self._env = env
        self._mode: Mode = "fork" if sys.platform == "linux" and not once else "fresh"
        if run.options.reuse_workers:
            self._mode = "reuse"
        self._ready_ahead = not once and self._mode != "reuse"  # A reused worker may still be writing.
        self._worker: Worker | None = None
        self._imports: list[str] | None = None  # What a child turned out to need; None until one succeeds.
        self._import_env: dict[str, str] = {}
        self._preloaded: list[str] | None = None
        self._spared: set[str] = set()  # What a reused worker's imports wrote. They do not run again.

    def start(self, tasks: Sequence[Task], env: dict[str, str], scratch: Path, log: int) -> Child:
        work, task = self._work, tasks[0]
        data = self.stage.set_for(task, self._spared if self._worker and self._worker.alive else ())
        if isinstance(work, Function):
            return self._send(work, self.call(work, tasks, data, env, scratch), log)
        argv, env, cwd = self.command(task, data, env, scratch)
        with starting(argv):
            return Child(argv, env, cwd, log)

    def command(
        self, task: Task, data: dict[str, str], env: dict[str, str], scratch: Path
    ) -> tuple[list[str], dict[str, str], str]:
        """The arguments, variables and folder of a task that is no function."""
        work, cwd = self._work, str(self.stage.cwd)
        if isinstance(work, Command):
            env = self._with_packages(self._env | env, work.sys_path)
            values = work.params | _exact(work) | task.input.params | data
            command = without(work.command, set(work.conditional) - values.keys())
            argv, declared = fill_command(command, values, scratch), dict[str, str]()
        else:
            argv, declared = _expand(primary_container(task), task.name)
            if (path := task.collector.path) and (own := str(metrics_path(task, scratch))) != path:
                argv = [word.replace(path, own) for word in argv]
                declared = {name: value.replace(path, own) for name, value in declared.items()}
            if os.path.isdir(wanted := primary_container(task).get("workingDir", "")):
                cwd = wanted
        return argv, self._env | declared | env, cwd

    def learn(self, summary: Mapping[str, Any]) -> None:
        """Note what a child imported, so that the fork server has it ready for the next."""
        if "imports" in summary:
            self._imports, self._import_env = summary["imports"], summary["env"]
        if "files" in summary:
            self._spared = set(summary["files"])

    def get_ready(self) -> None:
        """Prepare for another task, while this one's result goes to the disk."""
        if self._ready_ahead:
            self.stage.restore_ahead()

    def close(self) -> None:
        self.stage.close()
        if self._worker:
            self._worker.close()

    def call(
        self, work: Function, tasks: Sequence[Task], data: dict[str, str], env: dict[str, str], scratch: Path
    ) -> Call:
        here = f"{sys.version_info.major}.{sys.version_info.minor}"
        if work.python not in (None, here):
            raise SetupError(
                f"The function was sent from Python {work.python}, but the task runs on Python {here}. "
                f"Use an image with Python {work.python}, or submit from Python {here}.",
                reason="PythonMismatch",
            )
        arguments = None
        if span := tasks[0].input.span:
            arguments = scratch / "arguments.pkl"
            arguments.write_bytes(self._folder.store.get(self._folder.arguments_key, span))
        return Call(
            scratch=str(scratch),
            function=str(self._function),
            arguments=str(arguments) if arguments else None,
            params=[task.input.params for task in tasks],
            packed=self._packed,
            objective=self._objective.name if self._objective else None,
            other_objectives=self._other_objectives,
            data=data,
            env=env,
            cwd=str(self.stage.cwd),
            sys_path=[str(self.stage.root / entry) for entry in work.sys_path],
            root=str(self.stage.root),
            script=self._script,
            index=tasks[0].index,
            attempt=tasks[0].attempt,
            reused=self._mode == "reuse",
        )

    def _send(self, work: Function, call: Call, log: int) -> Child:
        worker = self._live_worker()
        if self._mode == "fork":
            wanted = work.preload if self._imports is None else self._imports
            if wanted is not self._preloaded:
                call.preload, call.preload_env, self._preloaded = wanted, self._import_env, wanted
            call.list_imports = self._imports is None
        if self._mode == "reuse" and not self._spared:
            call.list_files = str(self.stage.root)
        worker.send(call, log)
        return worker

    def _live_worker(self) -> Worker:
        if self._worker and self._worker.refused_to_fork:
            self._mode = "fresh"
        if not (self._worker and self._worker.alive):
            if self._worker:
                self._worker.close()
            self._worker, self._preloaded, self._spared = Worker(self._mode, self._env), None, set()
        return self._worker

    @cached_property
    def _function(self) -> Path:
        self._folder.store.download(self._folder.function_key, self._scratch / "function.pkl")
        return self._scratch / "function.pkl"

    @cached_property
    def _script(self) -> str | None:
        try:
            self._folder.store.download(self._folder.script_key, self._scratch / "script.pkl")
        except NotFound:
            return None  # A run of format 1.
        return str(self._scratch / "script.pkl")

    def _with_packages(self, env: dict[str, str], entries: list[str]) -> dict[str, str]:
        """A command imports the snapshot's packages, and not those that an editable install points to."""
        paths = [str(self.stage.root / entry) for entry in entries if (self.stage.root / entry).is_dir()]
        joined = os.pathsep.join(filter(None, [*paths, env.get("PYTHONPATH")]))
        return env | {"PYTHONPATH": joined} if paths else env


def _exact(work: Command) -> dict[str, Any]:
    if work.exact is None:
        return {}
    import yaml  # Slow to load, and few tasks need it.

    return dict(yaml.safe_load(work.exact))


def _expand(container: Mapping[str, Any], trial: str) -> tuple[list[str], dict[str, str]]:
    """A container's argv and variables, with `$(VAR)` and `$$` read as the kubelet reads them."""
    env: dict[str, str] = {}

    def expand(text: str) -> str:
        return _REFERENCE.sub(lambda m: "$" if m[0] == "$$" else env.get(m[1], m[0]), text)

    for entry in container.get("env", []):
        if "valueFrom" not in entry:
            env[entry["name"]] = expand(entry.get("value", ""))
        elif (
            entry["name"] in os.environ
        ):  # There is no Secret here to read, so the user's own value stands in.
            env[entry["name"]] = os.environ[entry["name"]]
    env["KATIB_TRIAL_NAME"] = trial
    return [expand(word) for word in [*container["command"], *container.get("args", [])]], env
