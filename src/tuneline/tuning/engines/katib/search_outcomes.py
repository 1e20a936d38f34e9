"""Why a search on Katib ends. The reasons are those of the embedded engine."""

from collections.abc import Sequence

from tuneline.cluster.resources import Object
from tuneline.jobs.driver.task_sources import BUDGET_SPENT, Verdict
from tuneline.records import State, TaskStatus
from tuneline.tuning.engines.katib.diagnosis import suggestion_failure
from tuneline.tuning.experiment.manifest import Experiment
from tuneline.tuning.judging import reached_goal

DELETED = Verdict(State.CANCELLED, "Deleted", "Its Experiment was deleted.")


def katibs_verdict(
    end: Object, suggestion: Object | None, trials: Sequence[TaskStatus], experiment: Experiment
) -> Verdict:
    """`end` is the Experiment's last condition, and `experiment` is as the user wrote it."""
    if end["reason"] == "ExperimentGoalReached":
        if winner := next((trial for trial in trials if reached_goal(trial, experiment)), None):
            return Verdict(State.SUCCEEDED, "GoalReached", f"{winner.name} reached the goal.")
        message = "Katib ended the search for its goal, on a value that does not count. No trial reached it."
        return Verdict(State.SUCCEEDED, "FalseGoal", message)
    if end["type"] == "Succeeded":
        return BUDGET_SPENT
    if end["message"] == "Suggestion has failed":
        fallback = "The algorithm refuses its settings. tuneline lint checks them offline."
        return Verdict(State.FAILED, "SuggestionFailed", suggestion_failure(suggestion) or fallback)
    failures = [trial for trial in trials if trial.state is State.FAILED]
    if experiment.max_failed_trials is not None:
        message = f"{len(failures)} failed, which is all that maxFailedTrialCount allows."
    elif sum(trial.state.final for trial in trials) == experiment.max_trials:
        return BUDGET_SPENT  # The budget of failures was tuneline's, and it cut nothing short.
    else:
        message = f"{len(failures)} trials failed. To allow more, set maxFailedTrialCount."
    return Verdict(State.FAILED, "TooManyFailures", message)
