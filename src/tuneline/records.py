"""What the store holds: versioned JSON that can be read without running anyone's code."""

import json
from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from tuneline.errors import NotFound, SetupError
from tuneline.outcomes import State as State
from tuneline.settings import Settings
from tuneline.store import Store

FORMAT = 1
Count = Annotated[int, Field(ge=1)]


class Model(BaseModel):
    # Schemas are built on first use: most commands touch two or three of them.
    model_config = ConfigDict(defer_build=True, ser_json_inf_nan="constants")


class Record(Model):
    """A model that is stored under a key of its own."""

    format: int = FORMAT

    def to_bytes(self) -> bytes:
        # json, unlike pydantic's writer, keeps the lone surrogates of a non-UTF-8 argument.
        return json.dumps(self.model_dump(), separators=(",", ":")).encode()

    def write(self, store: Store, key: str) -> None:
        store.put(key, self.to_bytes())

    def create(self, store: Store, key: str) -> bool:
        """Store the record unless the key is taken; return whether it was stored."""
        return store.create(key, self.to_bytes())

    @classmethod
    def read(cls, store: Store, key: str) -> Self | None:
        """The record at a key, or None if there is none."""
        try:
            return cls.from_bytes(store.get(key), store.uri(key))
        except NotFound:
            return None

    @classmethod
    def from_bytes(cls, data: bytes, uri: str) -> Self:
        try:
            fields = json.loads(data)
            if fields["format"] <= FORMAT:
                return cls.model_validate(fields)
        except (ValueError, KeyError, TypeError, ValidationError):
            raise SetupError(
                f"{uri} is damaged, or is not tuneline's. Restore it, or remove its folder.",
                reason="DamagedRecord",
            ) from None
        raise SetupError(
            f"{uri} has format {fields['format']}, written by a newer tuneline; this one reads "
            f"up to format {FORMAT}. Upgrade tuneline.",
            reason="NewerFormat",
        )


# What a client submits.


class TaskOptions(Model):
    """How each task runs. These are the keyword arguments of `tuneline.run`."""

    accelerator: str = "cpu"
    spot: bool = False
    env: dict[str, str] = {}
    task_timeout: float | None = None
    retries: Annotated[int, Field(ge=0)] = 0
    cpu: str | None = None
    memory: str | None = None
    secrets: list[str] = []  # Secrets whose keys become environment variables.
    volumes: dict[str, str] = {}  # Mount path to PersistentVolumeClaim.
    hosts: Count = 1  # Of all slices together; a multi-host accelerator sets it.
    min_hosts: Count | None = None
    slices: Count = 1
    pathways: bool = False
    reuse_workers: bool = False
    tasks_per_pod: Count = 1
    pack: Count = 1


class DataRef(Model):
    """Where a `Data` argument is: `source` is a key prefix in the store, or a bucket URL."""

    source: str
    file: str | None = None  # The one file below `source`; None for a folder.


class Work(Model):
    """The user's code: a pickled function, a `module:function`, or a command with `{name}` places."""

    kind: Literal["function", "command"]
    target: str | None = None
    command: list[str] = []
    params: dict[str, Any] = {}  # Given to every task.
    data: dict[str, DataRef] = {}
    code: str | None = None  # The snapshot's hash.
    cwd: str = "."  # Within the snapshot; absolute if there is none.
    sys_path: list[str] = []
    python: str | None = None
    preload: list[str] = []


class Objective(Model):
    name: str
    direction: Literal["minimize", "maximize"]


class Run(Record):
    """A job, batch or experiment as it was submitted. It never changes."""

    id: str
    kind: Literal["job", "batch", "experiment"]
    name: str | None = None
    created: float
    fingerprint: str = ""  # Tells a repeated submission from another one with the same id.
    settings: Settings
    options: TaskOptions = Field(default_factory=TaskOptions)
    work: Work | None = None  # None: each trial is the Experiment's own trial template.
    cwd: str = "."  # Where such trials run locally.
    host: str | None = None  # The machine that submitted it.
    count: int | None = None
    max_concurrent: Count = 1
    fail_fast: bool = False
    canary: bool = False
    objective: Objective | None = None
    engine: Literal["embedded", "katib"] | None = None
    experiment: dict[str, Any] | None = None
    initial: list[dict[str, Any]] = []
    max_duration: float | None = None
    finish_running: bool = False


class TaskInput(Model):
    """What sets one task apart from the others."""

    args: Any = None  # As shown to people.
    params: dict[str, Any] = {}
    span: tuple[int, int] | None = None  # Its pickled arguments, within the batch's one object.
    data: dict[str, DataRef] = {}


class Inputs(Record):
    tasks: list[TaskInput]


class Marker(Record):
    """A moment and a cause: a request to cancel, or the expiry of a lease."""

    time: float
    reason: str | None = None
    message: str = ""


class Reopening(Record):
    """`retry_failed` was called: each of these tasks' first so many attempts no longer count."""

    attempts: dict[str, int]


# What the driver hands to a runner.


class Collector(Model):
    """Where metrics are read. `katib` applies Katib's filter rules rather than tuneline's wider ones."""

    katib: bool = False
    names: list[str] = []  # Empty: every metric.
    filters: list[str] = []
    path: str | None = None  # None: the log.
    json_lines: bool = False
    pattern: str | None = None  # The user's `metric_pattern`, which replaces both printed forms.


class StopRule(Model):
    """Stop at the objective's `step`-th report if its best value so far is worse than `threshold`."""

    step: int
    threshold: float


class Task(Model):
    index: int
    name: str
    attempt: int = 1
    input: TaskInput = Field(default_factory=TaskInput)
    stop_rule: StopRule | None = None
    collector: Collector = Field(default_factory=Collector)
    job: dict[str, Any] | None = None  # A hand-written trial's Job, with its values filled in,
    container: str | None = None  # and the name of its primary container.
    notes: dict[str, Any] = {}  # What the source needs to take the task up again.


class Assignment(Record):
    """One piece of a unit's work: a task, or a pack of them. After the `last`, the unit leaves."""

    tasks: list[Task]
    last: bool = False


# What comes back.


class Series(Model):
    """One metric of one attempt. None stands for a value that is not a finite number."""

    count: int = 0
    min: float | None = None
    max: float | None = None
    latest: float | None = None
    returned: bool = False  # `latest` is the function's own result, which no strategy overrides.
    curve: list[tuple[int, float | None]] = []  # Report number, from 1, and value; thinned when long.

    def value(self, strategy: str = "latest") -> float | None:
        """The one number that stands for it: `min`, `max` or `latest`. None if it ended on a non-number."""
        if self.returned or self.latest is None:
            return self.latest
        return {"min": self.min, "max": self.max}.get(strategy, self.latest)


class Event(Model):
    """A multi-host job lost or regained a host."""

    time: float
    reason: str
    message: str
    hosts: int
    steps_lost: int | None = None


class Attempt(Record):
    """How one attempt ended. It is written last, and once, so it commits the log, outputs and value."""

    state: State
    reason: str | None = None
    message: str = ""
    exit_code: int | None = None
    started: float
    finished: float
    share: float = 1.0  # Of the accelerator: a pack divides it.
    metrics: dict[str, Series] = {}
    log_tail: str = ""
    traceback: str | None = None
    events: list[Event] = []

    @property
    def interrupted(self) -> bool:
        """Whether the machine, not the task, ended it. That costs no retry."""
        return self.reason in ("Preempted", "Lost")


class Events(Record):
    """The events so far of a multi-host attempt that is still running."""

    events: list[Event]


class TaskStatus(Model):
    """A task or a trial. Its latest attempt is number `attempts`."""

    index: int
    name: str
    state: State = State.PENDING
    reason: str | None = None
    message: str = ""
    args: Any = None
    params: dict[str, Any] = {}
    exit_code: int | None = None
    attempts: int = 0
    metrics: dict[str, float | None] = {}
    started: float | None = None
    finished: float | None = None
    seconds: float = 0.0  # On its accelerator, over all attempts.
    log_tail: str = ""  # Kept for failures only.
    events: list[Event] = []


class FailureGroup(Model):
    reason: str | None
    message: str
    count: int
    example: TaskStatus


class RunStatus(Record):
    """Everything that `status` shows, in one record."""

    id: str
    kind: Literal["job", "batch", "experiment"]
    name: str | None = None
    state: State = State.PENDING
    reason: str | None = None
    message: str = ""
    created: float
    finished: float | None = None
    total: int | None = None
    objective: Objective | None = None
    best: int | None = None  # A position in `tasks`.
    accelerator: str = "cpu"
    accelerator_hours: float = 0.0
    cost: float | None = None
    url: str | None = None
    tasks: list[TaskStatus] = []

    @classmethod
    def of(cls, run: Run, **fields: Any) -> Self:
        known: dict[str, Any] = {"id": run.id, "kind": run.kind, "name": run.name, "created": run.created}
        known |= {"total": run.count, "objective": run.objective, "accelerator": run.options.accelerator}
        return cls(**known | fields)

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
        """Point `best` at the first task with the best finite objective. A failed task never wins."""
        if self.objective:
            sign = 1 if self.objective.direction == "minimize" else -1
            scores = [
                (sign * value, position)
                for position, task in enumerate(self.tasks)
                if task.state in (State.SUCCEEDED, State.EARLY_STOPPED)
                and (value := task.metrics.get(self.objective.name)) is not None
            ]
            self.best = min(scores)[1] if scores else None

    def failure_groups(self) -> list[FailureGroup]:
        """Failed tasks by cause, commonest first. Messages that differ only in numbers are one cause."""
        groups: dict[tuple[str | None, int | None, str], FailureGroup] = {}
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
