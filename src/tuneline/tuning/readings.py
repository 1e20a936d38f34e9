"""A trial's stored measurements, as an algorithm sees them."""

from dataclasses import replace

from tuneline.options import Score
from tuneline.outcomes import State
from tuneline.records import Constraint, Measurements, Objective, Run, TaskStatus
from tuneline.tuning.algorithms.base import Fate, Reading

_SCORES: dict[str, Score] = {"latest": "last", "mean": "mean"}
_FATES = {State.SUCCEEDED: Fate.FINISHED, State.EARLY_STOPPED: Fate.STOPPED, State.PENDING: Fate.PAUSED}


def fate_of(trial: TaskStatus) -> Fate:
    """Of one whose attempt has ended."""
    return _FATES.get(trial.state, Fate.FAILED)


def reading_of(run: Run, trial: TaskStatus, shown: Measurements, goal: Objective | Constraint) -> Reading:
    """By one objective or constraint."""

    def loss(value: float | None) -> float | None:
        return None if value is None else goal.loss(value)

    series = shown.metrics.get(goal.name)
    reading = Reading(
        loss=None if trial.state is State.FAILED else loss(trial.metrics.get(goal.name)),
        spent=trial.steps,
        score=_SCORES.get(run.strategy(goal.name), "best"),
    )
    objective = shown.metrics.get(run.objective.name) if run.objective else None
    if not (series and objective and series.keeps_up_with(objective)):
        return reading
    # A bound on the objective's own metric may point the other way, so that its best is not the lowest.
    score = "last" if isinstance(goal, Constraint) and reading.score == "best" else reading.score
    return replace(reading, curve=[(step, loss(value)) for step, value in series.curve], score=score)
