"""A search as the driver's source of tasks: it stands between stored records and a pure algorithm."""

import time
import zlib
from dataclasses import replace
from itertools import chain

from tuneline.outcomes import BUDGET_SPENT, EARLY_STOPPED, OUT_OF_TIME, Outcome, Reason, State
from tuneline.records import (
    Answer,
    Attempt,
    Collector,
    Gate,
    Interim,
    Measurements,
    PodTemplate,
    Rank,
    Task,
    TaskInput,
    TaskStatus,
)
from tuneline.tuning.algorithms.base import Fate, Proposal, Reading, SamplerFailed
from tuneline.tuning.algorithms.registry import open_algorithm
from tuneline.tuning.engines.hindrances import hindrances, out_of_step
from tuneline.tuning.engines.own_trials import OwnTrials
from tuneline.tuning.judging import judge, reached_goal, too_many_failures
from tuneline.tuning.readings import fate_of, reading_of
from tuneline.tuning.search_run import SearchRun

_HOPELESS = 20  # This many failures, and nothing else, end a search that no number of trials bounds.
_HOPELESS_WITHOUT_METRIC = 3  # Each is a whole training, and the cause is most often a misspelt name.
_OUT_OF_STEPS = Outcome(
    State.SUCCEEDED, Reason.MAX_STEPS_REACHED, "Too few of max_total_steps are left to train another trial."
)


class Search:
    """See `Source`."""

    def __init__(self, run: SearchRun) -> None:
        self._run, self._spec = run, run.spec
        seed = zlib.crc32(f"{run.id} {run.created}".encode()) if run.spec.seed is None else run.spec.seed
        self._algorithm = open_algorithm(run.spec, seed)
        self._own_trials = OwnTrials(run) if isinstance(run.work, PodTemplate) else None
        self._only_prints = self._own_trials is not None
        self._distance = 0  # That of the lines which gave finished trials their objective.
        self._ignores_checkpoints = False
        self._count = self._usable = 0
        self._failures = -run.resumed.failures if run.resumed else 0
        self._ending: Outcome | None = None

    @property
    def halt(self) -> Outcome | None:
        if self._ending and not self._spec.finish_running:
            return self._ending
        return OUT_OF_TIME if self._run.out_of_time else None

    def planned(self) -> list[TaskStatus]:
        return []

    def ask(self) -> Task | None:
        if self._ending or (proposal := self._propose()) is None:
            return None
        self._count = max(self._count, proposal.trial + 1)
        return Task(
            index=proposal.trial,
            name=f"{self._run.id}-{proposal.trial}",
            input=TaskInput(params=proposal.point),
            gate=self._gate(proposal.until),
            collector=Collector(pattern=self._run.metric_pattern),
            notes=dict(proposal.notes),
        )

    def complete(self, task: Task) -> Task:
        return self._own_trials.fill(task) if self._own_trials else task

    def adopt(self, task: Task) -> None:
        self._count = max(self._count, task.index + 1)
        until = task.gate.step if task.gate else None
        self._algorithm.adopt(Proposal(task.index, task.input.params, until, task.notes))

    def answer(self, status: TaskStatus, interim: Interim) -> Answer:
        self._tell_time()
        answer = self._algorithm.observe(status.index, self._reading(status, interim))
        return Answer(decision=answer.decision, gate=self._gate(answer.until))

    def interrupt(self, status: TaskStatus, shown: Measurements) -> None:
        self._algorithm.tell(status.index, Fate.INTERRUPTED, self._reading(status, shown))

    def tell(self, status: TaskStatus, attempt: Attempt) -> None:
        judge(status, attempt, attempt.log_tail, self._run)
        self._algorithm.tell(status.index, fate_of(status), self._reading(status, attempt))
        if status.state is State.EARLY_STOPPED and (cause := self._why_stopped(status)):
            status.message = cause
        if status.eligible:
            series = attempt.metrics[self._spec.objective.name]
            self._only_prints |= series.rank < Rank.REPORTED and not series.returned
            self._distance = max(self._distance, series.distance)
            doubts = (
                hindrances(self._spec, status, attempt),
                out_of_step(self._run, self._spec.objective.name, attempt),
            )
            status.warnings = list(dict.fromkeys(chain(status.warnings, *doubts)))
        self._usable += status.eligible
        self._failures += status.state is State.FAILED
        self._ending = self._ending or self._ends_on(status)

    def retire(self) -> list[int]:
        return self._algorithm.retire()

    def conclude(self, tasks: list[TaskStatus], halt: Outcome | None) -> Outcome:
        spec = self._spec
        if halt and halt.state is State.SUCCEEDED and spec.trial_steps:
            for task in tasks:  # The leader may be among those that the end of the search cuts off.
                if not task.state.final and task.metrics.get(spec.objective.name) is not None:
                    task.outcome = EARLY_STOPPED if task.paused else replace(halt, state=State.EARLY_STOPPED)
        if ending := halt or self._ending:
            return ending
        if self._count == spec.max_trials:
            return BUDGET_SPENT
        if spec.max_total_steps and not self._algorithm.exhausted:
            return _OUT_OF_STEPS
        name = spec.sampler.name if spec.sampler else "The algorithm"
        return Outcome(State.SUCCEEDED, Reason.SEARCH_EXHAUSTED, f"{name} has nothing left to try.")

    def _tell_time(self) -> None:
        self._algorithm.tell_time(self._run.seconds_at(time.time()))

    def _propose(self) -> Proposal | None:
        self._tell_time()
        try:
            return self._algorithm.ask()
        except SamplerFailed as error:
            message = f"{self._spec.algorithm_name} failed to suggest trial {self._count}. {error}"
            self._ending = Outcome(State.FAILED, Reason.SAMPLER_FAILED, message)
            return None

    def _gate(self, until: float | None) -> Gate | None:
        if until is None:
            return None
        counted = self._algorithm.counts_reports
        return Gate(step=until, counted=counted, printed=self._only_prints, distance=self._distance)

    def _reading(self, status: TaskStatus, shown: Measurements) -> Reading:
        self._ignores_checkpoints |= shown.checkpoint == "ignored"
        return replace(
            reading_of(self._run, status, shown, self._spec.objective),
            resumable=shown.checkpoint == "saved" and not self._ignores_checkpoints,
            also=[reading_of(self._run, status, shown, each) for each in self._spec.also],
        )

    def _why_stopped(self, trial: TaskStatus) -> str | None:
        """The cause, if it is not that the trial was behind."""
        spec = self._spec
        if spec.trial_steps:
            return (
                f"It went past trial_steps={spec.trial_steps}."
                if (trial.step or 0) > spec.trial_steps
                else None
            )
        return None if spec.median_stop else "The search's max_total_steps ran out."

    def _ends_on(self, trial: TaskStatus) -> Outcome | None:
        limit = self._spec.max_failed_trials
        if reached_goal(trial, self._spec):
            return Outcome(State.SUCCEEDED, Reason.GOAL_REACHED, f"{trial.name} reached the goal.")
        if limit is not None and self._failures >= max(limit, 1):
            return too_many_failures(self._failures, self._run)
        most = _HOPELESS_WITHOUT_METRIC if trial.reason is Reason.NO_METRIC else _HOPELESS
        if limit is None and not (self._spec.max_trials or self._usable) and self._failures >= most:
            message = f"The first {self._failures} trials all failed. To allow more, set max_failed_trials."
            return Outcome(State.FAILED, Reason.TOO_MANY_FAILURES, message)
        return None
