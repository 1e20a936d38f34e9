"""Where a driver's tasks come from: a batch's list, which is here, or a search."""

from collections import deque
from typing import Protocol

from tuneline.layout import RunFolder
from tuneline.outcomes import SUCCEEDED, Decision, Outcome, State
from tuneline.records import Answer, Attempt, Collector, Inputs, Interim, Measurements, Run, Task, TaskStatus


class Source(Protocol):
    """A new driver rebuilds it task by task, with `adopt`, `tell` and `interrupt`."""

    @property
    def halt(self) -> Outcome | None:
        """Why the run must end at once, if it must. Running tasks are then stopped."""

    def planned(self) -> list[TaskStatus]:
        """The tasks that are known before they start."""

    def ask(self) -> Task | None:
        """A new or a paused task; None if there is none for now. With nothing running, that is the end."""

    def complete(self, task: Task) -> Task:
        """Add what depends on the task's name, now that this is settled."""

    def adopt(self, task: Task) -> None:
        """Count a task as running up to its gate, though `ask` or `answer` did not just say so."""

    def answer(self, status: TaskStatus, interim: Interim) -> Answer:
        """What a task does, now that it has reached its gate."""

    def interrupt(self, status: TaskStatus, shown: Measurements) -> None:
        """A task has got this far, and will go on: it is retried, or its driver has died."""

    def tell(self, status: TaskStatus, attempt: Attempt) -> None:
        """A task has ended, or paused. Fail it if its metrics are of no use."""

    def retire(self) -> list[int]:
        """The paused tasks that will never go on."""

    def conclude(self, tasks: list[TaskStatus], halt: Outcome | None) -> Outcome:
        """Why the run has ended, now that nothing of it runs."""


def planned_tasks(inputs: Inputs | None) -> list[TaskStatus]:
    listed = enumerate(inputs.tasks if inputs else [])
    return [TaskStatus(index=index, name=str(index), args=entry.args) for index, entry in listed]


class Listed:
    """The tasks of a job or a batch, in order, behind the canary and `fail_fast`. They have no gates."""

    halt: Outcome | None = None

    def __init__(self, run: Run, folder: RunFolder) -> None:
        self._run, self._collector = run, Collector(pattern=run.metric_pattern)
        self._inputs = Inputs.read(folder.store, folder.inputs_key) or Inputs(tasks=[])
        self._waiting = deque(range(len(self._inputs.tasks)))
        self._started: set[int] = set()
        self._past_canary = not run.canary
        self._failed = False

    def planned(self) -> list[TaskStatus]:
        return planned_tasks(self._inputs)

    def ask(self) -> Task | None:
        while self._waiting and self._waiting[0] in self._started:
            self._waiting.popleft()
        if not self._waiting or (self._failed and self._run.fail_fast):
            return None
        if self._waiting[0] > 0 and not self._past_canary:
            return None
        index = self._waiting.popleft()
        return Task(index=index, name=str(index), input=self._inputs.tasks[index], collector=self._collector)

    def complete(self, task: Task) -> Task:
        return task

    def adopt(self, task: Task) -> None:
        self._started.add(task.index)

    def answer(self, status: TaskStatus, interim: Interim) -> Answer:
        return Answer(decision=Decision.GO_ON)

    def interrupt(self, status: TaskStatus, shown: Measurements) -> None:
        """Only an end changes what runs next."""

    def tell(self, status: TaskStatus, attempt: Attempt) -> None:
        self._past_canary |= status.index == 0 and status.state is State.SUCCEEDED
        self._failed |= status.state is State.FAILED

    def retire(self) -> list[int]:
        return []

    def conclude(self, tasks: list[TaskStatus], halt: Outcome | None) -> Outcome:
        return halt or SUCCEEDED
