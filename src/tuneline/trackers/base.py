"""What a tracker is told. It must find out for itself what an earlier process has written."""

from collections.abc import Iterator, Mapping
from typing import Protocol

from tuneline.records import RunStatus, Series, TaskStatus

Point = tuple[str, int, float, float]  # A metric's name, the step, the value and the time.
SCORE = "score"  # Of a trial that has ended: the value by which it was ranked.


class Journal(Protocol):
    def write_trial(self, trial: TaskStatus, points: list[Point]) -> None:
        """`points` are all that the trial has reported. Those written before must not be written again."""

    def write_search(self, status: RunStatus) -> None:
        """Called after the trials, whenever one has ended, or the best value or the state has changed."""


def points_of(status: RunStatus, trial: TaskStatus, metrics: Mapping[str, Series]) -> Iterator[Point]:
    last = trial.finished or trial.started or status.created
    for name, series in metrics.items():
        for step, value, time in series.points if name != "step" else ():
            yield name, round(step), float("nan") if value is None else value, time or last
    score = trial.metrics.get(status.objectives[0].name)
    if trial.state.final and score is not None:
        yield f"tuneline.{SCORE}" if SCORE in metrics else SCORE, round(trial.step or 0), score, last


def best_points(status: RunStatus) -> list[Point]:
    """The best value so far, by the number of trials that have ended."""
    objective, losses = status.objectives[0].name, status.contenders()
    ended = [(each.finished or status.created, n) for n, each in enumerate(status.tasks) if each.state.final]
    points, best = [], None
    for count, (time, place) in enumerate(sorted(ended), 1):
        if place in losses and (best is None or losses[place] < losses[best]):
            best = place
        if best is not None and (value := status.tasks[best].metrics[objective]) is not None:
            points.append((f"best_{objective}", count, value, time))
    return points
