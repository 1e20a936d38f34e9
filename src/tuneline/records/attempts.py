"""What comes back from an attempt at a task, while it runs and when it ends."""

from enum import IntEnum
from typing import Any, Literal

from tuneline.outcomes import State
from tuneline.records.assignments import Gate
from tuneline.records.base import Model, Record, Standing

Step = int | float
Strategy = Literal["min", "max", "latest", "mean"]


class Rank(IntEnum):
    """Where a metric's values came from. Those of a lower rank never count beside a higher one's."""

    LOOSE = 0  # Printed as `name: number`, or in a JSON line.
    PRINTED = 1  # Printed as `name=number`.
    REPORTED = 2


class Series(Model):
    """One metric of one task. None stands for a value that is not a finite number."""

    rank: Rank = Rank.PRINTED
    distance: int = 0  # How far its printed form is from the plainest; the nearest counts.
    count: int = 0
    min: float | None = None
    max: float | None = None
    latest: float | None = None
    total: float = 0.0  # The sum of the finite values,
    finite: int = 0  # and how many they are.
    returned: bool = False  # `latest` is the function's own result, which outranks all else.
    points: list[tuple[Step, float | None, float | None]] = []  # Step, value and time; thinned when long.
    beside: dict[Strategy, float | None] = {}  # What was given together with the objective's min and max.

    @property
    def curve(self) -> list[tuple[Step, float | None]]:
        return [(step, value) for step, value, _ in self.points]

    @property
    def step(self) -> Step:
        """The step of its latest report."""
        return self.points[-1][0] if self.points else 0

    @property
    def only_returned(self) -> bool:
        """Whether its one point is the function's result, and so no step."""
        return self.returned and self.count == 1 and self.step == 1

    def value(self, strategy: Strategy = "latest") -> float | None:
        """The one number that stands for it. None if it ended on a non-number."""
        if self.returned or self.latest is None or strategy == "latest":
            return self.latest
        if strategy == "mean":
            return self.total / self.finite if self.finite else self.latest
        return self.min if strategy == "min" else self.max

    def step_of(self, strategy: Strategy) -> Step | None:
        """Where it had the value that stands for it, if that is its best."""
        if self.returned or strategy not in ("min", "max"):
            return None
        return next((step for step, value in self.curve if value == self.value(strategy)), None)

    def keeps_up_with(self, other: "Series") -> bool:
        """Whether it is given at the other's steps, and not on a count of its own."""
        return self.step == other.step and not (self.only_returned or other.only_returned)

    def value_beside(self, objective: "Series", strategy: Strategy) -> float | None:
        """Its value where the objective's counts, so that the two describe one model; else its latest."""
        if strategy == "mean" and self.keeps_up_with(objective):
            return self.value(strategy)
        return next(iter(self._at_best(objective, strategy)), self.latest)

    def is_out_of_step(self, objective: "Series", strategy: Strategy) -> bool:
        """Whether it changed, and its value at the objective's best, which was not the last, is unknown."""
        early = strategy in ("min", "max") and objective.value(strategy) != objective.latest
        return early and self.min != self.max and not (self.returned or self._at_best(objective, strategy))

    def _at_best(self, objective: "Series", strategy: Strategy) -> list[float | None]:
        best = {"min": objective.min, "max": objective.max}.get(strategy)
        if self.returned or best is None or objective.value(strategy) != best:
            return []
        if strategy in self.beside:
            return [self.beside[strategy]]
        # Given apart, and as often: they are paired in order.
        steps = [step for step, value in objective.curve if value == best][:1]
        return [value for step, value in self.curve if step in steps and self.keeps_up_with(objective)]


class Event(Model):
    """A multi-host job lost or regained a host."""

    time: float
    reason: str
    message: str
    hosts: int
    steps_lost: int | None = None


class Events(Record):
    """The events so far of a multi-host attempt that is still running."""

    events: list[Event]


class Measurements(Record):
    """What an attempt has shown. The metrics go on from those of a paused or pre-empted attempt."""

    metrics: dict[str, Series] = {}
    steps: int = 0  # How many this attempt ran.
    gate: Gate | None = None  # Where it would ask next.
    checkpoint: Literal["saved", "missing", "ignored"] | None = None  # As seen when it last asked.
    warnings: list[str] = []


class Interim(Standing, Measurements):
    """How a running attempt stands. It is written again and again, as a heartbeat if nothing is new."""

    state: State = State.RUNNING
    time: float | None = None
    asking: Step | None = None  # The step at which it waits for an `Answer`.


class Attempt(Standing, Measurements):
    """How one attempt ended. It is written last, and once, so it commits the log, outputs and value."""

    exit_code: int | None = None
    started: float
    finished: float
    share: float = 1.0  # Of the accelerator: a pack divides it.
    log_tail: str = ""
    traceback: str | None = None
    value: str | None = None  # A small pickle, in base64. A larger one is in `value.pkl`.
    events: list[Event] = []

    @classmethod
    def _from_format_1(cls, fields: dict[str, Any]) -> dict[str, Any]:
        for series in fields.get("metrics", {}).values():
            series["points"] = [(number, value, None) for number, value in series.get("curve", [])]
        return fields
