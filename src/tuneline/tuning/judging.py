"""Judging trials. Both engines use it, so that they agree."""

import re

from tuneline.outcomes import Outcome, Reason, State
from tuneline.printed import metric_names
from tuneline.records import Function, Measurements, TaskStatus
from tuneline.tuning.experiment.manifest import Experiment
from tuneline.tuning.search_run import SearchRun
from tuneline.tuning.spec import SearchSpec


def judge(trial: TaskStatus, shown: Measurements, log: str, run: SearchRun) -> None:
    """Fail a measured trial unless it ended on a finite objective.

    The other metrics that it is judged by may come at the end of a training, so only a whole one needs them.
    """
    others = (name for name in run.other_metrics if trial.state is State.SUCCEEDED)
    lacking = (name for name in (run.spec.objective.name, *others) if trial.metrics.get(name) is None)
    if not trial.eligible or (objective := next(lacking, None)) is None:
        return
    pattern = objective == run.spec.objective.name and run.metric_pattern
    if objective in shown.metrics:
        message = f"Its last {objective} was NaN, infinite or empty."
        trial.outcome = Outcome(State.FAILED, Reason.NON_FINITE_METRIC, message)
        return
    if pattern:
        missing = f"printed a line that metric_pattern matches, nor reported {objective}"
    elif isinstance(run.work, Function):
        missing = f"printed {objective}=NUMBER, nor reported or returned it"
    else:
        missing = f"printed {objective}=NUMBER"
    names = ", ".join(sorted({*shown.metrics, *metric_names(log)} - {objective})) or "none"
    message = f"It never {missing}. The metrics that it did print: {names}."
    words = re.escape(objective).replace("_", r"\W?_?")
    near = re.search(rf"(?i).{{0,60}}(?<![\w/-]){words}\W{{1,20}}\d.{{0,40}}", log)
    if near and (run.has_trainer or run.engine == "embedded") and not pattern:
        message += f" To read a line such as {near[0].strip()!r}, give metric_pattern."
    trial.outcome = Outcome(State.FAILED, Reason.NO_METRIC, message)


def reached_goal(trial: TaskStatus, spec: SearchSpec) -> bool:
    """With halving only a full training counts, since no other can win; nor can one that is not feasible."""
    value = trial.metrics.get(spec.objective.name)
    if value is None or spec.goal is None or not trial.eligible:
        return False
    counts = not spec.trial_steps or trial.is_whole(spec.trial_steps)
    bounded = ((each, trial.metrics.get(each.name)) for each in spec.constraints)
    feasible = all(given is not None and each.loss(given) <= 0 for each, given in bounded)
    return counts and feasible and spec.objective.loss(value) <= spec.objective.loss(spec.goal)


def too_many_failures(count: int, run: SearchRun) -> Outcome:
    limit = (
        "maxFailedTrialCount"
        if run.experiment and not Experiment(run.experiment).generated
        else "max_failed_trials"
    )
    if run.spec.max_failed_trials is None:
        return Outcome(
            State.FAILED, Reason.TOO_MANY_FAILURES, f"{count} trials failed. To allow more, set {limit}."
        )
    return Outcome(
        State.FAILED, Reason.TOO_MANY_FAILURES, f"{count} failed, which is all that {limit} allows."
    )
