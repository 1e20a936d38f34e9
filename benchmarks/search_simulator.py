"""A driver and its workers in one process, on a clock of steps. The algorithms' tests use it too."""

import heapq
import json
import math
import random
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from tuneline.outcomes import Decision
from tuneline.records import Objective
from tuneline.tuning.algorithms.base import Fate, Proposal, Reading
from tuneline.tuning.algorithms.ladder import stops
from tuneline.tuning.algorithms.registry import open_algorithm
from tuneline.tuning.algorithms.transfer import Tried, transfer
from tuneline.tuning.spec import SearchSpec


def minimizing(space, algorithm="auto", **options):
    objective = Objective(name="loss", direction="minimize")
    return SearchSpec(space=space, objective=objective, algorithm=algorithm, **options)


@dataclass
class Trainer:
    """`losses(point)` gives a loss for each report. NaN diverges, and an exception in the list crashes.

    `also(point)` gives the values of further metrics at each report, by name.
    """

    losses: Callable
    stride: int = 1
    first: int = 1  # The number of its first report.
    saves: bool = True
    loads: bool = True
    reports: bool = True
    also: Callable = lambda point: {}


@dataclass
class Trial:
    proposal: Proposal
    losses: list
    also: dict
    curve: list = field(default_factory=list)
    done: int = 0  # The reports that its process has behind it.
    spent: int = 0
    fate: Fate | None = None
    forgot: bool = False  # It has been seen to start again.
    journal: list = field(default_factory=list)  # What a store would hold of it.

    @property
    def point(self):
        return self.proposal.point

    @property
    def step(self):
        return self.curve[-1][0] if self.curve else 0

    @property
    def loss(self):
        return min((loss for _, loss in self.curve if loss is not None), default=None)


class Simulation:
    """`preemption` and `death` are the chances, at each report, of losing the worker and the driver."""

    def __init__(self, spec, trainer, seed=0, workers=1, preemption=0.0, death=0.0, duration=math.inf):
        self.spec, self.trainer, self.seed, self.workers = spec, trainer, seed, workers
        self.trials, self.proposals, self.time, self.spent = [], [], 0, 0
        self.seen = []  # Each report: the time, the steps spent by then, and the loss.
        self.algorithm = open_algorithm(spec, seed)
        self._preemption, self._death, self._duration = preemption, death, duration
        self._weather, self._mortality = random.Random(seed), random.Random(-seed - 1)
        self._due = []

    def run(self):
        self._fill()
        while self._due and self._due[0][0] <= self._duration:
            self.time, number = heapq.heappop(self._due)
            self.algorithm.tell_time(self.time)
            changed = self._advance(self.trials[number])
            if self._mortality.random() < self._death:
                self.replay()
            if changed:
                self._fill()
        self._retire()
        return self

    def as_earlier(self, space):
        """What a search of this space learns from it as a warm start."""
        tried = [Tried(trial.point, trial.fate, trial.journal[-1][1]) for trial in self.trials]
        return transfer("earlier", tried, stops(self.spec), space)

    def replay(self):
        self.algorithm = open_algorithm(self.spec, self.seed)
        self.algorithm.tell_time(self.time)
        for trial in self.trials:
            for entry in trial.journal:
                if isinstance(entry, Proposal):
                    self.algorithm.adopt(entry)
                else:
                    self.algorithm.tell(trial.proposal.trial, *entry)
            if trial.fate is None:
                self.algorithm.adopt(trial.proposal)

    def _fill(self):
        while len(self._due) < self.workers and (proposal := self.algorithm.ask()):
            proposal = replace(proposal, notes=json.loads(json.dumps(proposal.notes)))
            self.proposals.append(proposal)
            if proposal.trial == len(self.trials):
                self.trials.append(
                    Trial(
                        proposal, list(self.trainer.losses(proposal.point)), self.trainer.also(proposal.point)
                    )
                )
            else:
                assert self.trials[proposal.trial].fate is Fate.PAUSED, "Only a paused trial can be resumed."
            trial = self.trials[proposal.trial]
            trial.proposal, trial.fate = proposal, None
            trial.journal.append(proposal)
            self._launch(trial)

    def _launch(self, trial):
        if not (self.trainer.saves and self.trainer.loads):
            trial.done = 0
        self._train(trial)

    def _train(self, trial):
        steps = self.trainer.stride if trial.done < len(trial.losses) else 0
        heapq.heappush(self._due, (self.time + steps, trial.proposal.trial))

    def _advance(self, trial):
        """Take a trial to its next report or its end. Says whether the algorithm has heard anything."""
        if trial.done == len(trial.losses):
            return self._end(trial, Fate.FAILED if trial.loss is None else Fate.FINISHED)
        loss = trial.losses[trial.done]
        if isinstance(loss, Exception):
            return self._end(trial, Fate.FAILED)
        came_back = trial.done < len(trial.curve)
        trial.forgot |= came_back
        loss = float(loss) if math.isfinite(loss) else None
        trial.curve[trial.done :] = [((trial.done + self.trainer.first) * self.trainer.stride, loss)]
        trial.done += 1
        trial.spent += self.trainer.stride
        self.spent += self.trainer.stride
        self.seen.append((self.time, self.spent, math.inf if loss is None else loss))

        until, place = trial.proposal.until, trial.done if self.algorithm.counts_reports else trial.step
        asks = self.trainer.reports and (came_back or (until is not None and place >= until))
        if asks:
            reading = self._reading(trial)
            answer = self.algorithm.observe(trial.proposal.trial, reading)
            if answer.decision is Decision.PAUSE:
                assert reading.resumable, "A trial without a checkpoint cannot pause."
                return self._end(trial, Fate.PAUSED)
            if answer.decision is Decision.STOP:
                return self._end(trial, Fate.STOPPED)
            trial.proposal = replace(trial.proposal, until=answer.until)
        if trial.done < len(trial.losses) and self._weather.random() < self._preemption:
            self._tell(trial, Fate.INTERRUPTED)
            self._launch(trial)
        else:
            self._train(trial)
        return asks

    def _reading(self, trial):
        also = [self._other_reading(trial, goal) for goal in self.spec.also]
        if not self.trainer.reports:
            return Reading(loss=trial.loss, also=[Reading(loss=each.loss) for each in also])
        resumable = self.trainer.saves and bool(trial.curve) and not trial.forgot
        return Reading(tuple(trial.curve), trial.loss, trial.spent, resumable, also=also)

    def _other_reading(self, trial, goal):
        """Its value counts where the objective's does."""
        values = zip(trial.curve, trial.also[goal.name], strict=False)
        curve = tuple((step, goal.loss(value)) for (step, _), value in values)
        best = [loss for _, loss in trial.curve].index(trial.loss) if curve else None
        return Reading(curve, None if best is None else curve[best][1], score="last")

    def _tell(self, trial, fate):
        reading = self._reading(trial)
        entry = fate, replace(reading, loss=None) if fate is Fate.FAILED else reading
        trial.journal.append(entry)
        self.algorithm.tell(trial.proposal.trial, *entry)

    def _end(self, trial, fate):
        diverged = fate is not Fate.PAUSED and trial.curve and trial.curve[-1][1] is None
        trial.fate = fate = Fate.FAILED if diverged else fate
        self._tell(trial, fate)
        self._retire()
        return True

    def _retire(self):
        for number in self.algorithm.retire():
            trial = self.trials[number]
            assert trial.fate is Fate.PAUSED, "Only a paused trial can be retired."
            trial.fate = Fate.STOPPED
            self._tell(trial, Fate.STOPPED)
