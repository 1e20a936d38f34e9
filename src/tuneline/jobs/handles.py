"""What jobs, batches and experiments all offer."""

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from tuneline.arguments import type_checked
from tuneline.durations import Duration, seconds, spell
from tuneline.errors import InputError, NotFound, WaitTimeout
from tuneline.files import warn
from tuneline.jobs.notebook import status_html
from tuneline.jobs.tracker import Tracker
from tuneline.layout import RunFolder
from tuneline.outcomes import State
from tuneline.own_files import mark_own
from tuneline.records import Inputs, Run, RunStatus, Task, TaskStatus

OpenTracker = Callable[[Run, RunFolder], Tracker]
Watcher = Callable[[RunStatus], object]
_CANCEL_TIMEOUT = 120


class Handle:
    """A run in the store. It stays readable, from any process, until `delete`."""

    def __init__(
        self,
        run: Run,
        folder: RunFolder,
        open_tracker: OpenTracker,
        *,
        started: bool = False,
        lease: float | None = None,
    ) -> None:
        self.id = run.id
        self.run, self.folder = run, folder
        self.tracker = open_tracker(run, folder)
        self._open_tracker, self._started, self._lease = open_tracker, started, lease
        self._warned: set[str] = set()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id}>"

    def _repr_html_(self) -> str:
        return status_html(self.status())

    def status(self) -> RunStatus:
        """The run's state, and that of each task."""
        return self.tracker.status()

    def wait(self, timeout: Duration | None = None, progress: Watcher | None = None) -> Any:
        """Wait for the end, and return the status, failed or not. After `WaitTimeout` the work goes on."""
        return self.follow(timeout, progress)

    @type_checked
    def logs(self, task: int | str | None = None, follow: bool = False) -> str:
        """The log of one task, by index or name, or of all. `follow` prints it until the end instead."""
        if not follow:
            return "".join(self.iter_logs(task))
        for piece in self.iter_logs(task, follow=True):
            sys.stderr.write(piece)
        return ""

    def iter_logs(self, task: int | str | None = None, follow: bool = False) -> Iterator[str]:
        """The log in pieces, for one too large to hold."""
        logs = LogFeed(self._open_tracker(self.run, self.folder), task)
        statuses = self._updates(None) if follow else [self.status()]
        for status in statuses:
            yield from logs.read(status)
        if task is not None and not any(_is(task, each) for each in status.tasks):
            raise self._no_task(task)

    @type_checked
    def rerun(self, task: TaskStatus | int | str | None = None) -> Any:
        """Run one task or trial from its start, in this process, so that a debugger stops in it.

        Give it, or its index or name. Returns the function's value, and changes nothing in the store.
        """
        from tuneline.jobs.rerun import rerun  # Spares `status` the runner.

        if task is None and self.run.kind != "job":
            raise InputError(f"Say which task of {self.id} to run, by its index or name, as in rerun(0).")
        # On Katib, asking for the status would store what is new.
        tasks = (self.folder.summary() or self.status()).tasks
        wanted = task.name if isinstance(task, TaskStatus) else task or 0
        found = next((each for each in tasks if _is(wanted, each)), None)
        if found is None:
            raise self._no_task(wanted)
        return rerun(self.folder, self.run, self._task_of(found))

    def cancel(self) -> RunStatus:
        """Stop the work, keep what has finished, and return once nothing runs. A finished run stays so."""
        self.tracker.cancel()
        return self.follow(_CANCEL_TIMEOUT, None)

    def delete(self) -> None:
        """Stop the work, and remove its records, logs and outputs."""
        self.tracker.clean()
        self.folder.delete()

    @contextmanager
    def cancel_on_interrupt(self) -> Iterator[None]:
        """Within it, Ctrl-C cancels the run if this handle started it, and only detaches otherwise."""
        try:
            yield
        except KeyboardInterrupt:
            if self._started:
                self._started = False
                print(f"Cancelling {self.id}", file=sys.stderr)
                self.cancel()
            raise

    @type_checked
    def follow(self, timeout: Duration | None = None, progress: Watcher | None = None) -> RunStatus:
        """Wait for the end, giving each status to `progress`, and return the last."""
        with self._cancel_if_leased():
            for status in self._updates(timeout):
                if progress:
                    progress(status)
        return status

    def warn(self, status: RunStatus) -> None:
        """Log those of a status's warnings that this handle has not logged yet."""
        for warning in status.warnings:
            if warning not in self._warned:
                self._warned.add(warning)
                warn(warning)

    def _no_task(self, task: int | str) -> NotFound:
        return NotFound(f"{self.id} has no task {task!r}. See its tasks with: tuneline status {self.id}")

    def _task_of(self, status: TaskStatus) -> Task:
        inputs = Inputs.read(self.folder.store, self.folder.inputs_key) or Inputs(tasks=[])
        return Task(index=status.index, name=status.name, input=inputs.tasks[status.index])

    def _cancel_if_leased(self) -> AbstractContextManager[None]:
        return self.cancel_on_interrupt() if self._lease else nullcontext()

    def _updates(self, timeout: Duration | None) -> Iterator[RunStatus]:
        limit = wait_limit(timeout)
        began = renewed = time.monotonic()
        with closing(self.tracker.updates()) as updates:
            for status in updates:
                self.warn(status)
                yield status
                now = time.monotonic()
                if status.state.final:
                    return
                if limit is not None and now - began >= limit:
                    why = f" ({status.message})" if status.reason else ""
                    raise WaitTimeout(
                        f"{self.id} is still {status.state} after {spell(limit)}{why}, and goes on. "
                        f"Follow it with: tuneline wait {self.id}"
                    )
                if self._lease and now - renewed > self._lease / 5:
                    self.tracker.renew(self._lease)
                    renewed = now


def wait_limit(timeout: Duration | None) -> float | None:
    if timeout is None:
        return None
    return 0.0 if timeout in (0, "0") else seconds(timeout, "timeout")


class LogFeed:
    """The new log lines of a run's tasks, with a heading whenever another task speaks."""

    def __init__(self, tracker: Tracker, only: int | str | None) -> None:
        self._tracker, self._only = tracker, only
        self._read_to_end: set[tuple[str, int]] = set()
        self._speaker: str | None = None
        self._line_open = False

    def read(self, status: RunStatus) -> Iterator[str]:
        headings = self._only is None and status.kind != "job"
        for task in status.tasks:
            if (task.name, task.attempts) in self._read_to_end or not (
                self._only is None or _is(self._only, task)
            ):
                continue
            for piece in self._tracker.log(task):
                if headings and self._speaker != task.name:
                    self._speaker = task.name
                    noun = "trial" if status.kind == "experiment" else "task"
                    yield "\n" * self._line_open + f"==> {noun} {task.name} <==\n"
                self._line_open = not piece.endswith("\n")
                yield piece
            if task.state.final:
                self._read_to_end.add((task.name, task.attempts))


def _is(wanted: int | str, task: TaskStatus) -> bool:
    return str(wanted) in (task.name, str(task.index))


def output_prefix(folder: RunFolder, task: TaskStatus) -> str:
    """The last attempt's; but a task that was cut short before that began still has an earlier one's."""
    last = max(task.attempts, 1)
    prefixes = [f"{folder.attempt_prefix(task.name, number)}/outputs" for number in range(last, 0, -1)]
    cut_short = last > 1 and task.state in (State.CANCELLED, State.FAILED)
    return next(filter(folder.store.list, prefixes if cut_short else []), prefixes[0])


def download_outputs(folder: RunFolder, task: TaskStatus, target: str | os.PathLike[str] | None) -> Path:
    """A local folder with a task's outputs: a folder store's own, unless `target` asks for a copy."""
    if not task.state.final:
        raise InputError(f"Task {task.name} of {folder.id} is {task.state}. Wait for it before downloading.")
    store, prefix = folder.store, output_prefix(folder, task)
    kept = store.local_path(prefix) if store.folder and store.local_path(prefix).is_dir() else None
    if kept and target is None:
        return kept
    path = Path(target or tempfile.mkdtemp(prefix=f"{folder.id}-")).absolute()
    store.download_tree(prefix, path)
    for name in store.names(prefix):
        if kept:
            shutil.copymode(kept / name, path / name)
        mark_own(path / name)
    return path
