"""Judging trials and experiments. Both engines use it, so that they agree."""

from collections.abc import Mapping

from tuneline.jobs.driver.task_sources import Verdict
from tuneline.printed import metric_names
from tuneline.records import RunStatus, Series, State, TaskStatus
from tuneline.tuning.experiment.manifest import Experiment


def judge(trial: TaskStatus, series: Mapping[str, Series], log_tail: str, experiment: Experiment) -> None:
    """Give a finished trial its metrics, and fail it unless it ended on a finite objective."""
    strategies, objective = experiment.strategies, experiment.objective.name
    trial.metrics = {name: each.value(strategies.get(name, "latest")) for name, each in series.items()}
    if trial.state not in (State.SUCCEEDED, State.EARLY_STOPPED) or trial.metrics.get(objective) is not None:
        return
    trial.state, trial.log_tail = State.FAILED, log_tail
    if objective in series:
        trial.reason, trial.message = "NonFiniteMetric", f"Its last {objective} was NaN, infinite or empty."
    else:
        names = ", ".join(sorted({*series, *metric_names(log_tail)})) or "none"
        trial.reason = "NoMetric"
        trial.message = f"It never printed {objective}=NUMBER. The metrics that it did print: {names}."


def reached_goal(trial: TaskStatus, experiment: Experiment) -> bool:
    value, goal = trial.metrics.get(experiment.objective.name), experiment.goal
    if value is None or goal is None or trial.state not in (State.SUCCEEDED, State.EARLY_STOPPED):
        return False
    return value <= goal if experiment.objective.direction == "minimize" else value >= goal


def conclude(status: RunStatus, verdict: Verdict) -> Verdict:
    """How an experiment ends: as the search says, except that success needs a usable trial."""
    if verdict.state is not State.SUCCEEDED or status.best is not None:
        return verdict
    failures = status.failure_groups()
    cause = f"{failures[0].count} failed like this: {failures[0].message}" if failures else verdict.message
    return Verdict(State.FAILED, "NoUsableTrial", f"No trial gave a usable objective. {cause}")
