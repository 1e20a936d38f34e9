"""Why a search on Katib ends. The reasons are those of the embedded engine."""

from collections.abc import Sequence

from tuneline.cluster.resources import Object
from tuneline.outcomes import BUDGET_SPENT, Outcome, Reason
from tuneline.records import State, TaskStatus
from tuneline.tuning.engines.katib.diagnosis import suggestion_failure
from tuneline.tuning.judging import reached_goal, too_many_failures
from tuneline.tuning.search_run import SearchRun

DELETED = Outcome(State.CANCELLED, Reason.DELETED, "Its Experiment was deleted.")


def katibs_verdict(
    end: Object, suggestion: Object | None, trials: Sequence[TaskStatus], run: SearchRun
) -> Outcome:
    """`end` is the Experiment's last condition."""
    if end["reason"] == "ExperimentGoalReached":
        if winner := next((trial for trial in trials if reached_goal(trial, run.spec)), None):
            return Outcome(State.SUCCEEDED, Reason.GOAL_REACHED, f"{winner.name} reached the goal.")
        message = "Katib ended the search for its goal, on a value that does not count. No trial reached it."
        return Outcome(State.SUCCEEDED, Reason.FALSE_GOAL, message)
    if end["type"] == "Succeeded":
        return BUDGET_SPENT
    if end["message"] == "Suggestion has failed":
        fallback = "The algorithm refuses its settings. tuneline lint checks them offline."
        return Outcome(State.FAILED, Reason.SUGGESTION_FAILED, suggestion_failure(suggestion) or fallback)
    ended = sum(trial.state.final and trial.state is not State.CANCELLED for trial in trials)
    if run.spec.max_failed_trials is None and ended == run.spec.max_trials:
        return BUDGET_SPENT  # The budget of failures was tuneline's, and it cut nothing short.
    return too_many_failures(sum(trial.state is State.FAILED for trial in trials), run)
