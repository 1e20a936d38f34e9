"""Where a driver's tasks come from: a batch's list here, or an experiment's search."""

from collections import deque
from dataclasses import dataclass
from importlib import import_module
from typing import Protocol

from tuneline.layout import RunFolder
from tuneline.records import Attempt, Inputs, Run, RunStatus, State, Task, TaskStatus


@dataclass(frozen=True)
class Verdict:
    """Why a run ends before its tasks have. Those that are running are stopped."""

    state: State
    reason: str | None
    message: str


BUDGET_SPENT = Verdict(State.SUCCEEDED, "MaxTrialsReached", "Every trial of the budget has run.")
OUT_OF_TIME = Verdict(State.SUCCEEDED, "MaxDurationReached", "The search reached its max_duration.")
CANCELLED = Verdict(State.CANCELLED, "Cancelled", "It was cancelled.")
LAPSED = Verdict(State.CANCELLED, "LeaseLapsed", "The step that started it stopped renewing its lease.")


class Source(Protocol):
    verdict: Verdict | None

    def planned(self) -> list[TaskStatus]:
        """The tasks that are known before they start."""

    def ask(self) -> Task | None:
        """The next task; None if there is none for now. With nothing running, that ends the run."""

    def restore(self, task: Task) -> None:
        """Take note of a task that an earlier driver was given. They come in order, before any `tell`."""

    def tell(self, task: Task, status: TaskStatus, attempt: Attempt) -> None:
        """A task has ended for good. Fill in its metrics, and fail it if they are of no use."""

    def conclude(self, status: RunStatus, verdict: Verdict | None) -> Verdict:
        """How the run ends, now that nothing of it runs."""


def open_source(run: Run, folder: RunFolder) -> Source:
    if run.kind != "experiment":
        return Listed(run, folder)
    source: Source = import_module("tuneline.tuning.engines.search").Search(run)
    return source


def planned_tasks(inputs: Inputs | None) -> list[TaskStatus]:
    listed = enumerate(inputs.tasks if inputs else [])
    return [TaskStatus(index=index, name=str(index), args=entry.args) for index, entry in listed]


class Listed:
    """The tasks of a job or a batch, in order, behind the canary and `fail_fast`."""

    def __init__(self, run: Run, folder: RunFolder) -> None:
        self.verdict: Verdict | None = None
        self._run = run
        self._inputs = Inputs.read(folder.store, folder.inputs_key) or Inputs(tasks=[])
        self._waiting = deque(range(len(self._inputs.tasks)))
        self._started: set[int] = set()
        self._gate_open = not run.canary
        self._failed = False

    def planned(self) -> list[TaskStatus]:
        return planned_tasks(self._inputs)

    def ask(self) -> Task | None:
        while self._waiting and self._waiting[0] in self._started:
            self._waiting.popleft()
        if not self._waiting or (self._failed and self._run.fail_fast):
            return None
        if self._waiting[0] > 0 and not self._gate_open:
            return None
        index = self._waiting.popleft()
        return Task(index=index, name=str(index), input=self._inputs.tasks[index])

    def restore(self, task: Task) -> None:
        self._started.add(task.index)

    def tell(self, task: Task, status: TaskStatus, attempt: Attempt) -> None:
        status.metrics = {name: series.value() for name, series in attempt.metrics.items()}
        if (objective := self._run.objective) and objective.name in attempt.metrics:
            status.metrics[objective.name] = attempt.metrics[objective.name].value(objective.direction[:3])
        self._gate_open |= task.index == 0 and status.state is State.SUCCEEDED
        self._failed |= status.state is State.FAILED

    def conclude(self, status: RunStatus, verdict: Verdict | None) -> Verdict:
        first, counts = status.tasks[0], status.counts
        if verdict and counts[State.SUCCEEDED] < len(status.tasks):
            return verdict
        if self._run.kind == "job":
            return Verdict(first.state, first.reason, first.message)
        if not self._gate_open:
            return Verdict(
                State.FAILED, "CanaryFailed", "Task 0, the canary, failed, so no other task started."
            )
        if counts[State.FAILED]:
            skipped = f", and {counts[State.SKIPPED]} never started" if counts[State.SKIPPED] else ""
            message = f"{counts[State.FAILED]} of {len(status.tasks)} tasks failed{skipped}."
            return Verdict(State.FAILED, "TasksFailed", message)
        if self._run.objective and status.best is None:
            names = ", ".join(sorted({name for task in status.tasks for name in task.metrics})) or "none"
            message = (
                f"No task ended on a finite {self._run.objective.name}=NUMBER. Metrics printed: {names}."
            )
            return Verdict(State.FAILED, "NoMetric", message)
        return Verdict(State.SUCCEEDED, None, "")
