"""Trials that run to their own end, unless median stopping or the budget of steps cuts them short."""

import math
from statistics import median

from tuneline.outcomes import Decision
from tuneline.tuning.algorithms.base import Answer, Curve, Fate, Proposal
from tuneline.tuning.algorithms.history import Progress, Sampler, Trial
from tuneline.tuning.algorithms.scheduler import Scheduler
from tuneline.tuning.spec import SearchSpec


class WholeTrials(Scheduler):
    def __init__(self, spec: SearchSpec, sampler: Sampler, seed: int) -> None:
        super().__init__(spec, sampler, seed)
        self.counts_reports = spec.median_stop is not None

    def _propose(self) -> Proposal | None:
        until = math.inf
        if self._spec.max_total_steps is not None:
            stride, room = self._stride(), self._room()
            if not stride and not self._lengths() and any(t.running for t in self._trials):
                return None  # Nobody knows yet how many steps a trial takes before its first report.
            if room < max(min(self._lengths(), default=0), stride, 1):
                return None
            until = self._allowance(Progress(), stride, room)
        if (rule := self._spec.median_stop) and self._median() is not None:
            until = min(until, rule.start_step)
        return self._new_trial(None if math.isinf(until) else until)

    def _answer(self, trial: Trial) -> Answer:
        curve, rule, until = trial.progress.reading.curve, self._spec.median_stop, math.inf
        if rule and (threshold := self._median()) is not None:
            if len(curve) < rule.start_step:
                until = rule.start_step
            elif trial.until == rule.start_step and _best(curve) > threshold:
                return Answer(Decision.STOP)
        if self._spec.max_total_steps is not None:
            stride, room = self._stride(trial), self._room(besides=trial)
            if room < stride:
                return Answer(Decision.STOP)
            until = min(until, self._allowance(trial.progress, stride, room))
        return Answer(Decision.GO_ON, None if math.isinf(until) else until)

    def _claim(self, trial: Trial) -> float:
        if trial.until is None:
            return 0
        stride, ahead = self._stride(trial) or 1, trial.until - self._place(trial.progress)
        return max(math.ceil(ahead if self.counts_reports else ahead / stride), 1) * stride

    def _allowance(self, progress: Progress, stride: float, room: float) -> float:
        """An `until` just past the longest trial so far, or twice as far as this one has come."""
        if not stride:
            return 1
        wanted = max(max(self._lengths(), default=0) + stride - progress.step, progress.step, stride)
        reports = min(wanted, room) // stride
        return self._place(progress) + (reports if self.counts_reports else reports * stride)

    def _place(self, progress: Progress) -> float:
        return len(progress.reading.curve) if self.counts_reports else progress.step

    def _lengths(self) -> list[float]:
        return [trial.progress.step for trial in self._trials if trial.fate is Fate.FINISHED]

    def _median(self) -> float | None:
        """Of the finished trials' best early losses; None while there are too few."""
        rule = self._spec.median_stop
        assert rule
        curves = (trial.progress.reading.curve for trial in self._trials if trial.fate is Fate.FINISHED)
        losses = [_best(curve[: rule.start_step]) for curve in curves if curve]
        return median(losses) if len(losses) >= rule.min_trials_required else None


def _best(curve: Curve) -> float:
    return min((loss for _, loss in curve if loss is not None), default=math.inf)
