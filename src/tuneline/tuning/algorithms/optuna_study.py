"""A space and its trials in Optuna's terms: for `tpe`, for a user's sampler, and for `to_optuna`."""

import json
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState, create_trial

from tuneline.params import Choice, Dimension, Float, Int, grid_size
from tuneline.params.conditions import is_active, parents_first
from tuneline.params.dimensions import grid_point
from tuneline.tuning.algorithms.axes import position_of, value_at
from tuneline.tuning.algorithms.history import Trial
from tuneline.tuning.spec import Point, SearchSpec

CONSTRAINTS = "constraints"  # The system attribute that every release of Optuna reads them from.
HEEDS_CONSTRAINTS = hasattr(FrozenTrial, "constraints")  # Before 5.0, only with a `constraints_func`.


class Parameter:
    """A dimension as Optuna's distribution, over its real values as far as Optuna can hold them."""

    def __init__(self, dimension: Dimension) -> None:
        self.dimension = dimension
        self.distribution: BaseDistribution
        if isinstance(dimension, Choice):
            self._labels = _labels(dimension)
            self.distribution = CategoricalDistribution(self._labels)
            return
        size = grid_size(dimension)
        high = dimension.high if size is None else grid_point(dimension, size - 1)
        step = dimension.step if keeps_steps(dimension) else None
        self.distribution = (
            IntDistribution(dimension.low, int(high), dimension.log, int(step or 1))
            if isinstance(dimension, Int)
            else FloatDistribution(dimension.low, high, dimension.log, step)
        )

    def to_optuna(self, value: Any) -> Any:
        """A first point may lie outside the space. It then counts as the nearest within."""
        if isinstance(self.dimension, Choice):
            return self._labels[self.dimension.index(value)]
        return _nearest(self.dimension, value)

    def from_optuna(self, value: Any) -> Any:
        if isinstance(self.dimension, Choice):
            return self.dimension.values[self._labels.index(value)]
        return _nearest(self.dimension, value)

    def holds(self, value: Any) -> bool:
        """Whether a value in Optuna's terms is one of the distribution's."""
        return self.distribution._contains(self.distribution.to_internal_repr(value))


class Verdict(NamedTuple):
    """How a trial stands in a study. A constraint holds up to 0."""

    state: TrialState
    values: tuple[float, ...] = ()
    constraints: tuple[float, ...] = ()


RUNNING = Verdict(TrialState.RUNNING)


class Translation:
    def __init__(self, spec: SearchSpec, parameter: Callable[[Dimension], Parameter] = Parameter) -> None:
        self._spec, self.objectives = spec, [spec.objective, *spec.other_objectives]
        self.directions = [each.direction for each in self.objectives]
        self.parameters = {name: parameter(spec.space[name]) for name in parents_first(spec.space)}

    def ask(self, study: optuna.Study) -> Point:
        """The sampler's next point. It is not asked about a parameter that is inactive."""
        trial, point = study.ask(), Point()
        for name, each in self.parameters.items():
            if is_active(each.dimension, point):
                if not each.holds(value := trial._suggest(name, each.distribution)):
                    raise ValueError(f"It suggested {name}={value!r}, which is not in {each.dimension}")
                point[name] = each.from_optuna(value)
        return {name: point[name] for name in self._spec.space if name in point}

    def verdict(self, trial: Trial) -> Verdict:
        """Of one that is not running, as far as it has come. A value that it lacks is the worst there is."""
        if math.isinf(trial.loss):
            losses = [math.inf] * (1 + len(self._spec.also))
        else:
            also, others = [each.loss for each in trial.progress.reading.also], len(self.objectives) - 1
            losses = [trial.loss, *(math.inf if loss is None else loss for loss in also[:others])]
            losses += [loss or 0.0 for loss in also[others:]]  # A constraint that is not known holds.
        values = tuple(each.loss(loss) for each, loss in zip(self.objectives, losses, strict=False))
        return Verdict(TrialState.COMPLETE, values, tuple(losses[len(values) :]))

    def freeze(self, point: Point, verdict: Verdict) -> FrozenTrial:
        active = {name: each for name, each in self.parameters.items() if name in point}
        return create_trial(
            state=verdict.state,
            values=verdict.values or None,
            params={name: each.to_optuna(point[name]) for name, each in active.items()},
            distributions={name: each.distribution for name, each in active.items()},
            system_attrs={CONSTRAINTS: list(verdict.constraints)} if verdict.constraints else None,
        )


def keeps_steps(dimension: Float | Int) -> bool:
    """On a log scale Optuna has no step but an integer's 1."""
    return not dimension.log or dimension.step is None or (isinstance(dimension, Int) and dimension.step == 1)


def _labels(choice: Choice) -> list[Any]:
    """Optuna takes no list or dict, and confuses 1 with True. Such a choice is among JSON texts."""
    values = choice.values
    plain = not any(isinstance(value, list | dict) for value in values) and len(set(values)) == len(values)
    return values if plain else [json.dumps(value, ensure_ascii=False) for value in values]


def _nearest(dimension: Float | Int, value: float) -> Any:
    if dimension.step is None:
        return min(max(float(value), dimension.low), dimension.high)
    return value_at(dimension, position_of(dimension, value))  # So 0.3, and not 0.30000000000000004.
