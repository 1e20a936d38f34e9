"""Where a learning curve is heading. By its loss at a rung alone, a slow starter would always lose."""

import math
from bisect import bisect_right
from statistics import median

from tuneline.tuning.algorithms.history import Trial

_AHEAD = 2


class Outlook:
    """A trial's loss at a rung, if it gained twice more what it did in the last third of its steps."""

    def __init__(self, trials: list[Trial], stops: list[int]) -> None:
        self._rungs = stops[:-1]
        passed = ((trial, stops[: bisect_right(stops, trial.progress.step)]) for trial in trials)
        losses = ((trial.loss_at(own[0]), trial.loss_at(own[-1])) for trial, own in passed if own)
        sound = [pair for pair in losses if math.isfinite(pair[0])]
        # A fall from a huge first loss says nothing, so no gain counts for more than from typical to best.
        self._most = median(first for first, _ in sound) - min(last for _, last in sound) if sound else 0

    def __call__(self, trial: Trial, stop: float) -> float:
        """At the end of a training, it is the loss itself."""
        loss = trial.loss_at(stop)
        if stop not in self._rungs or math.isinf(loss):
            return loss
        return loss - _AHEAD * max(min(trial.loss_at(stop * 2 // 3) - loss, self._most), 0)
