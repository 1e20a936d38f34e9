"""The default sampler: one Gaussian process over parameters and steps. docs/search.md gives the reasons."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tuneline.tuning.algorithms.axes import middle, point_at
from tuneline.tuning.algorithms.evidence import Evidence
from tuneline.tuning.algorithms.features import Array, Features
from tuneline.tuning.algorithms.gaussian import GaussianProcess, one_thread, prior
from tuneline.tuning.algorithms.history import History, Suggestion
from tuneline.tuning.algorithms.ladder import rungs
from tuneline.tuning.spec import SearchSpec

_OPENING = 8  # Trials before the model is used.
_ELITE = 5  # The best trials, near which candidates are drawn.
_OPTIMISM = 2.5  # In standard deviations.
_MOST_PENDING = 64


class _Effort(NamedTuple):
    """How hard the model is searched for one proposal."""

    anywhere: int
    nearby: int = 0
    closest: float = 0.15
    refinements: int = 0


# A model that is always searched to the full leads into its own errors, so these take turns.
_THOROUGH, _LOOSE, _WIDE = _TURNS = (
    _Effort(64, 128, closest=0.02, refinements=2),
    _Effort(32, 32),
    _Effort(16),
)


class Auto:
    def __init__(self, spec: SearchSpec, seed: int) -> None:
        self._space, self._features = spec.space, Features(spec.space)
        self._stops = [*rungs(spec), spec.trial_steps] if spec.trial_steps else []
        self._owners = np.append(self._features.owners, len(spec.space))
        draw, shape = np.random.default_rng(seed), (_OPENING, len(spec.space))
        self._latin_hypercube = (draw.random(shape).argsort(axis=0) + draw.random(shape)) / _OPENING

    def suggest(self, history: History) -> Suggestion:
        if (number := len(history.trials)) < _OPENING:
            spread_out = point_at(self._space, self._latin_hypercube[number])
            return Suggestion(history.first_new([middle(self._space), spread_out]))
        evidence = Evidence(history.trials, self._stops)
        if len(evidence.ranked) < _OPENING // 2 or not evidence.tells_apart:
            return Suggestion(history.first_new([]))

        effort = _WIDE if evidence.repeats else _TURNS[number % len(_TURNS)]
        elite = np.array([trial.positions for trial in evidence.ranked[:_ELITE]])
        draw = np.random.default_rng(history.random().getrandbits(64))
        with one_thread():
            hope, kernel = self._fit(history, evidence)
            candidates = self._candidates(hope, effort, elite, draw)
        point = history.first_new(point_at(self._space, each) for each in candidates)
        return Suggestion(point, {"kernel": kernel.round(3).tolist()})

    def _fit(self, history: History, evidence: Evidence) -> tuple[Callable[[Array], Array], Array]:
        """The loss to hope for at any positions, at the highest stop reached; and the next fit's kernel.

        Each proposal takes the kernel's fit a step further and stores it, so none is slow, even after a replay.
        """
        positions, heights, values = evidence.rows()
        inputs = np.column_stack([self._features(positions), heights])
        stored = next((t.notes["kernel"] for t in reversed(history.trials) if "kernel" in t.notes), None)
        likelier = prior(len(self._space) + 1)[0] if stored is None else np.array(stored)
        for _ in range(4 if stored is None else 1):
            model = GaussianProcess(inputs, values, self._owners, kernel := likelier)
            likelier = model.likelier_kernel()

        def at_the_top(positions: Array) -> Array:
            return np.column_stack([self._features(positions), np.full(len(positions), heights.max())])

        if evidence.pending:
            # Believing the model about running trials leaves it no doubt there, so the next goes elsewhere.
            pending = at_the_top(np.array([trial.positions for trial in evidence.pending[-_MOST_PENDING:]]))
            values = np.append(values, np.maximum(model.predict(pending)[0], values.min()))
            model = GaussianProcess(np.vstack([inputs, pending]), values, self._owners, kernel)

        def hope(positions: Array) -> Array:
            mean, spread = model.predict(at_the_top(positions))
            return mean - _OPTIMISM * spread

        return hope, likelier

    def _candidates(
        self, hope: Callable[[Array], Array], effort: _Effort, elite: Array, draw: np.random.Generator
    ) -> Array:
        """Positions, with the lowest `hope` first."""

        def near(centres: Array, count: int) -> Array:
            start = centres[draw.integers(len(centres), size=count)]
            reach = np.geomspace(effort.closest, 0.25, count)[:, None]
            moved = np.clip(start + draw.normal(0, reach, start.shape), 0, 1)
            redrawn = np.where(draw.random(start.shape) < reach, draw.random(start.shape), start)
            return np.where(self._features.choices, redrawn, moved)

        found = np.vstack([draw.random((effort.anywhere, len(self._space))), near(elite, effort.nearby)])
        hopes = hope(found)
        for _ in range(effort.refinements):
            more = near(found[hopes.argsort()[:_ELITE]], 64)
            found, hopes = np.vstack([found, more]), np.append(hopes, hope(more))
        return found[hopes.argsort()]
