"""All that an algorithm knows: each trial's latest state, which a replay in any order restores."""

import json
import math
import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice, pairwise
from operator import itemgetter
from statistics import fmean
from typing import Any, NamedTuple, Protocol

from tuneline.tuning.algorithms.axes import Numbered, point_at, positions_of
from tuneline.tuning.algorithms.base import Curve, Fate, Proposal, Reading
from tuneline.tuning.spec import Point, SearchSpec

_REDRAWS = 100
_SCORES: dict[str, Callable[[list[float]], float]] = {"best": min, "last": itemgetter(-1), "mean": fmean}


@dataclass(frozen=True)
class Progress:
    """A reading, with what is worked out from it once."""

    reading: Reading = field(default_factory=Reading)
    _curves: dict[float, Curve] = field(default_factory=dict)
    _losses: dict[float, float] = field(default_factory=dict)

    @cached_property
    def step(self) -> float:
        return self.reading.curve[-1][0] if self.reading.curve else 0

    @cached_property
    def also(self) -> list["Progress"]:
        return [Progress(each) for each in self.reading.also]

    @cached_property
    def stride(self) -> float:
        """The most steps that it has run between two reports; 0 if it has made none."""
        steps = [0, *(step for step, _ in self.reading.curve)]
        return max((max(after - before, 1) for before, after in pairwise(steps)), default=0)

    def curve_to(self, step: float) -> Curve:
        """Up to its first report from `step` on."""
        if step not in self._curves:
            curve = self.reading.curve
            last = next((place for place, (at, _) in enumerate(curve) if at >= step), len(curve))
            self._curves[step] = tuple((at, loss) for at, loss in curve[: last + 1])
        return self._curves[step]

    def loss_at(self, step: float) -> float:
        """Its score over `curve_to`. Infinite at every step, if it has diverged since."""
        if step not in self._losses:
            curve = self.reading.curve or [(0, self.reading.loss)]
            losses = [loss for _, loss in self.curve_to(step) or curve if loss is not None]
            self._losses[step] = (
                _SCORES[self.reading.score](losses) if losses and curve[-1][1] is not None else math.inf
            )
        return self._losses[step]


@dataclass(eq=False)
class Trial:
    number: int
    point: Point
    positions: list[float]  # Of each parameter, from 0 to 1.
    notes: Mapping[str, Any]
    until: float | None = None
    fate: Fate | None = None  # None while it runs.
    progress: Progress = field(default_factory=Progress)

    @property
    def running(self) -> bool:
        return self.fate is None

    @property
    def loss(self) -> float:
        """Infinite if it failed, so that a sampler learns to keep away."""
        loss = self.progress.reading.loss
        return math.inf if loss is None or self.fate is Fate.FAILED else loss

    def loss_at(self, step: float) -> float:
        return math.inf if self.fate is Fate.FAILED else self.progress.loss_at(step)

    def judged_by(self, other: int) -> "Trial | None":
        """Itself, as if one of its other readings were its only one; None if it has given no such value."""
        own = self.progress.also[other : other + 1]
        return replace(self, progress=own[0]) if own and own[0].reading.loss is not None else None


class History:
    def __init__(self, spec: SearchSpec, seed: int) -> None:
        self.trials: list[Trial] = []
        self.seed, self._space, self.size = seed, spec.space, spec.size
        self._tried = set[str]()
        self._shuffled = self._shuffle()

    def adopt(self, proposal: Proposal) -> None:
        if proposal.trial == len(self.trials):
            positions = positions_of(self._space, proposal.point)
            self.trials.append(Trial(proposal.trial, proposal.point, positions, proposal.notes))
            self._tried.add(_identity(proposal.point))
        trial = self.trials[proposal.trial]
        trial.until, trial.fate = proposal.until, None

    def random(self) -> random.Random:
        """The next trial's randomness. It depends on no earlier draw, so a replay need not make them."""
        return random.Random(f"{self.seed}/{len(self.trials)}")

    def random_points(self) -> Iterator[Point]:
        draw = self.random()
        while True:
            yield point_at(self._space, (draw.random() for _ in self._space))

    @property
    def covered(self) -> bool:
        """Whether every point of a discrete space has been tried. A user's sampler may repeat some."""
        return len(self._tried) == self.size

    def is_new(self, point: Point) -> bool:
        return _identity(point) not in self._tried

    def first_new(self, points: Iterable[Point]) -> Point | None:
        """The first that is untried; else any that is. None only when the whole space has been tried."""
        offers = chain(points, islice(self.random_points(), _REDRAWS))
        return next(filter(self.is_new, offers), None) or self.shuffled()

    def _shuffle(self) -> Iterator[Point]:
        """The untried points of a discrete space. Each is offered until it has been adopted."""
        draw, size, moved = random.Random(self.seed), self.size or 0, dict[int, int]()
        points = Numbered(self._space if size else {})
        for place in range(size):  # Fisher-Yates, holding only the entries that have moved.
            pick = draw.randrange(place, size)
            point = points[moved.get(pick, pick)]
            moved[pick] = moved.get(place, place)
            while self.is_new(point):
                yield point

    def shuffled(self) -> Point | None:
        """An untried point of a discrete space, each as likely as any other."""
        return next(self._shuffled, None)


class Suggestion(NamedTuple):
    point: Point | None  # None if there is none for now.
    notes: Mapping[str, Any] = {}


class Sampler(Protocol):
    """Chooses new points. How far each is trained is a scheduler's business."""

    def suggest(self, history: History) -> Suggestion:
        """The same history gives the same suggestion: anything else that a sampler keeps is a cache."""


def _identity(point: Point) -> str:
    return json.dumps(point, sort_keys=True)
