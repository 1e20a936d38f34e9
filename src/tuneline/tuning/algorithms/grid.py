"""What to try next. A point is a dict of typed values under the Experiment's names."""

import json
import random
from collections.abc import Iterator
from typing import Any, Protocol

from tuneline.tuning.algorithms.axes import nth_point
from tuneline.tuning.experiment.manifest import Experiment

Point = dict[str, Any]
Notes = dict[str, Any]


class Suggester(Protocol):
    def ask(self, index: int) -> tuple[Point, Notes] | None:
        """A point for trial `index`, with what `adopt` will need; None if there is none for now."""

    def adopt(self, index: int, point: Point, notes: Notes) -> None:
        """Count a trial that it did not suggest: an initial one, or an earlier driver's."""

    def tell(self, index: int, loss: float | None) -> None:
        """A trial has ended. Lower is better, and None is a failure."""


def open_suggester(experiment: Experiment) -> Suggester:
    if experiment.algorithm == "grid":
        return Untried(experiment)
    if experiment.algorithm == "hyperband":
        from tuneline.tuning.algorithms.hyperband import Hyperband

        return Hyperband(experiment)
    from tuneline.tuning.algorithms.optuna import Sampled

    return Sampled(experiment)


def seed_of(experiment: Experiment) -> int | None:
    seed = experiment.algorithm_settings.get("random_state")
    return None if seed is None else int(seed) % 2**32


class Untried:
    """The points of a discrete space that have not been tried: a grid search, and the others' memory."""

    def __init__(self, experiment: Experiment) -> None:
        self._space, self._seen = experiment.space, set[str]()
        self._numbers = self._order(experiment)

    def __contains__(self, point: Point) -> bool:
        return json.dumps(point, sort_keys=True) not in self._seen

    @property
    def tried(self) -> int:
        return len(self._seen)

    def ask(self, index: int) -> tuple[Point, Notes] | None:
        for number in self._numbers:
            if (point := nth_point(self._space, number)) in self:
                self.adopt(index, point, {})
                return point, {}
        return None

    def adopt(self, index: int, point: Point, notes: Notes) -> None:
        self._seen.add(json.dumps(point, sort_keys=True))

    def tell(self, index: int, loss: float | None) -> None:
        pass

    @staticmethod
    def _order(experiment: Experiment) -> Iterator[int]:
        """In order if the budget covers the space. Else shuffled, so as not to spend it in one corner."""
        size = experiment.space_size or 0
        if experiment.algorithm == "grid" and (experiment.max_trials or size) >= size:
            yield from range(size)
            return
        shuffle, moved = random.Random(seed_of(experiment) or 0), dict[int, int]()
        for place in range(size):  # Fisher-Yates, holding only the entries that have moved.
            pick = shuffle.randrange(place, size)
            yield moved.get(pick, pick)
            moved[pick] = moved.get(place, place)
