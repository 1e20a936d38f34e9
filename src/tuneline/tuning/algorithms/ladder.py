"""How the trials of a halving search stand at one moment, and which have earned more steps."""

import math
from bisect import bisect_right
from collections.abc import Hashable, Iterator
from functools import cached_property
from heapq import nsmallest

from tuneline.tuning.algorithms.base import Fate
from tuneline.tuning.algorithms.history import Trial
from tuneline.tuning.algorithms.merits import excess, merits
from tuneline.tuning.algorithms.outlook import Outlook
from tuneline.tuning.spec import SearchSpec

ETA = 4  # One trial in this many goes on from a rung.
_SPARED = 2  # Next in line at each rung, for a search that is resumed with a larger budget.
_NEAR = 0.2  # Of the diagonal of the space.


def rungs(spec: SearchSpec) -> list[int]:
    """The steps at which trials are compared. The end of a training is not among them."""
    assert spec.trial_steps
    step, found = spec.min_trial_steps or max(round(spec.trial_steps / ETA**2), 1), list[int]()
    while step < spec.trial_steps and (not found or step * 2 <= spec.trial_steps):
        found.append(step)
        step *= ETA
    return found


def stops(spec: SearchSpec) -> list[int]:
    """The rungs and the end of a training; none without halving."""
    return [*rungs(spec), spec.trial_steps] if spec.trial_steps else []


class Ladder:
    """It keeps what it works out, so a new one is needed when a trial has moved."""

    def __init__(self, trials: list[Trial], stops: list[int], other_objectives: int) -> None:
        self._trials, self._rungs, self._others = trials, stops[:-1], other_objectives
        self._stops = stops
        self._standings: dict[int, list[Trial]] = {}
        self._risks: dict[Trial, float] = {}

    @cached_property
    def best(self) -> Trial | None:
        """The trial that would win if the search ended now, unless it is likely to fail."""
        sound = (trial for trial in self._trials if math.isfinite(trial.loss_at(math.inf)))
        return min(
            sound,
            key=lambda t: (excess(t, self._others), self._risk(t), t.loss, -t.progress.step),
            default=None,
        )

    @cached_property
    def leader(self) -> Trial | None:
        """The first at the highest rung that has a sound trial."""
        firsts = (trial for rung in reversed(self._rungs) for trial in self._standing(rung)[:1])
        return next((trial for trial in firsts if math.isfinite(trial.loss_at(math.inf))), None)

    @cached_property
    def furthest(self) -> float:
        return max((trial.progress.step for trial in self._trials), default=0)

    @cached_property
    def origin(self) -> int:
        """The step before a trial's first: -1 for a trainer that counts from 0."""
        curves = (trial.progress.reading.curve for trial in self._trials)
        return -1 if next((curve[0][0] for curve in curves if curve), None) == 0 else 0

    @cached_property
    def _outlook(self) -> Outlook:
        return Outlook(self._trials, self._stops)

    def deserving(self, closing: bool) -> Iterator[Trial]:
        """The trials that have earned their next rung, from the highest rung down."""
        for rung in reversed(self._rungs):
            standing = self._standing(rung)
            settled = closing and not any(t.running and t.progress.step < rung for t in self._trials)
            places = math.ceil(len(standing) / ETA) if settled else len(standing) // ETA
            # A sampler that learns makes most new trials better than the old. They cannot all go on.
            if closing or self._gone_from(rung) < places:
                yield from (t for t in self._waiting(standing[:places], rung) if closing or not self._risk(t))

    def waiting(self) -> Iterator[Trial]:
        """Every sound trial that could go on, from the highest rung down and the best first."""
        for rung in reversed(self._rungs):
            yield from self._waiting(self._standing(rung), rung)

    def reprieves(self, trial: Trial) -> bool:
        """Whether a trial that cannot pause goes on. With no second chance, doubt is in its favour."""
        standing = self._standing(rung := self._rung_of(trial))
        places = math.ceil(len(standing) / ETA)
        return trial in standing[: places if self._gone_from(rung) < places else 1]

    def hopeless(self, newcomers: float) -> Iterator[Trial]:
        """The paused trials that are too far behind to go on, with at most so many trials still to start."""
        arrivals = newcomers
        for rung in self._rungs:
            standing = self._standing(rung)
            arrivals += sum(t.running and t.progress.step < rung for t in self._trials)
            # However long the search goes on, later trials are no worse than earlier ones.
            places = math.ceil(min(len(standing) + arrivals, 2 * len(standing) + ETA**2) / ETA)
            behind = [t for t in standing[places:] if t.fate is Fate.PAUSED and self._rung_of(t) == rung]
            yield from (trial for trial in behind[_SPARED:] if trial is not self.best)
            arrivals = len(self._waiting(standing[:places], rung)) + min(arrivals, places)

    def _waiting(self, trials: list[Trial], rung: int) -> list[Trial]:
        return [t for t in trials if self._rung_of(t) == rung and math.isfinite(t.loss_at(math.inf))]

    def _gone_from(self, rung: int) -> int:
        """A trial that went wrong later gives its place back."""

        def gone(trial: Trial) -> bool:
            step = trial.progress.step
            if trial.running and trial.until is not None and trial.until > step:
                return True
            return step > rung if trial.fate is Fate.FINISHED else self._rung_of(trial) > rung

        return sum(gone(t) and math.isfinite(t.loss_at(rung)) for t in self._standing(rung))

    def _standing(self, rung: int) -> list[Trial]:
        """The trials that have reached a rung, best first. On a tie, the earlier one keeps its place."""
        if rung not in self._standings:
            reached = [
                trial
                for trial in self._trials
                if (trial.progress.step >= rung or (not trial.running and rung == self._rungs[0]))
                and not self._ended_short(trial, rung)
            ]
            originals: dict[Hashable, Trial] = {}
            outlooks = {t: self._outlook(t, rung) for t in reached if math.isfinite(t.loss_at(rung))}
            merit = merits(outlooks, rung, self._others)

            def rank(trial: Trial) -> tuple[float, ...]:
                if trial not in merit:
                    return (math.inf,)
                # One that repeats another's curves exactly is likely the same training, with nothing to add.
                curves = tuple(each.curve_to(rung) for each in (trial.progress, *trial.progress.also))
                return originals.setdefault(curves, trial) is not trial, self._risk(trial), *merit[trial]

            self._standings[rung] = sorted(reached, key=rank)
        return self._standings[rung]

    def _ended_short(self, trial: Trial, rung: int) -> bool:
        """A trial that ended by itself before the next rung takes no other's place there."""
        return trial.fate is Fate.FINISHED and rung < self._rungs[-1] and self._rung_of(trial) <= rung

    @cached_property
    def _tried_out(self) -> list[Trial]:
        """The trials that finished, or failed beyond the first rung; none unless several failed so."""
        first = self._rungs[0] if self._rungs else math.inf
        failed = [t for t in self._trials if t.fate is Fate.FAILED and t.progress.step > first]
        return [*failed, *(t for t in self._trials if t.fate is Fate.FINISHED)] if len(failed) > 1 else []

    def _risk(self, trial: Trial) -> float:
        """0, unless the two nearest that were tried out failed, one close by: the closer, the higher."""
        if not self._tried_out or trial.fate is Fate.FINISHED:
            return 0
        if trial not in self._risks:
            near = nsmallest(
                2, ((math.dist(trial.positions, t.positions), t.fate is Fate.FAILED) for t in self._tried_out)
            )
            doomed = all(failed for _, failed in near) and near[0][0] < _NEAR * len(trial.positions) ** 0.5
            self._risks[trial] = 1 / (1 + near[0][0]) if doomed else 0
        return self._risks[trial]

    def _rung_of(self, trial: Trial) -> int:
        """The last rung that it has passed; the first, if it was paused on the way there."""
        return self._rungs[max(bisect_right(self._rungs, trial.progress.step) - 1, 0)]
