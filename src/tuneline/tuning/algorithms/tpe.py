"""Optuna's tree-structured Parzen estimator, shown the history as a study."""

import warnings
from collections.abc import Iterator
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState, create_trial

from tuneline.params import Choice, Dimension, Int, grid_size
from tuneline.params.dimensions import grid_point
from tuneline.tuning.algorithms.axes import position_of, value_at
from tuneline.tuning.algorithms.history import History, Suggestion, Trial
from tuneline.tuning.spec import Point, SearchSpec

_REDRAWS = 10


class _Parameter:
    """A dimension as Optuna's distribution. One that Optuna cannot express is a position in [0, 1]."""

    def __init__(self, dimension: Dimension) -> None:
        self._dimension = dimension
        self.distribution: BaseDistribution
        self._native = False
        if isinstance(dimension, Choice):  # By index, as Optuna takes no lists and confuses 1 with True.
            self.distribution = CategoricalDistribution(range(len(dimension.values)))
        elif dimension.normal or (dimension.log and dimension.step is not None and not _whole(dimension)):
            self.distribution = FloatDistribution(0, 1)
        else:
            self._native, size = True, grid_size(dimension)
            high = dimension.high if size is None else grid_point(dimension, size - 1)
            self.distribution = (
                IntDistribution(dimension.low, int(high), dimension.log, dimension.step)
                if isinstance(dimension, Int)
                else FloatDistribution(dimension.low, high, dimension.log, dimension.step)
            )

    def to_optuna(self, value: Any) -> Any:
        if isinstance(self._dimension, Choice):
            return self._dimension.index(value)
        position = position_of(self._dimension, value)
        return value_at(self._dimension, position) if self._native else position

    def from_optuna(self, value: Any) -> Any:
        if isinstance(self._dimension, Choice):
            return self._dimension.values[value]
        # By way of the position, a step of 0.1 gives 0.3 and not 0.30000000000000004.
        return value_at(self._dimension, position_of(self._dimension, value) if self._native else value)


class Parzen:
    def __init__(self, spec: SearchSpec) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._parameters = {name: _Parameter(each) for name, each in spec.space.items()}
        self._distributions = {name: each.distribution for name, each in self._parameters.items()}
        self._options = _options(spec)
        self._frozen: dict[tuple[int, float | None], FrozenTrial] = {}

    def suggest(self, history: History) -> Suggestion:
        # Some of the options are experimental in one release of Optuna, and deprecated in another.
        with warnings.catch_warnings(action="ignore"):
            return Suggestion(history.first_new(self._points(history)))

    def _points(self, history: History) -> Iterator[Point]:
        # A study cannot revise a value, as a promoted trial needs, so each suggestion has a new one.
        sampler = optuna.samplers.TPESampler(seed=history.random().getrandbits(32), **self._options)
        study = optuna.create_study(sampler=sampler)
        for trial in history.trials:
            study.add_trial(self._freeze(trial))
        for _ in range(_REDRAWS):
            params = study.ask(self._distributions).params
            yield {name: each.from_optuna(params[name]) for name, each in self._parameters.items()}

    def _freeze(self, trial: Trial) -> FrozenTrial:
        loss = None if trial.running else trial.loss
        if (trial.number, loss) not in self._frozen:
            self._frozen[trial.number, loss] = create_trial(
                state=TrialState.RUNNING if trial.running else TrialState.COMPLETE,
                value=loss,
                params={name: each.to_optuna(trial.point[name]) for name, each in self._parameters.items()},
                distributions=self._distributions,
            )
        return self._frozen[trial.number, loss]


def _whole(dimension: Dimension) -> bool:
    return isinstance(dimension, Int) and dimension.step == 1


def _options(spec: SearchSpec) -> dict[str, Any]:
    settings = spec.settings
    options: dict[str, Any] = {
        name.lower(): settings[name]
        for name in ("n_startup_trials", "n_ei_candidates", "n_EI_candidates", "prior_weight")
        if settings.get(name)
    }
    if "gamma" in settings:
        options["gamma"] = lambda count: max(1, round(float(settings["gamma"]) * count))
    return options | {"multivariate": spec.algorithm == "multivariate-tpe", "constant_liar": True}
