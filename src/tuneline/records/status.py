"""How a run and its tasks stand: all that `status` shows."""

from collections import Counter
from typing import Any, Literal

from tuneline.outcomes import Reason, State
from tuneline.pareto import Vector, layers
from tuneline.records.attempts import Event, Step
from tuneline.records.base import Model, Record, Standing
from tuneline.records.objectives import Constraint, Objective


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
    resumes: int = 0  # How often a search has been resumed.
    objective: Objective | None = None
    other_objectives: list[Objective] = []
    constraints: list[Constraint] = []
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

    @property
    def objectives(self) -> list[Objective]:
        return [self.objective, *self.other_objectives] if self.objective else []

    @property
    def front(self) -> list[TaskStatus]:
        """The contenders that no other beats on every objective, from the best on the first."""
        places, losses = list(found := self.contenders()), list(found.values())
        return [self.tasks[places[n]] for layer in layers(losses)[:1] for n in layer]

    def excess(self, task: TaskStatus) -> float | None:
        """How far a task is from meeting the constraints: 0 if it does, and None if that is not known."""
        values = [(each, task.metrics.get(each.name)) for each in self.constraints]
        gaps = [max(each.loss(value), 0) for each, value in values if value is not None]
        return sum(gaps) if len(gaps) == len(values) or any(gaps) else None

    def contenders(self) -> dict[int, Vector]:
        """The losses of the tasks that may win, by position."""
        found, objectives = {}, self.objectives
        for place, task in self.finalists().items() if objectives else ():
            if not self.constraints or self.excess(task) == 0:
                values = ((each, task.metrics.get(each.name)) for each in objectives)
                losses = [each.loss(value) for each, value in values if value is not None]
                if len(losses) == len(objectives):
                    found[place] = tuple(losses)
        return found

    def finalists(self) -> dict[int, TaskStatus]:
        """The tasks that may win if they are feasible, by position. With halving, any whole trainings."""
        eligible = {place: task for place, task in enumerate(self.tasks) if task.eligible}
        whole = {
            n: task for n, task in eligible.items() if self.trial_steps and task.is_whole(self.trial_steps)
        }
        return whole or eligible

    def choose_best(self) -> None:
        contenders = self.contenders()
        self.best = min(contenders, key=contenders.__getitem__, default=None)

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
        document = self.model_dump(
            exclude={"format", "tasks", "best", "objective", "other_objectives", "constraints"}
        )
        best = self.best_task
        document["counts"] = self.counts
        document["objective"] = self.objective and {**self.objective.model_dump(), "value": self.best_value}
        if self.kind == "experiment":
            trials = [task.model_dump(exclude={"args"}) for task in self.tasks]
            winner = {"params": best.params if best else {}, "best_trial": best.name if best else None}
            goals = {
                "objectives": {each.name: each.direction for each in self.objectives},
                "constraints": list(map(str, self.constraints)),
                "front": [task.name for task in self.front],
            }
            return document | winner | goals | {"trials": trials}
        tasks = [task.model_dump(exclude={"name", "params"}) for task in self.tasks]
        if self.kind == "job":
            return (tasks[0] if tasks else TaskStatus(index=0, name="0").model_dump()) | document
        return document | {"best_task": best.index if best else None, "tasks": tasks}
