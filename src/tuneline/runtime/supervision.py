"""Watching one child: passing on its output and reports, answering it, and ending it when it must end."""

import os
import select
import signal
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tuneline.durations import spell
from tuneline.outcomes import Outcome, Reason, State
from tuneline.runtime.channel import Receiver
from tuneline.runtime.children import Child
from tuneline.runtime.recorder import Recorder
from tuneline.runtime.vitals import Vitals

_TICK = 0.1
_GATHER_SECONDS = 0.001
_READ_BYTES = 1 << 16
_TIDYING_SECONDS = 120.0  # For a trial that `report()` has ended, to finish a save that is under way.


@dataclass(frozen=True)
class Stop:
    """Why a child must end, and how long it has to do so after SIGTERM."""

    outcome: Outcome
    grace: float = 5.0


Interrupt = Callable[[], Stop | None]


class Supervisor:
    """`take` is given the child's output, and nothing when there is none. A pack has several recorders."""

    def __init__(
        self,
        child: Child,
        output: int,
        channel: Receiver,
        recorders: Sequence[Recorder],
        take: Callable[[bytes], None],
    ) -> None:
        self._child, self._output, self._channel = child, output, channel
        self._recorders, self._recorder, self._take = recorders, recorders[0], take
        self._vitals = Vitals(self._recorder.task.name)
        self._trickles = False  # Whether it has just written a little, and goes on without a reply.
        self._waiting = 0  # How many reports wait for their reply.
        self._told_at: float | None = None  # When `report()` was told to end the trial.

    def watch(self, interrupt: Interrupt, limit: float | None) -> tuple[int, Outcome | None]:
        """Wait for the child. Returns its exit code, and its outcome if it did not end by itself."""
        child = self._child
        stop, kill_at, ran, before = None, 0.0, 0.0, time.monotonic()
        sources, pause = [self._output, self._channel.fileno()], _TICK
        while (code := child.poll()) is None:
            now = time.monotonic()
            # Neither the fork server's imports nor a wait for the driver are the task's time.
            ran, before = ran + (now - before if child.pid and not self._waiting else 0), now
            if stop is None:
                if stop := self._own_stop(now, ran, limit) or interrupt():
                    child.signal(signal.SIGTERM if stop.grace else signal.SIGKILL)
                    kill_at = now + stop.grace
            elif now > kill_at:
                child.signal(signal.SIGKILL)
            if self._trickles:  # Waking this process for each line would cost the child more than the line.
                select.select(child.waitables, [], [], _GATHER_SECONDS)
            ready = select.select(sources + child.waitables, [], [], pause)[0]
            asked, pause = self._recorder.asking, min(pause * 1.5, _TICK)
            if not self._pass_on(self._output in ready) and self._output in ready:
                sources, pause = [self._channel.fileno()], 0.001  # It closed its output, so its exit is near.
            if self._recorder.asking not in (None, asked):
                pause = 0.002
            self._recorder.show(self._vitals.look(child.pid))
            self._recorder.tick()
            self._reply(stopping=stop is not None)
        if stop and not (self._told_at and stop.outcome.interrupted and code >= 0):
            return code, stop.outcome
        if self._told_at:
            return code, self._recorder.verdict
        # A signal to the whole pod or group can end the child before this loop hears of it.
        stop = interrupt() if code else None
        return code, stop.outcome if stop else None

    def drain(self) -> None:
        """Take in what the child left in its pipes."""
        # Bounded, since a daemon that escaped the group could hold a pipe open and write for ever.
        for _ in range(64):
            ready = select.select([self._output, self._channel.fileno()], [], [], 0)[0]
            if not self._pass_on(self._output in ready) and self._channel.fileno() not in ready:
                break

    def _pass_on(self, has_output: bool) -> bool:
        data = os.read(self._output, _READ_BYTES) if has_output else b""
        for report in self._channel.read():
            self._recorders[report.position].add_report(report)
            self._waiting += report.waits
            self._vitals.note_life()
        if data:
            self._vitals.note_life()
        self._trickles = 0 < len(data) < _READ_BYTES // 16 and not self._waiting
        self._take(data)
        return bool(data)

    def _reply(self, *, stopping: bool) -> None:
        if self._waiting and (stopping or self._recorder.asking is None):
            reply = self._recorder.reply
            if self._recorder.asking is not None:  # It is being pre-empted, and has no leave to go on.
                reply = reply._replace(go_on=False)
            elif not reply.go_on:
                self._told_at = self._told_at or time.monotonic()
            for _ in range(self._waiting):
                self._channel.reply(reply)
            self._waiting = 0

    def _own_stop(self, now: float, ran: float, limit: float | None) -> Stop | None:
        if verdict := self._recorder.verdict:
            return None if self._told_at and now - self._told_at < _TIDYING_SECONDS else Stop(verdict)
        if limit and ran > limit:
            return Stop(timed_out(limit))
        return None


def timed_out(limit: float) -> Outcome:
    return Outcome(State.FAILED, Reason.TIMEOUT, f"It ran past its task_timeout of {spell(limit)}.")
