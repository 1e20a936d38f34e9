"""Summing a run up from its tasks: for the driver, for Katib, and for a run whose lease has lapsed."""

from collections.abc import Iterator, Sequence

from tuneline.accelerators import usage
from tuneline.jobs.progress import describe_values
from tuneline.outcomes import EARLY_STOPPED, SUCCEEDED, Outcome, Reason, State
from tuneline.records import Measurements, Run, RunStatus, TaskStatus

_MOST_WARNINGS = 10  # Of those that tasks give.


def measure(task: TaskStatus, shown: Measurements, run: Run) -> None:
    """Give a task the metrics and the warnings of its latest attempt."""
    task.metrics, task.warnings = run.scores(shown.metrics), list(shown.warnings)
    task.step = task.best_step = None
    if run.objective and (series := shown.metrics.get(run.objective.name)):
        task.step = series.step
        if run.strategy(run.objective.name) == run.objective.best:
            task.best_step = series.step_of(run.objective.best)


def cut_short(run: Run, tasks: Sequence[TaskStatus], ending: Outcome) -> None:
    """End the tasks that had not ended when their run did."""
    for task in tasks:
        if task.paused:
            task.outcome = EARLY_STOPPED
        elif not task.state.final:
            if run.kind == "job":
                state = State.FAILED if ending.state is State.FAILED else State.CANCELLED
            else:
                state = State.CANCELLED if task.attempts else State.SKIPPED
            task.outcome = Outcome(state, ending.reason or Reason.NOT_STARTED, ending.message)


def sum_up(run: Run, tasks: list[TaskStatus], ending: Outcome | None = None) -> RunStatus:
    """How a run stands. `ending` is why it stopped, once it has; its tasks may still make that a failure."""
    status = run.first_status()
    status.tasks = tasks
    status.choose_best()
    status.accelerator_hours, status.cost = usage(run, sum(task.seconds for task in tasks))
    status.warnings = [*run.warnings, *_of_tasks(tasks)]
    if ending is None:
        status.outcome = _under_way(tasks)
    else:
        status.outcome = (_of_search if run.kind == "experiment" else _of_batch)(run, status, ending)
        status.warnings += _of_winner(run, status)
    return status


def _under_way(tasks: Sequence[TaskStatus]) -> Outcome:
    stalled = next((task for task in tasks if task.reason and not task.state.final and not task.paused), None)
    running = any(task.state is State.RUNNING for task in tasks)
    begun = not stalled and any(task.state.final or task.paused for task in tasks)
    state = State.RUNNING if running or begun else State.PENDING
    return Outcome(state, stalled.reason, stalled.message) if stalled else Outcome(state)


def _of_batch(run: Run, status: RunStatus, ending: Outcome) -> Outcome:
    counts, total = status.counts, len(status.tasks)
    if ending.reason and (counts[State.SUCCEEDED] < total or not total):
        return ending
    if run.kind == "job":
        return status.tasks[0].outcome
    if run.canary and status.tasks[0].state is not State.SUCCEEDED:
        return Outcome(
            State.FAILED, Reason.CANARY_FAILED, "Task 0, the canary, failed, so no other task started."
        )
    if counts[State.FAILED]:
        skipped = f", and {counts[State.SKIPPED]} never started" if counts[State.SKIPPED] else ""
        return Outcome(
            State.FAILED, Reason.TASKS_FAILED, f"{counts[State.FAILED]} of {total} tasks failed{skipped}."
        )
    if run.objective and status.best is None:
        names = ", ".join(sorted({name for task in status.tasks for name in task.metrics})) or "none"
        message = f"No task ended on a finite {run.objective.name}=NUMBER. Metrics printed: {names}."
        return Outcome(State.FAILED, Reason.NO_METRIC, message)
    return SUCCEEDED


def _of_search(run: Run, status: RunStatus, ending: Outcome) -> Outcome:
    if ending.state is not State.SUCCEEDED or status.best is not None:
        return ending
    if broken := [task for task in status.finalists().values() if status.excess(task)]:
        nearest = min(broken, key=lambda task: status.excess(task) or 0)
        values = {each.name: nearest.metrics.get(each.name) for each in status.constraints}
        whole = " that was trained to the end" * bool(
            status.trial_steps and nearest.is_whole(status.trial_steps)
        )
        return Outcome(
            State.FAILED,
            Reason.NO_FEASIBLE_TRIAL,
            f"No trial{whole} met {' and '.join(map(str, status.constraints))}. "
            f"The nearest is {nearest.name}, with {describe_values(values)} "
            f"({describe_values(nearest.params)}). Loosen that, or widen the space.",
        )
    failures = status.failure_groups()
    cause = f"{failures[0].count} failed like this: {failures[0].message}" if failures else ending.message
    return Outcome(State.FAILED, Reason.NO_USABLE_TRIAL, f"No trial gave a usable objective. {cause}")


def _of_tasks(tasks: Sequence[TaskStatus]) -> list[str]:
    """One of each kind: warnings that differ only in their numbers say the same."""
    kinds: dict[str, str] = {}
    for warning in dict.fromkeys(warning for task in tasks for warning in task.warnings):
        kinds.setdefault("".join(filter(str.isalpha, warning)), warning)
    return list(kinds.values())[:_MOST_WARNINGS]


def _of_winner(run: Run, status: RunStatus) -> Iterator[str]:
    """Signs that the objective is not the number that the user meant."""
    if not (run.objective and (winner := status.best_task)):
        return
    name, noun = run.objective.name, "trial" if run.kind == "experiment" else "task"
    values = [
        value for task in status.tasks if task.eligible and (value := task.metrics.get(name)) is not None
    ]
    if run.kind == "batch" and (silent := status.counts[State.SUCCEEDED] - len(values)):
        yield f"{silent} of {len(status.tasks)} tasks gave no finite {name}, and so could not win."
    first_step = 0 if "step" in winner.metrics else 1  # Reports without a step are numbered from 1.
    if winner.best_step is not None and winner.best_step <= first_step < (winner.step or 0):
        yield (
            f"The winner's best {name} is its very first, which may have come before any training. "
            'If it did, use score="last".'
        )
    if len(values) > 1 and len(set(values)) == 1 and not run.other_objectives:
        yield (
            f"Every {noun} has the same {name}, {values[0]:g}, so the winner is only the first of them. "
            f"Check that the parameters reach the training, and that {name} is the metric that you mean."
        )
    elif status.state is State.SUCCEEDED:
        yield from run.doubts_about(winner)
    if status.trial_steps and status.reason is Reason.MAX_DURATION_REACHED:
        yield from _of_leader(status)


def _of_leader(status: RunStatus) -> Iterator[str]:
    """Steps are held back to finish the best trial, but time cannot be."""
    objective, best = status.objective, status.best_value
    assert objective and best is not None
    values = [
        (value, task)
        for task in status.tasks
        if task.eligible
        and not status.excess(task)
        and (value := task.metrics.get(objective.name)) is not None
    ]
    value, leader = min(values, key=lambda each: objective.loss(each[0]))
    if objective.loss(value) < objective.loss(best) and not leader.is_whole(status.trial_steps):
        yield (
            f"Time ran out before {leader.name} ({describe_values(leader.params)}) was trained to the end, "
            f"so it could not win. At step {leader.step} of {status.trial_steps} it had "
            f"{objective.name}={value:g}, which beats the winner's {best:g}. "
            f"To finish it, resume {status.id} with a longer max_duration."
        )
