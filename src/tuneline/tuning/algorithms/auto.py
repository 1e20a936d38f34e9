"""The default sampler: one Gaussian process over parameters and steps. docs/search.md gives the reasons."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tuneline.tuning.algorithms.axes import middle, point_at, positions_of
from tuneline.tuning.algorithms.evidence import Evidence
from tuneline.tuning.algorithms.features import Array, Features
from tuneline.tuning.algorithms.gaussian import one_thread
from tuneline.tuning.algorithms.history import History, Suggestion, Trial
from tuneline.tuning.algorithms.ladder import stops
from tuneline.tuning.algorithms.merits import merits
from tuneline.tuning.algorithms.surrogate import Hint, Surrogate
from tuneline.tuning.algorithms.tradeoffs import Gain
from tuneline.tuning.spec import SearchSpec

Hope = Callable[[Array], Array]  # Lower is better.

_OPENING = 8  # Trials before the model is used.
_ELITE = 5  # The best trials, near which candidates are drawn.
_MOST_PENDING = 64
_CROSSES = 64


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
        self._spec, self._space, self._features = spec, spec.space, Features(spec.space)
        self._stops = stops(spec)
        self._winners = np.array([positions_of(spec.space, each.best) for each in spec.warm_start])
        # In standard deviations. With halving, a hope that fails costs a fraction of a training.
        self._optimism = 3.5 if len(self._stops) > 1 else 2.5
        draw, shape = np.random.default_rng(seed), (_OPENING, len(spec.space))
        self._latin_hypercube = (draw.random(shape).argsort(axis=0) + draw.random(shape)) / _OPENING

    def suggest(self, history: History) -> Suggestion:
        if (number := len(history.trials)) < (_OPENING // 2 if self._spec.warm_start else _OPENING):
            spread_out = point_at(self._space, self._latin_hypercube[number])
            return Suggestion(history.first_new([middle(self._space), spread_out]))
        leaders = self._leaders(history.trials)
        evidence = Evidence(history.trials, self._stops, leaders)
        if len(evidence.ranked) < _OPENING // 2 or not (evidence.tells_apart or leaders):
            return Suggestion(history.first_new([]))

        effort = _WIDE if evidence.repeats and not leaders else _TURNS[number % len(_TURNS)]
        elite = leaders[: _ELITE * (1 + 2 * len(self._spec.other_objectives))] or evidence.ranked[:_ELITE]
        draw = np.random.default_rng(history.random().getrandbits(64))
        with one_thread():
            models = self._models(history.trials, evidence, leaders)
            hope = self._gain(models, [*leaders, *evidence.pending], draw) if leaders else self._hope(models)
            candidates = self._candidates(hope, effort, _positions(elite), draw)
        point = history.first_new(point_at(self._space, each) for each in candidates)
        kernels = {_kernel_note(n): model.next_kernel.round(3).tolist() for n, model in models.items()}
        return Suggestion(point, kernels)

    @cached_property
    def _hints(self) -> list[Hint]:
        return [Hint(self._space, earlier) for earlier in self._spec.warm_start]

    def _leaders(self, trials: list[Trial]) -> list[Trial]:
        """The sound trials, the best first, if more counts than their loss."""
        if not self._spec.also:
            return []
        ranked = Evidence(trials, self._stops).ranked
        sound = {trial: trial.loss_at(math.inf) for trial in ranked if math.isfinite(trial.loss)}
        return sorted(sound, key=merits(sound, math.inf, len(self._spec.other_objectives)).__getitem__)

    def _models(self, trials: list[Trial], evidence: Evidence, leaders: list[Trial]) -> dict[int, Surrogate]:
        """The objective's, as number 0, and one for each of the spec's `also` that trials have given."""
        known = {0: evidence}
        for other in range(len(self._spec.also)):
            given = [each for trial in leaders if (each := trial.judged_by(other))]
            if (own := Evidence(given, self._stops, leaders)).ranked:
                known[other + 1] = own
        # Every other point is chosen without the hints, so that a wrong one cannot trap the search.
        models, hints = {}, self._hints if len(trials) % 2 else []
        for number, own in known.items():
            note = _kernel_note(number)
            kernel: Any = next((t.notes[note] for t in reversed(trials) if note in t.notes), None)
            models[number] = Surrogate(self._features, own.rows(), kernel, () if number else hints)
            if evidence.pending:
                models[number].expect(_positions(evidence.pending[-_MOST_PENDING:]))
        return models

    def _hope(self, models: dict[int, Surrogate]) -> Hope:
        def hope(positions: Array) -> Array:
            mean, spread = models[0].predict(positions)
            return mean - self._optimism * spread

        return hope

    def _gain(self, models: dict[int, Surrogate], tried: list[Trial], draw: np.random.Generator) -> Hope:
        last = len(self._spec.other_objectives)
        objectives = [model for number, model in models.items() if number <= last]
        return Gain(objectives, list(models.values())[len(objectives) :], _positions(tried), draw)

    def _candidates(self, hope: Hope, effort: _Effort, elite: Array, draw: np.random.Generator) -> Array:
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
        if len(self._winners):
            more = self._crosses(elite, draw)
            found, hopes = np.vstack([found, more]), np.append(hopes, hope(more))
        return found[hopes.argsort()]

    def _crosses(self, elite: Array, draw: np.random.Generator) -> Array:
        """Good points, each with some values of an earlier winner. On new data, only some still hold."""
        bases, donors = (
            draw.choice(each, _CROSSES) for each in (np.vstack([elite, self._winners]), self._winners)
        )
        return np.where(draw.random(bases.shape) < draw.uniform(0.1, 0.9, (_CROSSES, 1)), donors, bases)


def _positions(trials: list[Trial]) -> Array:
    return np.array([trial.positions for trial in trials])


def _kernel_note(model: int) -> str:
    return f"kernel {model}" if model else "kernel"
