"""Whether a task's processes are alive in more than name."""

import time
from contextlib import suppress

import psutil

from tuneline.outcomes import RUNNING, Outcome, Reason, State

HEARTBEAT_SECONDS = 60.0  # A runner stores how its task stands at least this often.
SILENCE_SECONDS = 600.0
_LOOK_SECONDS = 2.0
_BUSY_SHARE = 0.02  # Of one core. A process that only polls uses less.


class Vitals:
    """Output, a report and the use of a CPU are all signs of life."""

    def __init__(self, task: str) -> None:
        self._task, self._outcome = task, RUNNING
        self._looked, self._cpu = time.monotonic(), 0.0
        self.note_life()

    def note_life(self) -> None:
        self._alive, self._alive_on_the_clock = time.monotonic(), time.time()

    def look(self, pid: int | None) -> Outcome:
        """`RUNNING`, with a reason if something is amiss with this process or its descendants."""
        now = time.monotonic()
        if pid is None or now - self._looked < _LOOK_SECONDS:
            return self._outcome
        halted, cpu = [], 0.0
        for process in _tree(pid):
            with suppress(psutil.Error), process.oneshot():
                cpu += sum(process.cpu_times()[:4])  # Its own, and that of the children that it has reaped.
                halted += [process.pid] if is_stopped(process) else []
        if abs(cpu - self._cpu) > _BUSY_SHARE * (now - self._looked):
            self.note_life()
        self._looked, self._cpu = now, cpu
        if halted:
            self._outcome = stopped(f"Task {self._task}", halted)
        elif now - self._alive > SILENCE_SECONDS:
            self._outcome = silent(self._task, self._alive_on_the_clock, "no output, report or use of a CPU")
        else:
            self._outcome = RUNNING
        return self._outcome


def is_stopped(process: psutil.Process) -> bool:
    try:
        return bool(process.status() == psutil.STATUS_STOPPED)
    except psutil.Error:
        return False


def stopped(what: str, pids: list[int]) -> Outcome:
    message = f"{what} is stopped by a signal. Where it runs, let it go on with: kill -CONT"
    return Outcome(State.RUNNING, Reason.STOPPED, " ".join([message, *map(str, pids)]))


def silent(task: str, since: float, lack: str) -> Outcome:
    moment = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(since))
    message = f"Task {task} has shown no sign of life since {moment}: {lack}. If it hangs, cancel the run."
    return Outcome(State.RUNNING, Reason.SILENT, message)


def _tree(pid: int) -> list[psutil.Process]:
    try:
        root = psutil.Process(pid)
        return [root, *root.children(recursive=True)]
    except psutil.Error:
        return []
