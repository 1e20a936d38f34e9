"""Optuna's tree-structured Parzen estimator, shown the history as a study."""

import warnings
from collections.abc import Iterator
from typing import Any

import optuna
from optuna.distributions import FloatDistribution
from optuna.trial import FrozenTrial

from tuneline.params import Choice, Dimension
from tuneline.params.conditions import conditional
from tuneline.tuning.algorithms.axes import position_of, value_at
from tuneline.tuning.algorithms.history import History, Suggestion, Trial
from tuneline.tuning.algorithms.optuna_study import (
    CONSTRAINTS,
    HEEDS_CONSTRAINTS,
    RUNNING,
    Parameter,
    Translation,
    Verdict,
    keeps_steps,
)
from tuneline.tuning.spec import Point, SearchSpec

_REDRAWS = 10


class _Position(Parameter):
    """A range that Optuna would draw from otherwise than it says, as a position in [0, 1]."""

    def __init__(self, dimension: Dimension) -> None:
        self.dimension, self.distribution = dimension, FloatDistribution(0, 1)

    def to_optuna(self, value: Any) -> Any:
        return position_of(self.dimension, value)

    def from_optuna(self, value: Any) -> Any:
        return value_at(self.dimension, value)


class Parzen:
    def __init__(self, spec: SearchSpec) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._translation, self._options = Translation(spec, _parameter), _options(spec)
        self._frozen: dict[tuple[int, Verdict], FrozenTrial] = {}

    def suggest(self, history: History) -> Suggestion:
        # Some of the options are experimental in one release of Optuna, and deprecated in another.
        with warnings.catch_warnings(action="ignore"):
            return Suggestion(history.first_new(self._points(history)))

    def _points(self, history: History) -> Iterator[Point]:
        # A study cannot revise a value, as a promoted trial needs, so each suggestion has a new one.
        sampler = optuna.samplers.TPESampler(seed=history.random().getrandbits(32), **self._options)
        study = optuna.create_study(sampler=sampler, directions=self._translation.directions)
        study.add_trials(map(self._freeze, history.trials))
        for _ in range(_REDRAWS):
            yield self._translation.ask(study)

    def _freeze(self, trial: Trial) -> FrozenTrial:
        verdict = RUNNING if trial.running else self._translation.verdict(trial)
        if (trial.number, verdict) not in self._frozen:
            self._frozen[trial.number, verdict] = self._translation.freeze(trial.point, verdict)
        return self._frozen[trial.number, verdict]


def _parameter(dimension: Dimension) -> Parameter:
    native = isinstance(dimension, Choice) or (keeps_steps(dimension) and not dimension.normal)
    return Parameter(dimension) if native else _Position(dimension)


def _options(spec: SearchSpec) -> dict[str, Any]:
    settings = spec.settings
    options: dict[str, Any] = {
        name.lower(): settings[name]
        for name in ("n_startup_trials", "n_ei_candidates", "n_EI_candidates", "prior_weight")
        if settings.get(name)
    }
    if "gamma" in settings:
        options["gamma"] = lambda count: max(1, round(float(settings["gamma"]) * count))
    if spec.constraints and not HEEDS_CONSTRAINTS:
        options["constraints_func"] = lambda trial: trial.system_attrs[CONSTRAINTS]
    if spec.algorithm == "multivariate-tpe" and conditional(spec.space):
        options["group"] = True  # Else only the parameters that every trial has are modelled together.
    return options | {"multivariate": spec.algorithm == "multivariate-tpe", "constant_liar": True}
