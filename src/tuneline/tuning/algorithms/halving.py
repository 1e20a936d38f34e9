"""Asynchronous successive halving: trials pause at rungs, and the best of each rung go on to the next."""

import math
from collections.abc import Iterator

from tuneline.outcomes import Decision
from tuneline.tuning.algorithms.base import Answer, Fate, Proposal
from tuneline.tuning.algorithms.history import Sampler, Trial
from tuneline.tuning.algorithms.ladder import ETA, Ladder, rungs
from tuneline.tuning.algorithms.scheduler import Scheduler
from tuneline.tuning.spec import SearchSpec

_UNHURRIED = 1 / 4  # Of max_duration. The first trials are seldom worth a whole training.


class Halving(Scheduler):
    """Gives the trials the steps that the ladder says they have earned, as far as the budget goes."""

    def __init__(self, spec: SearchSpec, sampler: Sampler, seed: int) -> None:
        super().__init__(spec, sampler, seed)
        assert spec.trial_steps
        self._rungs, self._end = rungs(spec), spec.trial_steps
        self._changed()

    def _changed(self) -> None:
        self._ladder = Ladder(self._trials, [*self._rungs, self._end], len(self._spec.other_objectives))

    def _propose(self) -> Proposal | None:
        return self._promotion(closing=False) or self._start() or self._promotion(closing=True)

    def _start(self) -> Proposal | None:
        return self._new_trial(self._next_stop(0)) if self._can_start() else None

    def _can_start(self) -> bool:
        untried = self._trials_left() > 0 and not self._history.covered
        return untried and self._affordable(None, self._next_stop(0))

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
        elif math.isinf(trial.loss_at(step)):
            return Answer(Decision.STOP)
        else:
            until, deserves = self._next_stop(step), step >= self._end or self._goes_on(trial)
        if deserves and (step >= self._end or self._affordable(trial, until)):
            return Answer(Decision.GO_ON, until)
        return Answer(Decision.PAUSE if reading.resumable else Decision.STOP)

    def _goes_on(self, trial: Trial) -> bool:
        if not trial.progress.reading.resumable:
            return trial is self._ladder.best or self._ladder.reprieves(trial)
        # A better trial that waits for the same place is resumed instead.
        rivals = (
            each
            for each in self._deserving(closing=not self._can_start())
            if each is trial or (each.fate is Fate.PAUSED and each.progress.step == trial.progress.step)
        )
        return next(rivals, None) is trial

    def _deserving(self, closing: bool) -> Iterator[Trial]:
        """The best trial does not wait its turn if it has beaten a whole training, or time may run out."""
        finished = any(trial.fate is Fate.FINISHED for trial in self._trials)
        hurried = self._seconds >= _UNHURRIED * (self._spec.max_duration or math.inf)
        if (best := self._ladder.best) and (finished or hurried):
            yield best
        yield from self._ladder.deserving(closing)
        if best and closing and not any(t.running and t is not best for t in self._trials):
            yield best
        if closing and (self._has_spare_budget() or self._has_only_a_remainder()):
            yield from self._ladder.waiting()

    def _has_spare_budget(self) -> bool:
        """Whether every point of the space has been started, with much of the budget still to spend."""
        spec, size = self._spec, len(self._trials)
        ample = spec.max_total_steps or spec.max_duration or (spec.max_trials or 0) >= ETA * size
        return self._history.covered and bool(ample)

    def _has_only_a_remainder(self) -> bool:
        """Whether too few steps are left for a new trial, though they may finish a paused one."""
        return self._steps_left() < self._cost(None, math.inf)

    def retire(self) -> list[int]:
        if not self._rungs or self._has_spare_budget():
            return []
        over = not self._can_start() and not any(trial.running for trial in self._trials)
        newcomers = 0 if over else min(self._trials_left(), self._room() / self._rungs[0])
        return [trial.number for trial in self._ladder.hopeless(newcomers)]

    def _next_stop(self, step: float) -> int:
        return next((rung for rung in self._rungs if rung > step), self._end + 1)

    def _affordable(self, trial: Trial | None, until: float) -> bool:
        """Whether, after this move, the trial or any rival can still be trained to the end."""
        if self._spec.max_total_steps is None:
            return True
        room, rest = self._room(besides=trial), self._cost(trial, math.inf)
        if len(self._trials) == 1 and trial:
            room -= self._ladder.origin  # It was let in before it was known to count from 0.
        if trial and trial.running and not trial.progress.reading.resumable:
            return rest <= room
        move = self._cost(trial, until) if self._can_pause(trial) else rest
        return max(rest, move + self._reserve(besides=trial)) <= room

    def _reserve(self, besides: Trial | None) -> float:
        """The steps that would finish the best trial, the leader, or a running one that overtakes them."""
        rivals = [t for t in self._trials if t.running and t.until is not None]
        if besides is not (best := self._ladder.best):
            rivals += [t for t in (best, self._ladder.leader) if t and t.fate in (Fate.PAUSED, None)]
        return max((self._cost(t, math.inf) - self._claim(t) for t in rivals if t is not besides), default=0)

    def _claim(self, trial: Trial) -> float:
        if trial.until is None or not trial.running:
            return 0
        return self._cost(trial, trial.until if self._can_pause(trial) else math.inf)

    def _can_pause(self, trial: Trial | None) -> bool:
        """If not, it holds the steps for a whole training, as it cannot wait for them later."""
        if trial and trial.progress.reading.curve:
            return trial.progress.reading.resumable
        return any(each.progress.reading.resumable for each in self._trials)

    def _cost(self, trial: Trial | None, until: float) -> float:
        """The steps from where a trial is, or from the start, to its first report from `until` on."""
        step = trial.progress.step if trial and trial.progress.reading.curve else self._ladder.origin
        rest = max(max(self._end, self._ladder.furthest) - step, 0)
        if until > self._end:
            return rest
        stride = self._stride(trial) or 1
        return min(max(math.ceil((until - step) / stride), 1) * stride, rest)
