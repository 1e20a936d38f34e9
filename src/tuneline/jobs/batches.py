"""The handle of a batch, and of each task in it."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from tuneline.arguments import type_checked
from tuneline.durations import Duration
from tuneline.errors import BatchError, InputError
from tuneline.holds import hold, holding
from tuneline.jobs.driver.driver_tracker import DriverTracker
from tuneline.jobs.handles import Handle, download_outputs, output_prefix
from tuneline.jobs.job import task_error, task_value
from tuneline.jobs.progress import describe_failures
from tuneline.records import State, TaskStatus


class BatchTask:
    """One task of a batch."""

    def __init__(self, batch: "BatchHandle", index: int, final: TaskStatus | None = None) -> None:
        self.id = f"{batch.id}/{index}"
        self.index = index
        self._batch, self._final = batch, final

    def __repr__(self) -> str:
        return f"<BatchTask {self.id}>"

    def status(self) -> TaskStatus:
        return self._final or self._batch.statuses()[self.index]

    def wait(self, timeout: Duration | None = None) -> TaskStatus:
        """Wait for this task alone."""
        return self._final or next(
            task.status() for task in self._batch.as_completed(timeout) if task.index == self.index
        )

    def result(self, timeout: Duration | None = None) -> Any:
        """Wait for this task, and return its value or raise its exception."""
        return task_value(self._batch.folder, self.wait(timeout))

    def logs(self) -> str:
        return self._batch.logs(self.index)

    @property
    def output_uri(self) -> str:
        return self._batch.folder.store.uri(output_prefix(self._batch.folder, self.status()))

    @type_checked
    def download(self, target: str | os.PathLike[str] | None = None) -> Path:
        return download_outputs(self._batch.folder, self.status(), target)


class BatchHandle(Handle):
    """Many calls of one function or command."""

    @property
    def name(self) -> str | None:
        return self.run.name

    @property
    def jobs(self) -> list[BatchTask]:
        """The tasks, in the order of their inputs."""
        return [BatchTask(self, index) for index in range(self.run.count or 0)]

    def statuses(self) -> list[TaskStatus]:
        return self.status().tasks

    def status_counts(self) -> dict[str, int]:
        """How many tasks are in each state."""
        return self.status().counts

    def as_completed(self, timeout: Duration | None = None) -> Iterator[BatchTask]:
        """Yield each task once, as it ends for good, whether or not it succeeded."""
        seen: set[int] = set()
        for status in self._updates(timeout):
            ended = [task for task in status.tasks if task.state.final and task.index not in seen]
            for task in sorted(ended, key=lambda task: task.finished or float("inf")):
                seen.add(task.index)
                yield BatchTask(self, task.index, task)

    @type_checked
    def results(
        self, timeout: Duration | None = None, ordered: bool = True, return_exceptions: bool = False
    ) -> list[Any]:
        """Wait, and return the values in the order of the inputs, or else of finishing.

        If some tasks have none, raise `BatchError`, or put their exceptions in their places.
        """
        tasks = [task.status() for task in self.as_completed(timeout)]
        if ordered:
            tasks.sort(key=lambda task: task.index)
        values = {
            task.index: task_value(self.folder, task) for task in tasks if task.state is State.SUCCEEDED
        }
        errors = {task.index: task_error(self.folder, task) for task in tasks if task.index not in values}
        if errors and not return_exceptions:
            status = self.status()
            error = BatchError(f"{self.id}: {status.message}\n{describe_failures(status)}".rstrip())
            error.failures, error.results = errors, values
            raise error
        everything = values | errors
        return [everything[task.index] for task in tasks]

    def failures(self) -> list[BatchTask]:
        """The tasks that have failed for good so far."""
        return [BatchTask(self, task.index, task) for task in self.statuses() if task.state is State.FAILED]

    def wait_canary(self, timeout: Duration | None = None) -> TaskStatus:
        """Wait for task 0, and raise its exception unless it succeeded."""
        canary = BatchTask(self, 0).wait(timeout)
        if canary.state is not State.SUCCEEDED:
            raise task_error(self.folder, canary)
        return canary

    def rerun(self, task: BatchTask | TaskStatus | int | str | None = None) -> Any:
        """See `Handle.rerun`. It also takes one of `jobs` or `failures()`."""
        return super().rerun(task.index if isinstance(task, BatchTask) else task)

    @holding()
    def retry_failed(self) -> Self:
        """Run again, in this batch and with its stored code, every task that did not succeed."""
        hold(self.folder.store, self.id)
        status = self.status()
        if not status.state.final:
            raise InputError(
                f"{self.id} is still {status.state}. Wait for it, or cancel it, before retrying."
            )
        if status.state is not State.SUCCEEDED:
            DriverTracker(self.run, self.folder).reopen(status)
        return self
