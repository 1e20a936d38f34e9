"""One host's part in the group: it beats, follows the plans, and leads when no lower host is alive.

A plan is created only if its number is free, so two hosts that both think they lead do no harm. A follower
reads one beat and one plan each turn, so the load on the store grows with the hosts and not their square.
"""

import os
import queue
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil

from tuneline.records import Events
from tuneline.runtime.multihost.liveness import Answerer, Liveness, listen
from tuneline.runtime.multihost.plans import ChildEnd, Heartbeat, Plan, Shape, View
from tuneline.runtime.multihost.step_file import read_progress
from tuneline.store import Store

_BEAT_SECONDS = 2.0  # Cloud Storage takes about one write a second to an object.


class Group:
    """As a context manager it runs in a thread, so a child's start or a large upload never looks like death.

    `one_machine` says that the hosts are processes of this machine, whose end can be seen at once.
    """

    def __init__(
        self,
        store: Store,
        prefix: str,
        shape: Shape,
        host: int,
        address: str,
        progress: Path,
        one_machine: bool,
    ) -> None:
        self._store, self._prefix, self.shape, self.host = store, prefix, shape, host
        self._address, self._progress, self._one_machine = address, progress, one_machine
        self.pause = 0.1 if store.folder else 0.4
        self.notices: queue.SimpleQueue[str] = queue.SimpleQueue()
        runner = uuid.uuid4().hex
        self._answerer, self._liveness = Answerer(address, runner), Liveness(shape.hosts)
        self.beat = Heartbeat(
            runner=runner, pid=os.getpid(), coordinator=_free_port(address), endpoint=self._answerer.endpoint
        )
        self._plan = Plan(began=time.time())
        self._written, self._written_at = self.beat.model_copy(), -_BEAT_SECONDS
        self._turn_at, self._elapsed = time.monotonic(), 0.0
        self._error: Exception | None = None
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._loop, daemon=True)
        self._readers = ThreadPoolExecutor(16)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()
        if not self._error:
            self.beat.leaving = self.beat.gone = True
            self._turn()  # With every host leaving, no one else would record why.
        self._readers.shutdown()
        self._liveness.close()
        self._answerer.close()

    @property
    def plan(self) -> Plan:
        if self._error:
            raise self._error
        return self._plan

    def report(self, report: ChildEnd) -> None:
        self.beat.coordinator = _free_port(self._address)
        self.beat.report = report

    def _loop(self) -> None:
        try:
            self._turn()
            while not self._done.wait(self.pause):
                self._turn()
        except Exception as error:
            self._error = error

    def _turn(self) -> None:
        # A wait for the store, or a sleeping laptop, is not the other hosts' silence.
        now = time.monotonic()
        self._elapsed, self._turn_at = min(now - self._turn_at, _BEAT_SECONDS), now
        while plan := Plan.read(self._store, self._plan_key(self._plan.number + 1)):
            self._plan = plan
        self._write_beat()
        if not any(self._alive(host, self._read_beat(host)) for host in range(self.host)):
            self._lead()

    def _write_beat(self) -> None:
        beat, due = self.beat, time.monotonic() - self._written_at >= _BEAT_SECONDS
        if self._plan.action == "wait":
            beat.ready = self._plan.number
        if due or beat != self._written:
            beat.tick += 1
            self._written, self._written_at = beat.model_copy(), time.monotonic()
            # After the copy, so it is final if that has a report.
            step, saved = read_progress(self._progress)
            whole = self._written.model_copy(update={"step": step, "saved_step": saved})
            whole.write(self._store, self._beat_key(self.host))

    def _lead(self) -> None:
        hosts = range(self.shape.hosts)
        beats = {
            host: beat
            for host, beat in zip(hosts, self._readers.map(self._read_beat, hosts), strict=True)
            if beat
        }
        alive = {host for host, beat in beats.items() if host >= self.host and self._alive(host, beat)}
        plan = View(self.shape, self._plan, beats, alive, time.time()).decide()
        if plan and plan.create(self._store, self._plan_key(plan.number)):
            if news := plan.events[len(self._plan.events) :]:
                Events(events=plan.events).write(self._store, f"{self._prefix}/events.json")
                self.notices.put(news[-1].message)
            self._plan = plan

    def _alive(self, host: int, beat: Heartbeat | None) -> bool:
        if beat is None or beat.gone or (self._one_machine and not is_running(beat.pid)):
            return False
        return self._liveness.alive(host, beat, self._elapsed)

    def _read_beat(self, host: int) -> Heartbeat | None:
        return Heartbeat.read(self._store, self._beat_key(host))

    # In one folder: a host's own beat then refreshes its NFS client's view of the others.
    def _beat_key(self, host: int) -> str:
        return f"{self._prefix}/hosts/beat-{host}.json"

    def _plan_key(self, number: int) -> str:
        return f"{self._prefix}/hosts/plan-{number:06}.json"


def is_running(pid: int) -> bool:
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def _free_port(address: str) -> str:
    with listen(address) as probe:
        return f"{f'[{address}]' if ':' in address else address}:{probe.getsockname()[1]}"
