"""The loop that carries out a run.

An assignment is stored before its unit hears of it, and an answer or a result is created only once. So a
driver may be killed at any point, and the next one neither loses a task nor repeats a finished one.
"""

import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from tuneline.errors import NotFound, SetupError, StoreError
from tuneline.jobs.base import Backend
from tuneline.jobs.driver.ledger import Ledger
from tuneline.jobs.driver.observers import Observer
from tuneline.jobs.driver.source import Source
from tuneline.layout import RunFolder
from tuneline.outcomes import CANCELLED, LAPSED, PENDING, RUNNING, Outcome, Reason, State
from tuneline.records import Assignment, Events, Interim, Run, Task
from tuneline.runtime.recorder import record_loss
from tuneline.runtime.vitals import SILENCE_SECONDS, silent

_IDLE_SECONDS = 3.0  # Long enough to bridge a canary or a rung, short enough not to sit on an accelerator.
_LOST = Outcome(State.FAILED, Reason.LOST, "Its runner went away without leaving a result.")
_STOPPED = Outcome(State.FAILED, Reason.PREEMPTED, "It was stopped.")


@dataclass
class _Unit:
    tasks: list[Task] = field(default_factory=list)
    assigned: int = 0
    full: bool = False  # It takes no more work.
    unstarted: Assignment | None = None
    stopped: bool = False
    running_since: float | None = None
    idle_since: float = 0.0
    listen_at: float = 0.0
    heard: dict[int, bytes] = field(default_factory=dict)  # The last interim record of each task.
    heard_at: float = field(default_factory=time.monotonic)
    health: Outcome = RUNNING  # As its runner last told it, unless that has fallen silent.


class Driver:
    def __init__(
        self,
        run: Run,
        folder: RunFolder,
        source: Source,
        backend: Backend | None,
        observers: Sequence[Observer] = (),
    ) -> None:
        """Without a backend it only closes the account of a cancelled run whose units are gone."""
        self._run, self._folder, self._backend = run, folder, backend
        self._ledger = Ledger(run, folder, source)
        unfinished, self._next_unit = self._ledger.restore()
        self._units = {name: _Unit(tasks, full=True) for name, tasks in unfinished.items()}
        self._summary = folder.summary_writer()
        self._observers, self._published = observers, run.first_status()
        self._halt: Outcome | None = None
        self._tick = 0.1 if folder.store.folder else 0.5
        self._next_check = self._next_summary = 0.0
        self._changed = self._ranking_moved = True

    def drive(self) -> None:
        wait = 0.0
        while True:
            try:
                # States first: a unit that has ended by now has stored whatever result it will.
                states = self._backend.units(wait) if self._backend else {}
                self._collect(states)
                self._halt = self._halt or self._outside_halt() or self._ledger.source.halt
                if self._backend:
                    if not self._halt:
                        self._dispatch(self._backend)
                        self._retire()
                    self._release(self._backend)
                if not self._units:
                    break
            except StoreError:
                raise
            except SetupError as error:
                self._stall(error)
            if self._changed and time.monotonic() >= self._next_summary:
                self._publish()
            for observer in self._observers:
                observer.see(self._published)
            wait = self._tick
        self._folder.store.delete_tree(self._folder.cache_prefix)
        status = self._ledger.close(self._halt)
        status.finished = time.time()
        for observer in self._observers:
            observer.close(status)
        self._summary.write(status)

    def _collect(self, states: dict[str, Outcome]) -> None:
        for name in states.keys() - self._units.keys():
            self._units[name] = _Unit(full=True)  # An earlier driver's, with nothing left to do.
        for name, unit in list(self._units.items()):
            if unit.unstarted and not self._halt and name not in states:
                continue
            state = states.get(name, _LOST)
            ended = state.state.final
            # A job that shrank can commit while a lost host's replacement still waits for a node.
            polled = self._run.settings.backend == "local" or self._run.options.hosts > 1
            if unit.tasks and (ended or not unit.full or polled):
                self._take_results(unit, state if ended else None)
            if unit.tasks:
                if state.state is State.RUNNING:
                    self._listen(unit)
                else:
                    unit.heard_at = time.monotonic()
                self._show(unit, unit.health if state == RUNNING else state)
            unit.full |= ended
            if name not in states:
                del self._units[name]

    def _take_results(self, unit: _Unit, ended: Outcome | None) -> None:
        while unit.tasks:
            task = unit.tasks[0]
            attempt = self._folder.attempt(task.name, task.attempt)
            if attempt is None:
                if ended is None:
                    return
                loss = (
                    _STOPPED
                    if unit.stopped or self._halt
                    else ended
                    if ended.state is State.FAILED
                    else _LOST
                )
                attempt = record_loss(self._folder, self._run, task, loss, unit.running_since)
            self._ledger.end(unit.tasks.pop(0), attempt)
            if self._halt and attempt.reason is Reason.PREEMPTED:
                self._ledger.tasks[task.index].outcome = PENDING  # The run's own end stopped it.
            unit.idle_since, self._changed, self._ranking_moved = time.monotonic(), True, True

    def _listen(self, unit: _Unit) -> None:
        """Read how a running task stands: often if it may be waiting for an answer, and else now and then."""
        store, due = self._folder.store, time.monotonic() >= unit.listen_at
        if due:
            unit.listen_at = time.monotonic() + store.pace
        for task in unit.tasks:
            if due or task.gate:
                key = self._folder.interim_key(task.name, task.attempt)
                try:
                    data = store.get(key)
                except NotFound:
                    continue
                if data != unit.heard.get(task.index):
                    unit.heard[task.index], unit.heard_at, self._changed = data, time.monotonic(), True
                    with self._folder.past_damage("It is passed over."):
                        interim = Interim.from_bytes(data, store.uri(key))
                        unit.health = interim.outcome
                        self._ledger.hear(task, interim)
        # The pod of an Experiment's own trial has no runner, and so no heartbeat.
        beats = self._run.has_trainer or self._run.settings.backend == "local"
        quiet = time.monotonic() - unit.heard_at
        if beats and quiet > SILENCE_SECONDS and not unit.health.reason:
            unit.health = silent(unit.tasks[0].name, time.time() - quiet, "no word from its runner")

    def _show(self, unit: _Unit, state: Outcome) -> None:
        if state.state is State.RUNNING and unit.running_since is None:
            unit.running_since = time.time()
        for task in unit.tasks:
            status = self._ledger.tasks[task.index]
            if status.outcome != state:
                status.outcome, status.started, self._changed = (
                    state,
                    status.started or unit.running_since,
                    True,
                )
            if self._run.options.hosts > 1:
                key = f"{self._folder.attempt_prefix(task.name, task.attempt)}/events.json"
                if (news := Events.read(self._folder.store, key)) and news.events != status.events:
                    status.events, self._changed = news.events, True

    def _outside_halt(self) -> Outcome | None:
        if time.monotonic() < self._next_check:
            return None
        self._next_check = time.monotonic() + self._tick
        if request := self._folder.cancellation():
            cancelled = request.reason is CANCELLED.reason
            return CANCELLED if cancelled else Outcome(State.FAILED, request.reason, request.message)
        if (lease := self._folder.lease()) and lease.time < time.time():
            return LAPSED
        return None

    def _dispatch(self, backend: Backend) -> None:
        for name, unit in self._units.items():
            if unit.unstarted:
                self._start(backend, name, unit, unit.unstarted)
        while sum(bool(unit.tasks) for unit in self._units.values()) < self._run.max_concurrent:
            tasks: list[Task] = []
            while len(tasks) < self._run.options.pack and (task := self._ledger.next_task()):
                tasks.append(task)
            if not tasks:
                return
            name = self._free_unit()
            self._assign(backend, name, self._units[name], tasks)

    def _retire(self) -> None:
        if self._ranking_moved:
            self._ranking_moved = False
            self._ledger.retire()

    def _free_unit(self) -> str:
        for name, unit in self._units.items():
            if not unit.tasks and not unit.full:
                return name
        name, self._next_unit = f"u{self._next_unit}", self._next_unit + 1
        self._units[name] = _Unit()
        return name

    def _assign(self, backend: Backend, name: str, unit: _Unit, tasks: list[Task]) -> None:
        alone = self._run.count == 1 or self._run.options.hosts > 1
        unit.full = alone or unit.assigned + 1 == backend.tasks_per_unit
        assignment = Assignment(tasks=tasks, last=unit.full)
        key = self._folder.assignment_key(name, unit.assigned)
        if not assignment.create(self._folder.store, key):
            raise SystemExit(f"Another driver has taken over {self._run.id}.")
        unit.tasks, unit.running_since, self._changed = list(tasks), None, True
        unit.assigned += 1
        unit.heard, unit.listen_at = {}, time.monotonic() + self._folder.store.pace
        unit.heard_at, unit.health = time.monotonic(), RUNNING
        for task in tasks:
            self._ledger.begin(task)
        if unit.assigned > 1:
            backend.wake(name)
            self._show(unit, RUNNING)
        # A trial's result means nothing without its values. A batch has those among its inputs.
        if self._run.kind == "experiment":
            self._folder.store.sync(key)
        if unit.assigned == 1:
            self._start(backend, name, unit, assignment)

    def _start(self, backend: Backend, name: str, unit: _Unit, first: Assignment) -> None:
        unit.unstarted = first
        backend.start(name, first)
        unit.unstarted = None

    def _release(self, backend: Backend) -> None:
        busy = any(unit.tasks for unit in self._units.values())
        for name, unit in self._units.items():
            spare = unit.full or not busy or time.monotonic() - unit.idle_since > _IDLE_SECONDS
            if not unit.stopped and (self._halt or (spare and not unit.tasks)):
                backend.stop(name)
                unit.stopped = unit.full = True

    def _stall(self, error: SetupError) -> None:
        """The backend refused or cannot be reached. Say so on the tasks that wait for it, and try again."""
        for unit in self._units.values():
            if unit.unstarted:
                self._show(unit, Outcome.of_error(error, State.PENDING))
        print(error, file=sys.stderr)
        self._halt = self._halt or self._outside_halt()
        time.sleep(1)

    def _publish(self) -> None:
        began = time.monotonic()
        self._published = self._ledger.summary()
        self._summary.write(self._published)
        # Summing up grows with the run, so keep it to a small share of the time.
        self._next_summary = began + max(self._tick, 20 * (time.monotonic() - began))
        self._changed = False
