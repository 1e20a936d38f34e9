"""How a run and its tasks stand: all that `status` shows."""

from collections import Counter
from typing import Any, Literal

from tuneline.outcomes import Reason, State
from tuneline.records.attempts import Event, Step
from tuneline.records.base import Model, Record, Standing


class Objective(Model):
    name: str
    direction: Literal["minimize", "maximize"]

    @property
    def best(self) -> Literal["min", "max"]:
        return "min" if self.direction == "minimize" else "max"

    def loss(self, value: float) -> float:
        """The value on a scale where lower is better."""
        return value if self.direction == "minimize" else -value


class TaskStatus(Standing):
    """A task or a trial. Its latest attempt is number `attempts`."""

    index: int
    name: str
    args: Any = None
    params: dict[str, Any] = {}
    exit_code: int | None = None
    attempts: int = 0
    metrics: dict[str, float | None] = {}
    step: Step | None = None  # Of the objective's latest report,
    best_step: Step | None = None  # and of the one that counts, if that is its best.
    steps: int = 0  # How many it has run, over all attempts.
    started: float | None = None
    finished: float | None = None
    seconds: float = 0.0  # On its accelerator, over all attempts.
    log_tail: str = ""  # Kept for failures only.
    events: list[Event] = []
    warnings: list[str] = []

    @property
    def paused(self) -> bool:
        return self.state is State.PENDING and self.reason is Reason.PAUSED

    @property
    def eligible(self) -> bool:
        """Whether its metrics may win. Those of a task that failed, or was cut off, may not."""
        resumed = not self.state.final and self.attempts > 1 and self.step is not None
        return self.state in (State.SUCCEEDED, State.EARLY_STOPPED) or self.paused or resumed

    def is_whole(self, trial_steps: int | None) -> bool:
        """Whether it has had a full training."""
        return self.state is State.SUCCEEDED or (trial_steps is not None and (self.step or 0) >= trial_steps)


class FailureGroup(Model):
    reason: Reason | None
    message: str
    count: int
    example: TaskStatus


class RunStatus(Standing, Record):
    """Everything that `status` shows, in one record."""

    id: str
    kind: Literal["job", "batch", "experiment"]
    name: str | None = None
    created: float
    finished: float | None = None
    total: int | None = None
    objective: Objective | None = None
    best: int | None = None  # A position in `tasks`.
    accelerator: str = "cpu"
    accelerator_hours: float = 0.0
    cost: float | None = None
    url: str | None = None
    trial_steps: int | None = None  # A full training, in a search that halves.
    warnings: list[str] = []
    tasks: list[TaskStatus] = []

    @property
    def counts(self) -> dict[str, int]:
        seen = Counter(task.state for task in self.tasks)
        return {state.value: seen[state] for state in State}

    @property
    def best_task(self) -> TaskStatus | None:
        return None if self.best is None else self.tasks[self.best]

    @property
    def best_value(self) -> float | None:
        return self.best_task.metrics[self.objective.name] if self.best_task and self.objective else None

    def choose_best(self) -> None:
        """Point `best` at the first task with the best objective. With halving, a whole training wins."""
        if self.objective:
            scores = [
                (
                    bool(self.trial_steps) and not task.is_whole(self.trial_steps),
                    self.objective.loss(value),
                    n,
                )
                for n, task in enumerate(self.tasks)
                if task.eligible and (value := task.metrics.get(self.objective.name)) is not None
            ]
            self.best = min(scores)[-1] if scores else None

    def failure_groups(self) -> list[FailureGroup]:
        """Failed tasks by cause, commonest first. Messages that differ only in numbers are one cause."""
        groups: dict[tuple[Reason | None, int | None, str], FailureGroup] = {}
        for task in self.tasks:
            if task.state is State.FAILED:
                words = "".join(c for c in task.message.partition("\n")[0] if c.isalpha())
                first = FailureGroup(reason=task.reason, message=task.message, count=0, example=task)
                groups.setdefault((task.reason, task.exit_code, words), first).count += 1
        return sorted(groups.values(), key=lambda group: -group.count)

    def to_json(self) -> dict[str, Any]:
        """The document that `--json` prints."""
        document = self.model_dump(exclude={"format", "tasks", "best", "objective"})
        best = self.best_task
        document["counts"] = self.counts
        document["objective"] = self.objective and {**self.objective.model_dump(), "value": self.best_value}
        if self.kind == "experiment":
            trials = [task.model_dump(exclude={"args"}) for task in self.tasks]
            winner = {"params": best.params if best else {}, "best_trial": best.name if best else None}
            return document | winner | {"trials": trials}
        tasks = [task.model_dump(exclude={"name", "params"}) for task in self.tasks]
        if self.kind == "job":
            return (tasks[0] if tasks else TaskStatus(index=0, name="0").model_dump()) | document
        return document | {"best_task": best.index if best else None, "tasks": tasks}
