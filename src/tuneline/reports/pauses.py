"""What halving did in a search: its rungs, where trials paused, and the steps that this saved."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from tuneline.outcomes import Reason, State
from tuneline.records import Attempt, Run, RunStatus
from tuneline.tuning.algorithms.ladder import rungs
from tuneline.tuning.search_run import SearchRun

Attempts = Mapping[int, Sequence[Attempt]]  # By a task's index.


@dataclass(frozen=True)
class Rung:
    """Counts of trials. The last rung is the end of a training."""

    step: int
    reached: int
    paused: int
    resumed: int


@dataclass(frozen=True)
class Savings:
    rungs: list[Rung]
    pauses: dict[int, list[float]]  # The steps at which each trial paused.
    steps: int
    steps_without: int  # Had every trial been trained to the end.

    @property
    def saved(self) -> int:
        return max(self.steps_without - self.steps, 0)


def savings(run: Run, status: RunStatus, attempts: Attempts) -> Savings | None:
    if not (isinstance(run, SearchRun) and (end := run.spec.trial_steps) and status.tasks):
        return None
    objective = run.spec.objective.name
    pauses = {
        index: [each.metrics[objective].step for each in own if each.reason is Reason.PAUSED]
        for index, own in attempts.items()
    }
    ladder = []
    for step, above in pairwise([*rungs(run.spec), end]):
        reached = [task for task in status.tasks if (task.step or 0) >= step]
        paused = [task for task in reached if any(step <= at < above for at in pauses.get(task.index, ()))]
        resumed = [task for task in paused if (task.step or 0) >= above or task.is_whole(end)]
        ladder.append(Rung(step, len(reached), len(paused), len(resumed)))
    ladder.append(Rung(end, sum(task.eligible and task.is_whole(end) for task in status.tasks), 0, 0))
    # A trial that failed, or ended by itself, would have done so without halving too.
    without = sum(
        max(end, task.steps) if task.paused or task.state is State.EARLY_STOPPED else task.steps
        for task in status.tasks
    )
    return Savings(ladder, pauses, sum(task.steps for task in status.tasks), without)
