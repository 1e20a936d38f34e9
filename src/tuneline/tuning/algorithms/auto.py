"""The default sampler: one Gaussian process over parameters and steps. docs/search.md gives the reasons."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tuneline.tuning.algorithms.axes import middle, point_at
from tuneline.tuning.algorithms.evidence import Evidence, standardised
from tuneline.tuning.algorithms.features import Array, Features
from tuneline.tuning.algorithms.gaussian import GaussianProcess, one_thread, prior
from tuneline.tuning.algorithms.history import History, Suggestion
from tuneline.tuning.algorithms.ladder import rungs
from tuneline.tuning.spec import SearchSpec

_OPENING = 8  # Trials before the model is used.
_ELITE = 5  # The best trials, near which candidates are drawn.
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
        # In standard deviations. With halving, a hope that fails costs a fraction of a training.
        self._optimism = 3.5 if len(self._stops) > 1 else 2.5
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

        Each proposal fits the kernel one step further and stores it, so none is slow, even after a replay.
        """
        positions, heights, losses = evidence.rows()
        inputs, values = self._inputs(positions, heights), standardised(losses)
        stored = next((t.notes["kernel"] for t in reversed(history.trials) if "kernel" in t.notes), None)
        likelier = prior(len(self._space) + 1)[0] if stored is None else np.array(stored)
        for _ in range(4 if stored is None else 1):
            model = fitted = GaussianProcess(inputs, values, self._owners, kernel := likelier)
            likelier = fitted.likelier_kernel()

        if running := [trial.positions for trial in evidence.pending[-_MOST_PENDING:]]:
            # Believing the model about running trials leaves it no doubt there, so the next goes elsewhere.
            pending = self._inputs(np.array(running), heights.max())
            values = np.append(values, np.maximum(fitted.predict(pending)[0], values.min()))
            model = GaussianProcess(np.vstack([inputs, pending]), values, self._owners, kernel)

        def hope(positions: Array) -> Array:
            mean, spread = model.predict(self._inputs(positions, heights.max()))
            if np.isinf(losses).any():  # Next to a failure, there is no benefit of the doubt.
                spread *= np.isfinite(losses)[fitted.nearest(self._inputs(positions, 0))]
            return mean - self._optimism * spread

        return hope, likelier

    def _inputs(self, positions: Array, heights: Array | float) -> Array:
        return np.column_stack([self._features(positions), np.broadcast_to(heights, len(positions))])

    def _candidates(
        self, hope: Callable[[Array], Array], effort: _Effort, elite: Array, draw: np.random.Generator
    ) -> Array:
        """Positions, with the lowest `hope` first."""

        def near(centres: Array, count: int) -> Array:
            start = centres[draw.integers(len(centres), size=count)]
            reach = np.geomspace(effort.closest, 0.25, count)[:, None]
            moved = np.where(self._features.choices, start, start + draw.normal(0, reach, start.shape))
            # Drawing a parameter afresh changes a choice, and gets out of a local optimum.
            afresh = draw.uniform(-0.1, 1.1, start.shape)
            return np.clip(np.where(draw.random(start.shape) < reach, afresh, moved), 0, 1)

        found = np.vstack([draw.random((effort.anywhere, len(self._space))), near(elite, effort.nearby)])
        hopes = hope(found)
        for _ in range(effort.refinements):
            more = near(found[hopes.argsort()[:_ELITE]], 64)
            found, hopes = np.vstack([found, more]), np.append(hopes, hope(more))
        return found[hopes.argsort()]
