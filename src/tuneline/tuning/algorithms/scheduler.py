"""What every algorithm does around its sampler: first points, budgets, and the record of trials."""

import math
from abc import ABC, abstractmethod

from tuneline.tuning.algorithms.axes import middle
from tuneline.tuning.algorithms.base import Answer, Fate, Proposal, Reading
from tuneline.tuning.algorithms.history import History, Progress, Sampler, Suggestion, Trial
from tuneline.tuning.spec import SearchSpec


class Scheduler(ABC):
    """An `Algorithm` that takes its points from a sampler, and decides how far each is trained."""

    counts_reports = False

    def __init__(self, spec: SearchSpec, sampler: Sampler, seed: int) -> None:
        self._spec, self._sampler, self._history = spec, sampler, History(spec, seed)
        self._trials, self._declined = self._history.trials, False
        self._seconds = 0.0
        self._earlier_winners = [middle(spec.space, each.best) for each in spec.warm_start if each.best]

    @abstractmethod
    def _propose(self) -> Proposal | None: ...

    @abstractmethod
    def _answer(self, trial: Trial) -> Answer: ...

    @abstractmethod
    def _claim(self, trial: Trial) -> float:
        """The steps that a running trial may still take before it has to ask."""

    def _changed(self) -> None:  # noqa: B027
        """A trial has been added, or has moved."""

    @property
    def exhausted(self) -> bool:
        return self._declined or self._history.covered

    def ask(self) -> Proposal | None:
        self._declined = False
        if proposal := self._propose():
            self.adopt(proposal)
        return proposal

    def observe(self, trial: int, reading: Reading) -> Answer:
        waiting = self._trials[trial]
        waiting.progress = Progress(reading)
        self._changed()
        answer = self._answer(waiting)
        # One that pauses or stops claims no more steps, even while its process is still ending.
        waiting.until = answer.until
        return answer

    def tell(self, trial: int, fate: Fate, reading: Reading) -> None:
        ended = self._trials[trial]
        ended.progress, ended.fate = Progress(reading), None if fate is Fate.INTERRUPTED else fate
        self._changed()

    def tell_time(self, seconds: float) -> None:
        self._seconds = seconds

    def adopt(self, proposal: Proposal) -> None:
        self._history.adopt(proposal)
        self._changed()

    def retire(self) -> list[int]:
        return []

    def _trials_left(self) -> float:
        return (self._spec.max_trials or math.inf) - len(self._trials)

    def _new_trial(self, until: float | None) -> Proposal | None:
        number, initial = len(self._trials), self._spec.initial
        if self._trials_left() <= 0:
            return None
        if number < len(initial):
            point, notes = Suggestion(middle(self._spec.space, initial[number]))
        elif known := next(filter(self._history.is_new, self._earlier_winners), None):
            point, notes = Suggestion(known)
        else:
            point, notes = self._sampler.suggest(self._history)
            self._declined = point is None
        return None if point is None else Proposal(number, point, until, notes)

    def _steps_left(self) -> float:
        total = self._spec.max_total_steps
        return math.inf if total is None else total - sum(map(self._charge, self._trials))

    def _room(self, besides: Trial | None = None) -> float:
        """The steps that are neither spent nor promised to a running trial, other than `besides`."""
        if self._spec.max_total_steps is None:
            return math.inf
        claims = sum(self._claim(each) for each in self._trials if each.running and each is not besides)
        return self._steps_left() - claims

    def _charge(self, trial: Trial) -> float:
        """A trial that has ended without a report is not free, or a budget of steps would never run out."""
        reading = trial.progress.reading
        if trial.running or reading.curve:
            return reading.spent
        return max(reading.spent, (self._spec.trial_steps or 1) if trial.fate is Fate.FINISHED else 1)

    def _stride(self, trial: Trial | None = None) -> float:
        """The steps between a trial's reports, or the most seen in any trial; 0 before the first report."""
        own = trial.progress.stride if trial else 0
        return own or max((each.progress.stride for each in self._trials), default=0)
