"""Asynchronous successive halving: trials pause at rungs, and the best of each rung go on to the next."""

import math
from collections.abc import Iterator

from tuneline.outcomes import Decision
from tuneline.tuning.algorithms.base import Answer, Fate, Proposal
from tuneline.tuning.algorithms.history import Sampler, Trial
from tuneline.tuning.algorithms.scheduler import Scheduler
from tuneline.tuning.spec import SearchSpec

ETA = 4  # One trial in this many goes on from a rung.
_SPARED = 2  # Next in line at each rung, for a search that is resumed with a larger budget.


def rungs(spec: SearchSpec) -> list[int]:
    """The steps at which trials are compared. The end of a training is not among them."""
    assert spec.trial_steps
    step, found = spec.min_trial_steps or max(round(spec.trial_steps / ETA**2), 1), list[int]()
    while step < spec.trial_steps and (not found or step * 2 <= spec.trial_steps):
        found.append(step)
        step *= ETA
    return found


class Halving(Scheduler):
    def __init__(self, spec: SearchSpec, sampler: Sampler, seed: int) -> None:
        super().__init__(spec, sampler, seed)
        assert spec.trial_steps
        self._rungs, self._end = rungs(spec), spec.trial_steps

    def _propose(self) -> Proposal | None:
        return self._promotion(closing=False) or self._start() or self._promotion(closing=True)

    def _start(self) -> Proposal | None:
        until = self._next_stop(0)
        return self._new_trial(until) if self._affordable(None, until) else None

    def _promotion(self, closing: bool) -> Proposal | None:
        for trial in self._deserving(closing):
            until = self._next_stop(trial.progress.step)
            if trial.fate is Fate.PAUSED and self._affordable(trial, until):
                return Proposal(trial.number, trial.point, until)
        return None

    def _answer(self, trial: Trial) -> Answer:
        step, reading = trial.progress.step, trial.progress.reading
        if step > self._end:
            return Answer(Decision.STOP)
        if trial.until is not None and step < trial.until:  # It has come back at an earlier step.
            until, deserves = trial.until, True
        elif math.isinf(trial.progress.loss_at(step)):
            return Answer(Decision.STOP)
        else:
            until, deserves = self._next_stop(step), step >= self._end or self._goes_on(trial)
        if deserves and (step >= self._end or self._affordable(trial, until)):
            return Answer(Decision.GO_ON, until)
        return Answer(Decision.PAUSE if reading.resumable else Decision.STOP)

    def _goes_on(self, trial: Trial) -> bool:
        if trial.progress.reading.resumable:
            closing = self._trials_left() <= 0 or not self._affordable(None, self._next_stop(0))
            return any(each is trial for each in self._deserving(closing))
        # It has no second chance, so it gets the benefit of the doubt.
        standing = self._standing(self._rung_of(trial))
        return any(each is trial for each in standing[: math.ceil(len(standing) / ETA)])

    def _deserving(self, closing: bool) -> Iterator[Trial]:
        """The trials that have earned their next rung, from the highest rung down."""
        for rung in reversed(self._rungs):
            standing = self._standing(rung)
            settled = closing and not any(t.running and t.progress.step < rung for t in self._trials)
            places = math.ceil(len(standing) / ETA) if settled or self._hurried() else len(standing) // ETA
            for trial in standing[:places]:
                if self._rung_of(trial) == rung and math.isfinite(self._loss(trial, rung)):
                    yield trial

    def _hurried(self) -> bool:
        """Whether time may run out with no trial trained to the end."""
        return self._spec.max_duration is not None and not any(
            trial.fate is Fate.FINISHED or trial.progress.step > self._end or self._finishing(trial)
            for trial in self._trials
        )

    def retire(self) -> list[int]:
        arrivals = min(self._trials_left(), self._room() // self._rungs[0]) if self._rungs else 0
        if not self._affordable(None, self._next_stop(0)) and not any(t.running for t in self._trials):
            arrivals = 0
        retired = []
        for rung in self._rungs:
            standing = self._standing(rung)
            arrivals += sum(t.running and t.progress.step < rung for t in self._trials)
            # However long the search goes on, later trials are no worse than earlier ones.
            entrants = min(len(standing) + arrivals, 2 * len(standing) + ETA**2)
            places = math.ceil(entrants / ETA)
            waiting = [t for t in standing if t.fate is Fate.PAUSED and self._rung_of(t) == rung]
            ahead = {t.number for t in standing[:places]}
            retired += [t.number for t in waiting if t.number not in ahead][_SPARED:]
            arrivals = sum(t.number in ahead for t in waiting) + min(arrivals, places)
        return retired

    def _standing(self, rung: int) -> list[Trial]:
        """The trials that have reached a rung, best first. On a tie, the earlier one keeps its place."""
        reached = (
            trial
            for trial in self._trials
            if trial.progress.step >= rung
            or trial.fate is Fate.FINISHED
            or (not trial.running and rung == self._rungs[0])
        )
        return sorted(reached, key=lambda trial: self._loss(trial, rung))

    @staticmethod
    def _loss(trial: Trial, rung: int) -> float:
        """A trial that went wrong later gives up its place at the rungs that it had passed."""
        if trial.fate is Fate.FAILED or math.isinf(trial.progress.loss_at(math.inf)):
            return math.inf
        return trial.progress.loss_at(rung)

    def _rung_of(self, trial: Trial) -> int:
        """The last rung that it has passed; the first, if it was paused on the way there."""
        return max((rung for rung in self._rungs if rung <= trial.progress.step), default=self._rungs[0])

    def _next_stop(self, step: float) -> int:
        return next((rung for rung in self._rungs if rung > step), self._end + 1)

    def _finishing(self, trial: Trial) -> bool:
        return trial.running and trial.until is not None and trial.until > self._end

    def _affordable(self, trial: Trial | None, until: float) -> bool:
        """Whether, after this move, the trial or any rival can still be trained to the end."""
        if self._spec.max_total_steps is None:
            return True
        room, rest = self._room(besides=trial), self._cost(trial, math.inf)
        if trial and trial.running and not trial.progress.reading.resumable:
            return rest <= room
        move = self._cost(trial, until) if self._can_pause(trial) else rest
        return max(rest, move + self._reserve(besides=trial)) <= room

    def _reserve(self, besides: Trial | None) -> float:
        """The steps that would finish the leader, or any one running trial that overtakes it."""
        needs = [
            self._cost(trial, math.inf) - self._claim(trial)
            for trial in self._trials
            if trial.running and trial.until is not None and trial is not besides
        ]
        for rung in reversed(self._rungs):
            if (standing := self._standing(rung)) and math.isfinite(self._loss(standing[0], rung)):
                if standing[0].fate is Fate.PAUSED and standing[0] is not besides:
                    needs.append(self._cost(standing[0], math.inf))
                break
        return max(needs, default=0)

    def _claim(self, trial: Trial) -> float:
        if trial.until is None:
            return 0
        return self._cost(trial, trial.until if self._can_pause(trial) else math.inf)

    def _can_pause(self, trial: Trial | None) -> bool:
        """If not, it holds the steps for a whole training, as it cannot wait for them later."""
        if trial and trial.progress.reading.curve:
            return trial.progress.reading.resumable
        return any(each.progress.reading.resumable for each in self._trials)

    def _cost(self, trial: Trial | None, until: float) -> float:
        """The steps from where a trial is, or from the start, to its first report from `until` on."""
        step, stride = trial.progress.step if trial else 0, self._stride(trial) or 1
        last = max(self._end, max((each.progress.step for each in self._trials), default=0))
        if until > self._end:
            return max(last - step, 0)
        return min(max(math.ceil((until - step) / stride), 1) * stride, max(last - step, 0))
