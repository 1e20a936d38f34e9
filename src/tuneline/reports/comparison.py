"""One HTML file that compares searches: how much training each needed, and how their winners differ."""

import itertools
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tuneline.errors import InputError
from tuneline.records import Objective, RunStatus
from tuneline.reports.page import write_page
from tuneline.reports.styling import Figure, figure, label_of, titled, value_axis
from tuneline.reports.subject import Subject, handle_of, output_path
from tuneline.reports.table import as_text, named_values, names

_COLOURS = ("#3b6fd4", "#e8590c", "#2b9348", "#7048e8", "#c99700", "#c92a2a", "#0c8599", "#8a94a3")


@dataclass(frozen=True)
class Row:
    """A parameter or a metric of each winner. None where one has no such value."""

    name: str
    cells: list[Any]

    @property
    def differs(self) -> bool:
        return len(set(map(as_text, self.cells))) > 1


def write_comparison(subjects: Sequence[Subject], path: str | os.PathLike[str]) -> Path:
    """Write the comparison of searches with one objective, finished or not, and return its absolute path."""
    statuses = [handle_of(each).status() for each in subjects]
    objective = _shared_objective(statuses)
    # A trial that only returns its value counts as one step, which says nothing of its training.
    by_steps = all(any(task.steps > 1 for task in each.tasks) for each in statuses)
    winners = [each.best_task for each in statuses]
    params = [named_values(each, best) if best else {} for each, best in zip(statuses, winners, strict=True)]
    return write_page(
        "comparison.html.j2",
        output_path(path),
        {"progress": _progress(statuses, objective, by_steps)},
        statuses=statuses,
        objective=objective,
        by_steps=by_steps,
        params=_rows([_spelt(each) for each in params]),
        metrics=_rows([best.metrics if best else {} for best in winners]),
    )


def best_so_far(status: RunStatus, by_steps: bool) -> list[tuple[int, float]]:
    """What had been spent when each trial ended, and the best value by then among those that may win."""
    losses = status.contenders()
    ended = sorted(enumerate(status.tasks), key=lambda pair: pair[1].finished or float("inf"))
    spent = itertools.accumulate(task.steps if by_steps else int(task.attempts > 0) for _, task in ended)
    points, best = [], None
    for (place, _), total in zip(ended, spent, strict=True):
        if place in losses and (best is None or losses[place] < losses[best]):
            best = place
        if best is not None and (value := status.tasks[best].metrics[status.objectives[0].name]) is not None:
            points.append((total, value))
    return points


def _shared_objective(statuses: Sequence[RunStatus]) -> Objective:
    if len({each.id for each in statuses}) < max(len(statuses), 2):
        raise InputError("A comparison needs two searches or more, each named once.")
    said = {
        each.id: f"{each.objective.direction}s {each.objective.name}"
        if each.objective
        else "has no objective"
        for each in statuses
    }
    if len(set(said.values())) > 1 or not statuses[0].objective:
        facts = ", ".join(f"{name} {words}" for name, words in said.items())
        raise InputError(f"Only searches with one objective can be compared: {facts}. Report each alone.")
    return statuses[0].objective


def _progress(statuses: Sequence[RunStatus], objective: Objective, by_steps: bool) -> Figure | None:
    traces: list[Figure] = [
        {
            "name": label_of(status.id, 44),
            "mode": "lines" if len(points) > 1 else "markers",
            "x": [spent for spent, _ in points],
            "y": [value for _, value in points],
            "line": {"color": colour, "shape": "hv", "width": 2},
        }
        for status, colour in zip(statuses, itertools.cycle(_COLOURS))
        if (points := best_so_far(status, by_steps))
    ]
    x = titled("steps spent" if by_steps else "trials", rangemode="tozero")
    values = [value for trace in traces for value in trace["y"]]
    return figure(traces, x, value_axis(objective.name, values)) if traces else None


def _spelt(params: dict[str, Any]) -> dict[str, Any]:
    """None is a value to choose, and an empty cell means a parameter that the winner lacks."""
    return {name: "None" if value is None else value for name, value in params.items()}


def _rows(columns: Sequence[dict[str, Any]]) -> list[Row]:
    return [Row(name, [each.get(name) for each in columns]) for name in names(columns)]
