"""What a run's tasks are judged by."""

import math
from typing import Literal

from tuneline.records.base import Model


class Objective(Model):
    name: str
    direction: Literal["minimize", "maximize"]

    @property
    def best(self) -> Literal["min", "max"]:
        return "min" if self.direction == "minimize" else "max"

    def loss(self, value: float) -> float:
        """The value on a scale where lower is better."""
        return value if self.direction == "minimize" else -value


class Constraint(Model):
    """A bound on a metric, which a trial must keep to win."""

    name: str
    relation: Literal["<", "<=", ">", ">="]
    bound: float

    def __str__(self) -> str:
        return f"{self.name} {self.relation} {self.bound:.15g}"

    def loss(self, value: float) -> float:
        """How far the value is beyond the bound, as a share of it. Up to 0, the constraint holds."""
        gap = (value - self.bound) * (1 if "<" in self.relation else -1) / (abs(self.bound) or 1)
        return gap if gap or "=" in self.relation else math.ulp(1)
