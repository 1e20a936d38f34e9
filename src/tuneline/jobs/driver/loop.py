"""The loop that carries out a run: `python -m tuneline.jobs.driver.loop RUN_ID`.

An assignment is stored before its unit hears of it, and a result is created only once. So a driver may be
killed at any point, and the next one neither loses a task nor repeats a finished one.
"""

import sys
import time
from dataclasses import dataclass, field

from tuneline.errors import SetupError, StoreError, TunelineError
from tuneline.jobs.base import Backend, UnitState, open_backend
from tuneline.jobs.driver.ledger import Ledger
from tuneline.jobs.driver.task_sources import CANCELLED, LAPSED, OUT_OF_TIME, Verdict, open_source
from tuneline.layout import RunFolder
from tuneline.records import Assignment, Attempt, Events, Marker, Run, State, Task
from tuneline.store import PatientStore

_IDLE_SECONDS = 3.0  # Long enough to bridge a canary or a rung, short enough not to sit on an accelerator.
_LOST = UnitState(State.FAILED, "Lost", "Its runner went away without leaving a result.")


@dataclass
class _Unit:
    tasks: list[Task] = field(default_factory=list)
    assigned: int = 0
    full: bool = False  # It takes no more work.
    unstarted: Assignment | None = None
    stopped: bool = False
    running_since: float | None = None
    idle_since: float = 0.0


class Driver:
    def __init__(self, run: Run, folder: RunFolder, backend: Backend | None) -> None:
        """Without a backend it only closes the account of a cancelled run whose units are gone."""
        self._run, self._folder, self._backend = run, folder, backend
        self._ledger = Ledger(run, folder, open_source(run, folder))
        unfinished, self._next_unit = self._ledger.restore()
        self._units = {name: _Unit(tasks, full=True) for name, tasks in unfinished.items()}
        self._verdict: Verdict | None = None
        self._tick = 0.1 if folder.store.folder else 0.5
        self._next_check = self._next_summary = 0.0
        self._changed = True

    def drive(self) -> None:
        wait = 0.0
        while True:
            try:
                # States first: a unit that has ended by now has stored whatever result it will.
                states = self._backend.units(wait) if self._backend else {}
                self._collect(states)
                self._verdict = self._verdict or self._ledger.source.verdict or self._outside_verdict()
                if self._backend:
                    if not self._verdict:
                        self._dispatch(self._backend)
                    self._retire(self._backend)
                if not self._units:
                    break
            except StoreError:
                raise
            except SetupError as error:
                self._stall(error)
            if self._changed and time.monotonic() >= self._next_summary:
                self._publish()
            wait = self._tick
        self._folder.store.delete_tree(self._folder.cache_prefix)
        status = self._ledger.close(self._verdict)
        status.finished = time.time()
        status.write(self._folder.store, self._folder.summary_key)

    def _collect(self, states: dict[str, UnitState]) -> None:
        for name in states.keys() - self._units.keys():
            self._units[name] = _Unit(full=True)  # An earlier driver's, with nothing left to do.
        for name, unit in list(self._units.items()):
            if unit.unstarted and not self._verdict and name not in states:
                continue
            state = states.get(name, _LOST)
            ended = state.state.final
            # A job that shrank can commit while a lost host's replacement still waits for a node.
            polled = self._run.settings.backend == "local" or self._run.options.hosts > 1
            if unit.tasks and (ended or not unit.full or polled):
                self._take_results(unit, state if ended else None)
            if unit.tasks:
                self._show(unit, state)
            unit.full |= ended
            if name not in states:
                del self._units[name]

    def _take_results(self, unit: _Unit, ended: UnitState | None) -> None:
        while unit.tasks:
            task = unit.tasks[0]
            attempt = self._folder.attempt(task.name, task.attempt)
            if attempt is None and ended is None:
                return
            if attempt is None:
                self._epitaph(unit, ended or _LOST).create(
                    self._folder.store, self._folder.result_key(task.name, task.attempt)
                )
                continue  # Read it back: a runner that was slow to die may have been first.
            self._ledger.end(unit.tasks.pop(0), attempt)
            unit.idle_since, self._changed = time.monotonic(), True

    def _epitaph(self, unit: _Unit, state: UnitState) -> Attempt:
        """The result of an attempt whose runner could not write one."""
        if unit.stopped or self._verdict:
            state = UnitState(State.FAILED, "Preempted", "It was stopped.")
        elif state.state is not State.FAILED:
            state = _LOST
        now = time.time()
        return Attempt(
            state=State.FAILED,
            reason=state.reason,
            message=state.message,
            exit_code=state.exit_code,
            started=unit.running_since or now,
            finished=now,
        )

    def _show(self, unit: _Unit, state: UnitState) -> None:
        if state.state is State.RUNNING and unit.running_since is None:
            unit.running_since = time.time()
        for task in unit.tasks:
            status = self._ledger.tasks[task.index]
            if (status.state, status.reason, status.message) != (state.state, state.reason, state.message):
                status.state, status.reason, status.message = state.state, state.reason, state.message
                status.started = status.started or unit.running_since
                self._changed = True
            if self._run.options.hosts > 1:
                key = f"{self._folder.attempt_prefix(task.name, task.attempt)}/events.json"
                if (news := Events.read(self._folder.store, key)) and news.events != status.events:
                    status.events, self._changed = news.events, True

    def _outside_verdict(self) -> Verdict | None:
        if time.monotonic() < self._next_check:
            return None
        self._next_check = time.monotonic() + self._tick
        run, store = self._run, self._folder.store
        if request := Marker.read(store, self._folder.cancel_key):
            cancelled = request.reason == CANCELLED.reason
            return CANCELLED if cancelled else Verdict(State.FAILED, request.reason, request.message)
        if (lease := Marker.read(store, self._folder.lease_key)) and lease.time < time.time():
            return LAPSED
        if run.max_duration and time.time() > run.created + run.max_duration:
            return OUT_OF_TIME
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
        if not assignment.create(self._folder.store, self._folder.assignment_key(name, unit.assigned)):
            raise SystemExit(f"Another driver has taken over {self._run.id}.")
        unit.tasks, unit.running_since, self._changed = list(tasks), None, True
        unit.assigned += 1
        for task in tasks:
            self._ledger.begin(task)
        if unit.assigned == 1:
            self._start(backend, name, unit, assignment)
        else:
            backend.wake(name)
            self._show(unit, UnitState(State.RUNNING))

    def _start(self, backend: Backend, name: str, unit: _Unit, first: Assignment) -> None:
        unit.unstarted = first
        backend.start(name, first)
        unit.unstarted = None

    def _retire(self, backend: Backend) -> None:
        busy = any(unit.tasks for unit in self._units.values())
        for name, unit in self._units.items():
            spare = unit.full or not busy or time.monotonic() - unit.idle_since > _IDLE_SECONDS
            if not unit.stopped and (self._verdict or (spare and not unit.tasks)):
                backend.stop(name)
                unit.stopped = unit.full = True

    def _stall(self, error: SetupError) -> None:
        """The backend refused or cannot be reached. Say so on the tasks that wait for it, and try again."""
        for unit in self._units.values():
            if unit.unstarted:
                self._show(unit, UnitState(State.PENDING, error.reason, str(error)))
        print(error, file=sys.stderr)
        self._verdict = self._verdict or self._outside_verdict()
        time.sleep(1)

    def _publish(self) -> None:
        began = time.monotonic()
        self._ledger.summary().write(self._folder.store, self._folder.summary_key)
        # A summary grows with the run, so keep writing it to a small share of the time.
        self._next_summary = began + max(self._tick, 20 * (time.monotonic() - began))
        self._changed = False


def main() -> int:
    try:
        folder = RunFolder(PatientStore.from_env(), sys.argv[1])
        run, summary = folder.run(), folder.summary()
        if not (summary and summary.state.final):
            Driver(run, folder, open_backend(run, folder)).drive()
    except TunelineError as error:
        print(error, file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
