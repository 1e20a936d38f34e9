"""What the driver hands to a runner."""

from typing import Any

from pydantic import Field

from tuneline.outcomes import Decision
from tuneline.records.base import Model, Record
from tuneline.records.work import DataRef


class TaskInput(Model):
    """What sets one task apart from the others."""

    args: Any = None  # As shown to people.
    params: dict[str, Any] = {}
    span: tuple[int, int] | None = None  # Its pickled arguments, within the batch's one object.
    data: dict[str, DataRef] = {}


class Inputs(Record):
    tasks: list[TaskInput]


class Collector(Model):
    """Where printed metrics are read. `katib` applies Katib's rules rather than tuneline's wider ones."""

    katib: bool = False
    names: list[str] = []  # Empty: every metric.
    filters: list[str] = []
    path: str | None = None  # None: the log.
    json_lines: bool = False
    pattern: str | None = None  # The user's `metric_pattern`.


class Gate(Model):
    """Where a trial must ask whether to go on: at the objective's first report from this step on."""

    step: float
    counted: bool = False  # `step` is a number of reports, whatever steps they name.
    printed: bool = False  # The trainer is known not to call `report`, so what it prints counts too,
    distance: int = 0  # from lines as near to the objective's name as those that earlier trials ended on.


class Task(Model):
    index: int
    name: str
    attempt: int = 1
    input: TaskInput = Field(default_factory=TaskInput)
    gate: Gate | None = None
    collector: Collector = Field(default_factory=Collector)
    job: dict[str, Any] | None = None  # A hand-written trial's Job, with its values filled in,
    container: str | None = None  # and the name of its primary container.
    notes: dict[str, Any] = {}  # What the source needs to take the task up again.


class Assignment(Record):
    """One piece of a unit's work: a task, or a pack of them. After the `last`, the unit leaves."""

    tasks: list[Task]
    last: bool = False

    @classmethod
    def _from_format_1(cls, fields: dict[str, Any]) -> dict[str, Any]:
        for task in fields["tasks"]:
            if rule := task.get("stop_rule"):
                task["gate"] = {"step": rule["step"], "counted": True, "printed": True}
        return fields


class Answer(Record):
    """What a trial does at its gate, and its next gate if it goes on. It is created once."""

    decision: Decision
    gate: Gate | None = None
