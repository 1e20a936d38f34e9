"""What a client submits."""

from typing import Any, Literal, Self

from pydantic import ConfigDict, Field

from tuneline.records.attempts import Series, Strategy
from tuneline.records.base import Model, Record
from tuneline.records.objectives import Constraint, Objective
from tuneline.records.status import RunStatus, TaskStatus
from tuneline.records.work import PodTemplate, Work
from tuneline.settings import Settings


class TaskOptions(Model):
    """How each task runs: what `tuneline.options.RunOptions` describes, once it is parsed."""

    model_config = ConfigDict(frozen=True)

    accelerator: str = "cpu"
    spot: bool = False
    env: dict[str, str] = {}
    task_timeout: float | None = None
    retries: int = 0
    cpu: str | None = None
    memory: str | None = None
    secrets: list[str] = []
    volumes: dict[str, str] = {}
    hosts: int = 1  # Of all slices together; a multi-host accelerator sets it.
    min_hosts: int | None = None
    slices: int = 1
    pathways: bool = False
    reuse_workers: bool = False
    tasks_per_pod: int = 1
    pack: int = 1


class Reopening(Record):
    """A run that had ended goes on: `retry_failed` or `resume` was called."""

    attempts: dict[str, int] = {}  # Each of these tasks' first so many no longer count.
    environment: dict[str, str] | None = None  # As a run's.

    # Of a search. Each holds all that those before it did.
    number: int = 0  # From 1.
    time: float = 0.0
    seconds: float = 0.0  # How long it had run by then.
    limits: dict[str, int | float | None] = {}  # By their names in its spec.
    failures: int = 0  # So many no longer count.
    warnings: list[str] = []  # In place of the run's.


class Run(Record):
    """A job, batch or experiment as it was submitted. It never changes. `SearchRun` adds the search."""

    model_config = ConfigDict(frozen=True)

    id: str
    kind: Literal["job", "batch", "experiment"]
    name: str | None = None
    created: float
    fingerprint: str = ""  # Of what the user chose. It marks the run's objects on a cluster.
    digests: dict[str, str] | None = None  # Of its values, by name, if its id may be submitted again.
    environment: dict[str, str] | None = None  # A mark of each of the submitter's variables, if it is local.
    argv: str | None = None  # A digest of the arguments of the script that submitted a function.
    host: str | None = None  # The machine that submitted it.
    announces: Literal["nothing", "stalls", "all"] = "nothing"  # To a webhook. A step's are only stalls.
    tracker_variables: dict[str, str] = {}
    settings: Settings
    options: TaskOptions = Field(default_factory=TaskOptions)
    work: Work
    experiment: dict[str, Any] | None = None  # Katib's manifest, if one was imported or is sent there.
    count: int | None = None
    max_concurrent: int = 1
    fail_fast: bool = False
    canary: bool = False
    objective: Objective | None = None
    other_objectives: list[Objective] = []
    constraints: list[Constraint] = []
    strategies: dict[str, Strategy] = {}  # Otherwise the objective's best counts, and any other's latest.
    metric_pattern: str | None = None
    warnings: list[str] = []
    resumed: Reopening | None = Field(default=None, exclude=True)  # The last that `after` has applied.

    @property
    def resumes(self) -> int:
        return self.resumed.number if self.resumed else 0

    @property
    def trackers(self) -> list[str]:
        """The experiment trackers that record it."""
        return [*dict.fromkeys(self.settings.trackers)] if self.kind == "experiment" else []

    @property
    def has_trainer(self) -> bool:
        """Whether its tasks run the user's program beside a runner, and not an Experiment's own trial."""
        return not isinstance(self.work, PodTemplate)

    @property
    def other_metrics(self) -> list[str]:
        """Those besides the objective that its tasks are judged by."""
        names = [each.name for each in self.other_objectives] + [each.name for each in self.constraints]
        return [name for name in dict.fromkeys(names) if self.objective and name != self.objective.name]

    def strategy(self, metric: str) -> Strategy:
        if self.objective and metric == self.objective.name:
            return self.strategies.get(metric, self.objective.best)
        return self.strategies.get(metric, "latest")

    def scores(self, metrics: dict[str, Series]) -> dict[str, float | None]:
        """The one number that stands for each metric."""
        scores = {name: series.value(self.strategy(name)) for name, series in metrics.items()}
        if self.objective and (objective := metrics.get(self.objective.name)):
            for name in metrics.keys() & self.other_metrics:
                scores[name] = metrics[name].value_beside(objective, self.strategy(self.objective.name))
        return scores

    def after(self, reopening: Reopening) -> Self:
        """What a search is once it has been resumed."""
        count, warnings = reopening.limits["max_trials"], reopening.warnings
        return self.model_copy(update={"resumed": reopening, "count": count, "warnings": warnings})

    def first_status(self) -> RunStatus:
        """How it stands before anything has happened."""
        return RunStatus(
            id=self.id,
            kind=self.kind,
            name=self.name,
            created=self.created,
            total=self.count,
            resumes=self.resumes,
            objective=self.objective,
            other_objectives=self.other_objectives,
            constraints=self.constraints,
            accelerator=self.options.accelerator,
            warnings=list(self.warnings),
        )

    def doubts_about(self, winner: TaskStatus) -> list[str]:
        """Warnings that only a search can give."""
        return []

    @classmethod
    def _from_format_1(cls, fields: dict[str, Any]) -> dict[str, Any]:
        return fields | {"work": fields.get("work") or {"kind": "pod", "cwd": fields.get("cwd", ".")}}
