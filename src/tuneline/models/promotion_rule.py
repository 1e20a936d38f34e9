"""Whether a version replaces the current one, and the sentence that says why."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import SupportsFloat

from tuneline.arguments import type_checked, type_fault
from tuneline.errors import InputError, did_you_mean
from tuneline.models.model_folder import Version

Scores = Mapping[str, SupportsFloat | None]


@type_checked
def check_rule(direction: str = "maximize", margin: float = 0.0) -> None:
    if direction not in ("maximize", "minimize"):
        raise InputError(f"direction is {direction!r}. Give maximize or minimize.")
    if not 0 <= margin < math.inf:
        raise InputError(f"margin is {margin!r}. Give 0 or more, in the metric's own unit.")


def finite(scores: Scores, what: str) -> dict[str, float | None]:
    """Scores as plain numbers, with None for one that is not finite."""
    if fault := type_fault(what, scores, Scores):
        raise InputError(fault)
    numbers: dict[str, float | None] = {}
    for name, value in scores.items():
        try:
            numbers[name] = float(value) if value is not None and math.isfinite(value) else None
        except (TypeError, ValueError, OverflowError):  # An array has `__float__` too.
            raise InputError(f"{what}[{name!r}] is not one number.") from None
    return numbers


@dataclass(frozen=True)
class Rule:
    metric: str
    direction: str
    margin: float
    measure: Callable[[Version], Scores] | None  # Scores the current version anew.

    def judge(self, new: Version, old: Version | None) -> tuple[bool, str]:
        metric, ours = self.metric, self._score(new.metrics, new.number)
        promoted = f"Version {new.number} is promoted"
        if old is None:
            if ours is None:
                raise InputError(
                    f"Version {new.number} is not promoted: its {metric} is not a finite number."
                )
            return True, f"{promoted} as the first, with {metric} {ours:.6g}."
        kept = f"Version {old.number} stays current"
        if ours is None:
            return False, f"{kept}: version {new.number}'s {metric} is not a finite number."
        theirs = self._score(self._measured(old), old.number)
        if theirs is None:
            return True, f"{promoted}: version {old.number}'s {metric} is not a finite number."
        if self._beats(ours, theirs):
            return True, f"{promoted}: {metric} {ours:.6g}, against {theirs:.6g} for version {old.number}."
        comparison = f"{metric} {theirs:.6g}, against {ours:.6g} for version {new.number}"
        return False, f"{kept}: {comparison}; the margin is {self.margin:g}."

    def _measured(self, version: Version) -> Scores:
        scores = self.measure(version) if self.measure else version.metrics
        if not isinstance(scores, Mapping):
            raise InputError(
                f"score_current returned a value of type {type(scores).__name__}. "
                f"Return a dict, such as {{{self.metric!r}: 0.9}}."
            )
        return scores

    def _score(self, scores: Scores, number: int) -> float | None:
        if self.metric not in scores:
            names = list(map(str, scores))
            raise InputError(
                f"Version {number} has no metric {self.metric!r}.{did_you_mean(self.metric, names)} "
                f"It has: {', '.join(names) or 'none'}."
            )
        return finite({self.metric: scores[self.metric]}, f"Version {number}'s metrics")[self.metric]

    def _beats(self, new: float, old: float) -> bool:
        gain = Decimal(str(new)) - Decimal(str(old))  # As written: in binary, 0.3 - 0.2 is less than 0.1.
        gain = gain if self.direction == "maximize" else -gain
        return gain > 0 and gain >= Decimal(str(float(self.margin)))
