"""Running one stored task in this process, for a debugger. Nothing is written to the store."""

import atexit
import filecmp
import importlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir, closing, contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from tuneline.env_files import read_env_file
from tuneline.errors import InputError, TaskFailed
from tuneline.files import files_below, warn
from tuneline.layout import RunFolder
from tuneline.outcomes import Reason
from tuneline.records import Function, Run, Task
from tuneline.runtime import channel
from tuneline.runtime.child.calls import call_here, is_own
from tuneline.runtime.execution import task_env
from tuneline.runtime.launcher import Launcher, starting

_MOST_NAMED = 8


def rerun(folder: RunFolder, run: Run, task: Task) -> Any:
    """The function's value; None for a command."""
    _check(run)
    scratch = Path(tempfile.mkdtemp(prefix="tuneline-rerun-")).resolve()
    try:
        value = _run(folder, run, task, scratch)
    except BaseException:
        atexit.register(shutil.rmtree, scratch, ignore_errors=True)  # A post-mortem wants the files.
        raise
    shutil.rmtree(scratch, ignore_errors=True)
    return value


def _check(run: Run) -> None:
    options, instead = run.options, f"Read its log with: tuneline logs {run.id}"
    if options.hosts > 1 or options.pathways:
        raise InputError(
            f"A task of {run.id} spans several hosts, and one process cannot stand for them. {instead}",
            reason="Unsupported",
        )
    if run.settings.backend != "local":
        if not run.has_trainer:
            raise InputError(
                f"A trial of {run.id} runs what its image holds, which is not here. {instead}",
                reason="Unsupported",
            )
        if missing := [*options.secrets, *options.volumes]:
            warn(f"The Secrets and volumes of {run.id} are not here: {', '.join(missing)}.")


def _run(folder: RunFolder, run: Run, task: Task, scratch: Path) -> Any:
    outputs, checkpoints = scratch / "outputs", scratch / "checkpoint"
    outputs.mkdir()
    checkpoints.mkdir()
    env_file = run.settings.env_file
    env = (read_env_file(env_file) if env_file and os.path.exists(env_file) else {}) | run.options.env
    env |= task_env(run, task, outputs, checkpoints) | {channel.VARIABLE: ""}
    path = os.pathsep.join([os.path.dirname(sys.executable), env.get("PATH", os.environ.get("PATH", ""))])
    env["PATH"] = path  # As in a task, a bare `python3` has tuneline and the user's packages.

    with closing(Launcher(folder, run, scratch, dict(os.environ), once=True)) as launcher:
        data = launcher.stage.set_for(task, ())
        project, edited = _take_edits(run, launcher.stage.root)
        if not isinstance(run.work, Function):
            return _run_command(*launcher.command(task, data, env, scratch))
        call = launcher.call(run.work, [task], data, env, scratch)
        call.packed = call.reused = False
        if project:  # Where an IDE has its breakpoints. A module that has gone is found in the snapshot.
            call.root = str(project)
            call.sys_path[:0] = [str(project / entry) for entry in run.work.sys_path]
        with _borrowed_process(call.sys_path):
            return call_here(call, edited)


def _take_edits(run: Run, root: Path) -> tuple[Path | None, list[str]]:
    """Bring the snapshot's Python files up to date. Returns the project's folder, and those files in it."""
    if not (run.work.origin and (project := Path(run.work.origin.folder)).is_dir()):
        return None, []
    changed = [
        name
        for name, stored in files_below(root).items()
        if (project / name).is_file() and not filecmp.cmp(stored, project / name, shallow=False)
    ]
    for name in (edited := [name for name in changed if name.endswith(".py")]):
        shutil.copyfile(project / name, root / name)
    if changed:
        more = f" and {len(changed) - _MOST_NAMED} more" if changed[_MOST_NAMED:] else ""
        warn(
            f"Changed since {run.id} was submitted: {', '.join(changed[:_MOST_NAMED])}{more}. "
            "Python files run as they are now, and the others are as they were."
        )
    return project, [str(project / name) for name in edited]


def _run_command(argv: list[str], env: dict[str, str], cwd: str) -> None:
    with starting(argv):
        code = subprocess.run(argv, env=env, cwd=cwd).returncode
    if code:
        raise TaskFailed(f"{argv[0]} exited with code {code}.", reason=Reason.EXIT_CODE)


@contextmanager
def _borrowed_process(roots: list[str]) -> Iterator[None]:
    """Within it the user's modules in `roots` are imported afresh, as in a task. Then all is put back."""
    tops = {path.name.removesuffix(".py") for root in roots for path in Path(root).glob("*")}

    def take_modules() -> dict[str, ModuleType]:
        names = [
            name
            for name, module in sys.modules.copy().items()  # Another thread, or a finalizer, may import.
            if name in ("__main__", "__mp_main__") or (name.partition(".")[0] in tops and is_own(module))
        ]
        # A package with no `__init__.py` has no file, and would keep its old modules as attributes.
        parents = {name[:end] for name in names for end, letter in enumerate(name) if letter == "."}
        return {name: sys.modules.pop(name) for name in (parents | set(names)) & sys.modules.keys()}

    modules, environ, argv, path = take_modules(), dict(os.environ), sys.argv, list(sys.path)
    importlib.invalidate_caches()
    try:
        with chdir("."):
            yield
    finally:
        take_modules()
        sys.modules.update(modules)
        os.environ.clear()
        os.environ.update(environ)
        sys.argv, sys.path[:] = argv, path
