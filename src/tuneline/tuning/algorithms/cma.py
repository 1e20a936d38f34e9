"""CMA-ES over the ranges, from the library that Optuna's sampler wraps. Choices are drawn at random."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from cmaes import CMA

from tuneline.params import Choice
from tuneline.tuning.algorithms.axes import point_at
from tuneline.tuning.algorithms.history import History, Suggestion, Trial
from tuneline.tuning.spec import Point, SearchSpec

_REDRAWS = 10


class Evolution:
    def __init__(self, spec: SearchSpec) -> None:
        self._space, self._sigma = spec.space, float(spec.settings.get("sigma", 1 / 6))
        self._ranges = [i for i, each in enumerate(spec.space.values()) if not isinstance(each, Choice)]
        self._width = max(len(self._ranges), 2)  # The library needs two; a spare one does no harm.

    def suggest(self, history: History) -> Suggestion:
        strategy = self._evolve(history)
        return Suggestion(
            history.first_new(self._offspring(strategy, history)), {"generation": strategy.generation}
        )

    def _evolve(self, history: History) -> CMA:
        """Its state is large, and quick to work out again from each trial's generation."""
        generations: dict[int | None, list[Trial]] = defaultdict(list)
        for trial in history.trials:
            if not trial.running or trial.progress.reading.loss is not None:
                generations[trial.notes.get("generation")].append(trial)
        strategy = CMA(np.full(self._width, 0.5), self._sigma, np.tile([0.0, 1.0], (self._width, 1)))
        while len(members := generations[strategy.generation]) >= strategy.population_size:
            fittest = sorted(members, key=lambda trial: trial.loss)[: strategy.population_size]
            strategy.tell([(self._genes(trial), rank) for rank, trial in enumerate(fittest)])
        return strategy

    def _genes(self, trial: Trial) -> np.ndarray:
        genes = np.full(self._width, 0.5)
        genes[: len(self._ranges)] = [trial.positions[index] for index in self._ranges]
        return genes

    def _offspring(self, strategy: CMA, history: History) -> Iterator[Point]:
        draw = history.random()
        strategy.reseed_rng(draw.getrandbits(32))
        for _ in range(_REDRAWS):
            positions = np.array([draw.random() for _ in self._space])
            positions[self._ranges] = strategy.ask()[: len(self._ranges)]
            yield point_at(self._space, positions)
