"""What every algorithm offers. A loss is the objective, negated if that is maximized: lower is better.

An algorithm's state follows from what it has been told, whatever the order between trials. So a new driver
rebuilds it trial by trial, with `adopt` and `tell`, and gets the proposals that the last one would have.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Literal, Protocol

from tuneline.outcomes import Decision
from tuneline.tuning.spec import Point

Curve = Sequence[tuple[float, float | None]]  # A step, and its loss; None where that is not finite.


@dataclass(frozen=True)
class Proposal:
    """Run a trial: a new one, numbered in order from 0, or a paused one.

    At its first report from step `until` on, it waits for `observe`. `notes` are JSON values that are stored
    with it, for `adopt`.
    """

    trial: int
    point: Point
    until: float | None = None
    notes: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Reading:
    """How far a trial has got, over all its attempts."""

    curve: Curve = ()
    loss: float | None = None  # The one number that stands for it so far; None if it diverged or failed.
    spent: int = 0  # The steps that it has really run, with those that it ran twice.
    resumable: bool = False  # It has saved a checkpoint, and has not been seen to ignore one.
    score: Literal["best", "last", "mean"] = "best"  # How `loss` follows from the curve.
    also: Sequence["Reading"] = ()  # One for each of the spec's `also`. A constraint holds up to a loss of 0.


@dataclass(frozen=True)
class Answer:
    """What a waiting trial does. If it goes on, it waits again at `until`."""

    decision: Decision
    until: float | None = None


class Fate(Enum):
    """What became of a trial's attempt."""

    FINISHED = auto()  # It ran to its own end.
    STOPPED = auto()  # It was stopped early, for good.
    FAILED = auto()  # It crashed, diverged or gave no objective, and is not retried.
    PAUSED = auto()  # It holds no worker, and goes on if `ask` proposes it again.
    INTERRUPTED = auto()  # It is pre-empted or retried, and still counts as running. That teaches nothing.


class SamplerFailed(Exception):
    """`ask` raises it for an error in a user's sampler."""


class Algorithm(Protocol):
    """Decides which trials run and how far, within the `max_trials` and `max_total_steps` of its spec."""

    counts_reports: bool
    """Whether `until` is a number of reports, and not a step."""

    @property
    def exhausted(self) -> bool:
        """Whether the last `ask` found no new point to try."""

    def ask(self) -> Proposal | None:
        """What a free worker does next; None if nothing for now. With nothing running, the search is over."""

    def observe(self, trial: int, reading: Reading) -> Answer:
        """Answer a trial that has reached its `until`, or that has come back at an earlier step."""

    def tell(self, trial: int, fate: Fate, reading: Reading) -> None:
        """An attempt has ended. `STOPPED` may also follow `PAUSED`, for a trial that `retire` named."""

    def tell_time(self, seconds: float) -> None:
        """How much of `max_duration` has been used."""

    def adopt(self, proposal: Proposal) -> None:
        """Count a stored proposal as its own; for a trial that it knows, this replaces `until`."""

    def retire(self) -> list[int]:
        """The paused trials that it will never propose again, whose checkpoints can go."""
