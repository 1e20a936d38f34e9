"""A step that goes on with an earlier search, and holds it as it would its own."""

import shlex
from typing import Any

from tuneline.credentials import without_credentials
from tuneline.files import warn
from tuneline.jobs.pickling import shown
from tuneline.jobs.trainers import split_command
from tuneline.kubeflow.compile.search_inputs import SearchInputs
from tuneline.kubeflow.steps.context import lease_seconds
from tuneline.outcomes import State
from tuneline.records import Function, PodTemplate
from tuneline.tuning.engines.choice import open_tracker
from tuneline.tuning.experiment_handle import ExperimentHandle
from tuneline.tuning.resuming import totals
from tuneline.tuning.search_run import SearchRun


def go_on(earlier: ExperimentHandle, asked: SearchInputs, fixed: dict[str, Any]) -> ExperimentHandle:
    """Safe to repeat: a retried step finds that the search has these totals, and follows it."""
    run, state = earlier.run, earlier.status().state
    print(f"Going on with {run.id}, in the code and on the data that it was started with.")
    _warn_of_other_work(run, asked.trainer, fixed)
    if totals(run, asked.budgets()) != totals(run, {}) or state in (State.CANCELLED, State.FAILED):
        earlier.resume(**asked.budgets())
    elif state is State.SUCCEEDED:
        print("It has ended. For more trials, raise max_trials, max_total_steps or max_duration.")
        return earlier
    elif not earlier.folder.lease():  # Someone else's, which must not end with this run.
        return earlier
    held = ExperimentHandle(earlier.run, earlier.folder, open_tracker, started=True, lease=lease_seconds())
    held.tracker.start(lease_seconds())
    return held


def _warn_of_other_work(run: SearchRun, trainer: str, fixed: dict[str, Any]) -> None:
    """The winner is trained with what this run was given."""
    if isinstance(work := run.work, PodTemplate):
        return
    words = [work.target] if isinstance(work, Function) else work.command
    if trainer and split_command(trainer) != words:
        warn(f"Its trials run {shlex.join(words)}, and not {trainer}.")
    stored = {name: value for name, value in work.params.items() if name != "data"}
    if stored != without_credentials(shown(fixed)):
        warn(f"Its trials get the fixed parameters {stored}, but params will hold those of this run.")
