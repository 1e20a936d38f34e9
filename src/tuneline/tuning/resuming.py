"""What a search that has ended needs in order to go on, whatever its engine."""

import time
from collections.abc import Mapping
from typing import Any

from tuneline.durations import spell
from tuneline.errors import InputError
from tuneline.layout import RunFolder
from tuneline.outcomes import Reason, State
from tuneline.records import Reopening, RunStatus
from tuneline.tuning.engines.choice import engine_named
from tuneline.tuning.judging import reached_goal
from tuneline.tuning.search_run import SearchRun

_BUDGETS = ("max_trials", "max_total_steps", "max_duration")
_PATIENCE = 15.0


def totals(run: SearchRun, asked: Mapping[str, Any]) -> dict[str, Any]:
    """The search's budgets, with those that are asked for. A grid needs no more trials than it has points."""
    limits = {name: getattr(run.spec, name) for name in _BUDGETS} | dict(asked)
    if run.spec.algorithm == "grid" and limits["max_trials"] and run.spec.size:
        limits["max_trials"] = min(limits["max_trials"], run.spec.size)
    return limits


def record(run: SearchRun, folder: RunFolder, final: RunStatus, asked: Mapping[str, Any]) -> SearchRun:
    """Store the resume that follows this end, unless another call has. Returns the run after it."""
    if run.resumes <= final.resumes:
        reopening = plan(run, folder, final, asked)
        run = run.after(reopening.settle(folder.store, folder.reopening_key(reopening.number), durable=True))
        if run.resumed is reopening:
            return run
    # That call gets a moment to restart the search. If it has died, this one does.
    deadline = min(run.resumed.time if run.resumed else 0, time.time()) + _PATIENCE
    while time.time() < deadline and (folder.summary() or final).resumes < run.resumes:
        time.sleep(0.1)
    return run


def plan(run: SearchRun, folder: RunFolder, final: RunStatus, asked: Mapping[str, Any]) -> Reopening:
    """The record of the resume, not yet stored. Refuses one that cannot work."""
    spec, engine = run.spec, engine_named(run.engine)
    limits = totals(run, asked) | {"goal": spec.goal}
    outdated = engine.prepare(run.model_copy(update={"warnings": []})).warnings  # They may name a budget.
    warnings = [warning for warning in run.warnings if warning not in outdated]
    seconds = run.seconds_at(final.finished or time.time())
    if spec.max_duration and (seconds > spec.max_duration or final.reason is Reason.MAX_DURATION_REACHED):
        seconds = spec.max_duration  # Beyond it, the search only waited for someone to notice.
    _check_totals(run, final, asked, limits["max_duration"], seconds)

    if final.reason is Reason.FALSE_GOAL or any(reached_goal(trial, spec) for trial in final.tasks):
        limits["goal"] = None
        warnings.append(f"The search had ended on its goal, {spec.goal:g}. It was resumed without one.")
    failures, forgiven = final.counts[State.FAILED], run.resumed.failures if run.resumed else 0
    allowed = spec.max_failed_trials
    if final.reason is Reason.TOO_MANY_FAILURES or (
        allowed is not None and failures - forgiven >= max(allowed, 1)
    ):
        forgiven = failures
        warnings.append(
            f"The search was resumed in the same code after too many failures ({failures}). "
            "As many may fail again."
        )
    reopening = Reopening(
        number=run.resumes + 1,
        time=time.time(),
        seconds=seconds,
        limits=limits,
        failures=forgiven,
        warnings=warnings,
    )
    resumed = run.after(reopening)
    reopening.warnings = engine.prepare(resumed).warnings
    if complete := engine.tracker(resumed, folder).check_resume(reopening):
        return complete
    raise _nothing_left(resumed, final)


def _trials_spent(run: SearchRun, final: RunStatus) -> int:
    """On Katib initial points are on top of the budget, and a cancelled trial is replaced."""
    free = len(run.spec.initial) + final.counts[State.CANCELLED] if run.engine == "katib" else 0
    return len(final.tasks) - free


def _nothing_left(run: SearchRun, final: RunStatus) -> InputError:
    spec, trials, steps = run.spec, _trials_spent(run, final), sum(trial.steps for trial in final.tasks)
    untried, spent = spec.size is None or trials < spec.size, []
    if untried and spec.max_trials and trials >= spec.max_trials:
        spent.append(f"{trials} of max_trials={spec.max_trials}")
    if spec.max_total_steps and (untried or spec.trial_steps):
        spent.append(f"{steps} of max_total_steps={spec.max_total_steps}")
    if spent:
        message = f"{run.id} has spent {' and '.join(spent)}, which leaves no room for a trial."
        return InputError(f"{message} Give a larger total.", reason="NoBudget")
    return InputError(
        f"{run.id} has tried all that its algorithm can in this space. "
        f"Start another search, in a wider one, with warm_start={run.id!r}.",
        reason="SearchExhausted",
    )


def _check_totals(
    run: SearchRun, final: RunStatus, asked: Mapping[str, Any], duration: float | None, seconds: float
) -> None:
    steps = sum(trial.steps for trial in final.tasks)
    spent = {"max_trials": _trials_spent(run, final), "max_total_steps": steps}
    faults = [
        f"{name}={asked[name]} is less than the {used} that {run.id} has spent. "
        f"It is the new total, so for {asked[name]} more give {name}={used + asked[name]}."
        for name, used in spent.items()
        if asked.get(name, used) < used
    ]
    if duration is not None and duration <= seconds:
        faults.append(
            f"{run.id} has run for {spell(seconds)}, so max_duration={spell(duration)} leaves it no time. "
            "Give a larger one: it is the total."
        )
    if faults:
        raise InputError("\n".join(faults), reason="NoBudget")
