"""What the trials so far say, as values that one smooth model can fit."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from statistics import NormalDist, median
from typing import NamedTuple

import numpy as np

from tuneline.tuning.algorithms.base import Fate
from tuneline.tuning.algorithms.features import Array
from tuneline.tuning.algorithms.history import Trial
from tuneline.tuning.algorithms.outlook import Outlook

_MOST_TRIALS = 128  # A model's cost is cubic.
_RECENT = 4


class Rows(NamedTuple):
    """The height is the log of the step, from 0 at the first rung to a half at the end."""

    positions: Array
    heights: Array
    losses: Array
    gain: float = 0  # What has been added to the losses at the greatest height.


class Evidence:
    """`stops` are the rungs and the end of a training; without halving there are none.

    Of too many trials the best are kept, which are those that lead `first_of_all` if more than loss counts.
    """

    def __init__(self, trials: list[Trial], stops: list[int], first_of_all: Sequence[Trial] = ()) -> None:
        self._stops, first = stops, stops[0] if stops else math.inf
        self._known = [trial for trial in trials if not trial.running or trial.progress.step >= first]
        self.pending = [trial for trial in trials if trial.running and trial.progress.step < first]
        self._outlook = Outlook(self._known, stops)
        self.ranked = sorted(self._known, key=self._loss)
        self._places = {trial.number: place for place, trial in enumerate(first_of_all)}

    @property
    def tells_apart(self) -> bool:
        return bool(self.ranked) and self._loss(self.ranked[0]) < self._loss(self.ranked[-1])

    @property
    def repeats(self) -> bool:
        """Whether a recent trial only gave what an earlier one had, as where the objective is flat."""
        losses = [t.loss_at(self._stops[0]) if self._stops else t.loss for t in self._known]
        return any(math.isfinite(loss) and losses.count(loss) > 1 for loss in losses[-_RECENT:])

    def rows(self) -> Rows:
        """Each trial as far as it has come, and also at the first rung."""
        trials = _thinned(sorted(self.ranked, key=lambda t: self._places.get(t.number, math.inf)))
        last_gain = 0.0
        higher = [trial for trial in trials if self._level(trial)]
        rows = [
            (t.positions, 0.0, self._outlook(t, self._stops[0]) if t in higher else self._loss(t))
            for t in trials
        ]
        for level, stop in enumerate(self._stops[1:], 1):
            first, end = self._stops[0], self._stops[-1]
            passed = [t for t in higher if self._level(t) >= level and math.isfinite(self._loss(t))]
            # What every trial gains by training on would drown the differences between trials.
            gain = median([self._outlook(t, first) - self._outlook(t, stop) for t in passed] or [0])
            last_gain = gain if passed else last_gain
            height = math.log(stop / first, end / first) / 2
            rows += [(t.positions, height, self._loss(t) + gain) for t in higher if self._level(t) == level]
        positions, heights, losses = map(np.array, zip(*rows, strict=True))
        return Rows(positions, heights, losses, last_gain)

    def _level(self, trial: Trial) -> int:
        """The index of the last stop that it has passed."""
        passed = bisect_right(self._stops, math.inf if trial.fate is Fate.FINISHED else trial.progress.step)
        return max(passed - 1, 0) if trial.progress.reading.curve else 0

    def _loss(self, trial: Trial) -> float:
        """At its last stop, so that it makes no difference where a trial was pre-empted."""
        if not self._stops or trial.fate is Fate.FINISHED:
            return trial.loss
        return self._outlook(trial, self._stops[self._level(trial)])


def _thinned(ranked: list[Trial]) -> list[Trial]:
    """The best, and an even sample of the rest."""
    if len(ranked) <= _MOST_TRIALS:
        return ranked
    half = _MOST_TRIALS // 2
    return ranked[:half] + [ranked[place] for place in np.linspace(half, len(ranked) - 1, half, dtype=int)]


def standardised(losses: Array) -> Array:
    """The worse half count only by their rank, as in Vizier (arXiv 2408.11527).

    So a trial that blew up or failed is bad, without flattening the differences between the good ones.
    """
    _, places, ties = np.unique(losses, return_inverse=True, return_counts=True)
    scores = np.array(list(map(NormalDist().inv_cdf, (ties.cumsum() - ties / 2) / len(losses))))[places]
    finite = np.count_nonzero(np.isfinite(losses))
    pivot = losses.argsort()[finite // 2]
    if (good := losses < losses[pivot]).any():
        gains = losses[pivot] / 2 - losses[good] / 2  # Halved and scaled, so that nothing overflows.
        gains /= gains.max() or 1
        scores[good] = scores[pivot] - gains / (np.sqrt(np.mean(gains**2)) or 1)
    standard: Array = (scores - scores.mean()) / (scores.std() or 1)
    return standard
