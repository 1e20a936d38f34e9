"""The handle of a single task."""

import base64
import binascii
import os
import pickle
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from tuneline.arguments import type_checked
from tuneline.durations import Duration
from tuneline.errors import NotFound, TaskFailed
from tuneline.jobs.handles import Handle, LogFeed, download_outputs, output_prefix
from tuneline.layout import RunFolder
from tuneline.records import Attempt, RunStatus, State, TaskStatus


class JobHandle(Handle):
    """One call of a function, or one run of a command."""

    def result(self, timeout: Duration | None = None, stream_logs: bool = False) -> Any:
        """Wait, and return the function's value (None for a command) or raise its exception.

        A task that ended in another way raises `TaskFailed`.
        """
        logs, told = LogFeed(self._open_tracker(self.run, self.folder), None), None

        def stream(status: RunStatus) -> None:
            nonlocal told
            if status.reason and status.reason != told and not status.state.final:
                print(f"{self.id}: {status.message}", file=sys.stderr)
            told = status.reason
            sys.stderr.writelines(logs.read(status))

        status = self.follow(timeout, stream if stream_logs else None)
        return task_value(self.folder, _task(status))

    @property
    def output_uri(self) -> str:
        """Where the files that the task wrote to `TUNELINE_OUTPUT_DIR` are."""
        return self.folder.store.uri(output_prefix(self.folder, _task(self.status())))

    @type_checked
    def download(self, target: str | os.PathLike[str] | None = None) -> Path:
        """A local folder with those files."""
        return download_outputs(self.folder, _task(self.status()), target)


def _task(status: RunStatus) -> TaskStatus:
    return status.tasks[0] if status.tasks else TaskStatus(index=0, name="0")


def _sent_back(folder: RunFolder, task: TaskStatus, name: str, small: str | None = None) -> Any:
    from tuneline.jobs.pickling import unpickled  # Spares `status` all that packs a submission.

    key = f"{folder.attempt_prefix(task.name, task.attempts)}/{name}"
    return unpickled(base64.b64decode(small) if small else folder.store.get(key))


def task_value(folder: RunFolder, task: TaskStatus) -> Any:
    if task.state is not State.SUCCEEDED:
        raise task_error(folder, task)
    result = Attempt.read(folder.store, key := folder.result_key(task.name, task.attempts))
    if result is None:  # Or a value that is lost with it would pass for None.
        raise NotFound(f"{folder.store.uri(key)} is gone, and with it the task's value. Run it again.")
    try:
        return _sent_back(folder, task, "value.pkl", result.value)
    except NotFound:
        return None
    except (EOFError, pickle.UnpicklingError, binascii.Error):
        raise TaskFailed(
            f"Task {task.name} of {folder.id} succeeded, but its value is damaged. Run it again.",
            reason="DamagedRecord",
        ) from None
    except (ImportError, AttributeError) as error:
        raise TaskFailed(
            f"Task {task.name} of {folder.id} succeeded, but its value cannot be read here: {error}. "
            "Read it where the project's code and packages can be imported.",
            reason="UnreadableValue",
        ) from None


def task_error(folder: RunFolder, task: TaskStatus) -> BaseException:
    """The task's own exception with its traceback as a note, or else a `TaskFailed` that explains."""
    where = f"task {task.name} of {folder.id}"
    error: BaseException = TaskFailed(
        f"{where.capitalize()} is {task.state}. {task.message}", reason=task.reason
    )
    attempt = folder.attempt(task.name, task.attempts) if task.state is State.FAILED else None
    if attempt and attempt.traceback:
        # Its class may be missing here, or may not survive pickling.
        with suppress(Exception):
            error = _sent_back(folder, task, "error.pkl")
        error.add_note(f"Remote traceback, from {where}:\n{attempt.traceback.rstrip()}")
    elif task.log_tail:
        error.add_note(f"The end of its log:\n{task.log_tail}")
    return error
