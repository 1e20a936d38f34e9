"""A scrambled Sobol sequence, which covers the space more evenly than random points do."""

import warnings

from scipy.stats import qmc

from tuneline.tuning.algorithms.axes import point_at
from tuneline.tuning.algorithms.history import History, Suggestion
from tuneline.tuning.spec import SearchSpec


class Sobol:
    def __init__(self, spec: SearchSpec, seed: int) -> None:
        self._space, self._initial = spec.space, len(spec.initial)
        self._sequence = qmc.Sobol(len(spec.space), seed=seed)

    def suggest(self, history: History) -> Suggestion:
        place = max(len(history.trials) - self._initial, 0)
        with warnings.catch_warnings(action="ignore"):  # It would rather give a power of two.
            positions = self._sequence.reset().random(place + 1)[-1]
        return Suggestion(history.first_new([point_at(self._space, positions)]))
