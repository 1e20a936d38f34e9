"""What the trials so far say, as values that one smooth model can fit."""

import math
from bisect import bisect_right
from statistics import NormalDist, median

import numpy as np

from tuneline.tuning.algorithms.base import Fate
from tuneline.tuning.algorithms.features import Array
from tuneline.tuning.algorithms.history import Trial

_MOST_TRIALS = 128  # A model's cost is cubic.
_RECENT = 4


class Evidence:
    """`stops` are the rungs and the end of a training; without halving there are none."""

    def __init__(self, trials: list[Trial], stops: list[int]) -> None:
        self._stops, first = stops, stops[0] if stops else math.inf
        self._known = [trial for trial in trials if not trial.running or trial.progress.step >= first]
        self.pending = [trial for trial in trials if trial.running and trial.progress.step < first]
        self.ranked = sorted(self._known, key=self._loss)

    @property
    def tells_apart(self) -> bool:
        return bool(self.ranked) and self._loss(self.ranked[0]) < self._loss(self.ranked[-1])

    @property
    def repeats(self) -> bool:
        """Whether a recent trial only gave what an earlier one had, as where the objective is flat."""
        losses = [t.loss_at(self._stops[0]) if self._stops else t.loss for t in self._known]
        return any(math.isfinite(loss) and losses.count(loss) > 1 for loss in losses[-_RECENT:])

    def rows(self) -> tuple[Array, Array, Array]:
        """Positions, heights and losses: each trial as far as it has come, and also at the first rung.

        The height is the log of the step, from 0 at the first rung to a half at the end.
        """
        trials = _thinned(self.ranked)
        higher = [trial for trial in trials if self._level(trial)]
        rows = [
            (t.positions, 0.0, t.loss_at(self._stops[0]) if t in higher else self._loss(t)) for t in trials
        ]
        for level, stop in enumerate(self._stops[1:], 1):
            first, end = self._stops[0], self._stops[-1]
            passed = [t for t in higher if self._level(t) >= level and math.isfinite(self._loss(t))]
            # What every trial gains by training on would drown the differences between trials.
            gain = median([t.loss_at(first) - t.loss_at(stop) for t in passed] or [0])
            height = math.log(stop / first, end / first) / 2
            rows += [(t.positions, height, self._loss(t) + gain) for t in higher if self._level(t) == level]
        positions, heights, losses = map(np.array, zip(*rows, strict=True))
        return positions, heights, losses

    def _level(self, trial: Trial) -> int:
        """The index of the last stop that it has passed."""
        passed = bisect_right(self._stops, math.inf if trial.fate is Fate.FINISHED else trial.progress.step)
        return max(passed - 1, 0) if trial.progress.reading.curve else 0

    def _loss(self, trial: Trial) -> float:
        """At its last stop, so that it makes no difference where a trial was pre-empted."""
        if not self._stops or trial.fate is Fate.FINISHED:
            return trial.loss
        return trial.loss_at(self._stops[self._level(trial)])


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
