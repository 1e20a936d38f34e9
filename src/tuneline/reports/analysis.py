"""What the charts need to know of a run's parameters: how each is scaled, and how much it matters."""

import math
import warnings
from dataclasses import dataclass, replace
from typing import Any

from tuneline.records import RunStatus, TaskStatus
from tuneline.reports.table import as_text, is_number, named_values, names

MIN_TRIALS_FOR_IMPORTANCE = 5
INACTIVE = -0.15


@dataclass(frozen=True)
class Axis:
    """Where each trial lies from 0 to 1, or else at `INACTIVE`, and the labels along the way."""

    name: str
    positions: list[float]
    ticks: list[tuple[float, str]]
    ordered: bool


def scored(status: RunStatus) -> list[tuple[TaskStatus, float]]:
    """The tasks that have a usable objective, with it."""
    name = status.objective.name if status.objective else ""
    usable = (task for task in status.tasks if task.eligible)
    return [(task, value) for task in usable if (value := task.metrics.get(name)) is not None]


def wants_log_scale(numbers: list[float]) -> bool:
    """Whether they span decades, with most of them near the bottom."""
    if not numbers or (low := min(numbers)) <= 0:
        return False
    return max(numbers) > 30 * low and sorted(numbers)[len(numbers) // 2] < max(numbers) / 4


def axis_of(name: str, values: list[Any]) -> Axis:
    if all(is_number(value) and math.isfinite(float(value)) for value in values):
        numbers = [float(value) for value in values]
        scaled = list(map(math.log, numbers)) if wants_log_scale(numbers) else numbers
        low, high = min(scaled), max(scaled)
        positions = [(each - low) / (high - low) if high > low else 0.5 for each in scaled]
        points = sorted(set(zip(positions, numbers, strict=True)))
        marks = {min(points, key=lambda point: abs(point[0] - at)) for at in (0, 0.25, 0.5, 0.75, 1)}
        ticks: list[tuple[float, str]] = []
        for position, number in sorted(marks):
            if not ticks or position - ticks[-1][0] > 0.07:
                ticks.append(
                    (
                        position,
                        f"{number:.0f}" if number.is_integer() and abs(number) < 1e6 else f"{number:.3g}",
                    )
                )
        return Axis(name, positions, ticks, ordered=True)
    labels = sorted({as_text(value) for value in values})
    places = {
        label: index / (len(labels) - 1) if len(labels) > 1 else 0.5 for index, label in enumerate(labels)
    }
    ticks = [(places[label], label) for label in labels[:: math.ceil(len(labels) / 10)]]
    return Axis(name, [places[as_text(value)] for value in values], ticks, ordered=False)


def parameter_axes(status: RunStatus) -> list[Axis]:
    rows = [named_values(status, task) for task, _ in scored(status)]
    return [_axis_among(name, rows) for name in names(rows)]


def _axis_among(name: str, rows: list[dict[str, Any]]) -> Axis:
    axis = axis_of(name, [row[name] for row in rows if name in row])
    if len(axis.positions) == len(rows):
        return axis
    places = iter(axis.positions)
    positions = [next(places) if name in row else INACTIVE for row in rows]
    return replace(axis, positions=positions, ticks=[(INACTIVE, "inactive"), *axis.ticks])


def importance(status: RunStatus, axes: list[Axis]) -> dict[str, float]:
    """Each parameter's share in telling the best trials from the rest, by Optuna's PED-ANOVA."""
    values = [value for _, value in scored(status)]
    varied = [axis for axis in axes if len(set(axis.positions) - {INACTIVE}) > 1]
    if not status.objective or not varied or len(values) < MIN_TRIALS_FOR_IMPORTANCE or len(set(values)) < 2:
        return {}
    import optuna
    from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    space: dict[str, BaseDistribution] = {
        axis.name: FloatDistribution(0, 1)
        if axis.ordered
        else CategoricalDistribution(sorted(set(axis.positions) - {INACTIVE}))
        for axis in varied
    }
    study = optuna.create_study(direction=status.objective.direction)
    for row, value in enumerate(values):
        params = {axis.name: axis.positions[row] for axis in varied if axis.positions[row] != INACTIVE}
        own = {name: space[name] for name in params}
        study.add_trial(optuna.trial.create_trial(params=params, distributions=own, value=value))
    with warnings.catch_warnings(action="ignore"):
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.25)
        return dict(optuna.importance.get_param_importances(study, evaluator=evaluator))
