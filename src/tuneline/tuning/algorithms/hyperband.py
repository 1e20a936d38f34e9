"""Hyperband with Katib's settings: `r_l` is the largest budget, and `resource_name` receives it."""

import math
import random
from collections import defaultdict

from tuneline.params import Choice, Float
from tuneline.tuning.algorithms.axes import value_at
from tuneline.tuning.algorithms.grid import Notes, Point, seed_of
from tuneline.tuning.experiment.manifest import Experiment

_REDRAWS = 100


class Hyperband:
    """Brackets run from the widest to the narrowest. A later one fills the slots that are left."""

    def __init__(self, experiment: Experiment) -> None:
        settings = experiment.algorithm_settings
        self._space, self._seed = experiment.space, seed_of(experiment)
        self._resource, self._largest = settings["resource_name"], float(settings["r_l"])
        self._eta = float(settings.get("eta", 0)) if float(settings.get("eta", 0)) > 1 else 3.0
        self._widest = max(0, math.floor(math.log(self._largest, self._eta) + 1e-9))
        self._rungs: dict[tuple[int, int], list[int]] = defaultdict(list)
        self._points: dict[int, Point] = {}
        self._losses: dict[int, float | None] = {}

    def ask(self, index: int) -> tuple[Point, Notes] | None:
        for bracket in range(self._widest, -1, -1):
            for rung in range(bracket + 1):
                if point := self._next_point(index, bracket, rung):
                    notes = {"bracket": bracket, "rung": rung}
                    self.adopt(index, point, notes)
                    return point, notes
        return None

    def adopt(self, index: int, point: Point, notes: Notes) -> None:
        self._points[index] = point
        if notes:
            self._rungs[notes["bracket"], notes["rung"]].append(index)

    def tell(self, index: int, loss: float | None) -> None:
        self._losses[index] = loss

    def _next_point(self, index: int, bracket: int, rung: int) -> Point | None:
        taken = len(self._rungs[bracket, rung])
        width = math.ceil((self._widest + 1) * self._eta**bracket / (bracket + 1))
        if taken >= math.ceil(width / self._eta**rung):
            return None
        budget = max(1, int(self._largest / self._eta ** (bracket - rung) + 1e-9))
        resource = {
            self._resource: float(budget) if isinstance(self._space[self._resource], Float) else budget
        }
        if rung == 0:
            return self._draw(index, resource)
        below = self._rungs[bracket, rung - 1]
        if any(trial not in self._losses for trial in below) or self._next_point(index, bracket, rung - 1):
            return None
        ranked = sorted((loss, trial) for trial in below if (loss := self._losses[trial]) is not None)
        return self._points[ranked[taken][1]] | resource if taken < len(ranked) else None

    def _draw(self, index: int, resource: Point) -> Point | None:
        draw = random.Random(None if self._seed is None else f"{self._seed}/{index}")
        for _ in range(_REDRAWS):
            point = {
                name: value_at(each, draw.random() * (len(each.values) if isinstance(each, Choice) else 1))
                for name, each in self._space.items()
            } | resource
            if point not in self._points.values():
                return point
        return None
