"""Standing in for the runner beside a hand-written trial, whose image has no tuneline."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from tuneline.cluster.apiserver import Cluster
from tuneline.cluster.pod_log import PodLog
from tuneline.cluster.resources import Object, name_of, timestamp
from tuneline.durations import spell
from tuneline.errors import StoreError
from tuneline.jobs.base import UnitState
from tuneline.jobs.kubernetes.pod_outcomes import container_state
from tuneline.layout import RunFolder
from tuneline.metrics import MetricReader
from tuneline.records import Attempt, Run, State, Task
from tuneline.runtime.logs import LogWriter

_LOG_LAG_SECONDS, _STATUS_LAG_SECONDS = 3, 30


class TrialFollower:
    """Stores one trial's log, reads its metrics, applies its limits, and commits its attempt."""

    def __init__(
        self, run: Run, folder: RunFolder, cluster: Cluster, task: Task, changed: Callable[[], None]
    ) -> None:
        self.task = task
        self._run, self._folder, self._cluster, self._changed = run, folder, cluster, changed
        self._prefix = folder.attempt_prefix(task.name, task.attempt)
        self._writer = LogWriter(folder.store, self._prefix)
        self._metrics = MetricReader(task.collector, objective=run.objective, stop_rule=task.stop_rule)
        self._lock = threading.Lock()
        self._log: PodLog | None = None
        self._started: float | None = None
        self._ending: UnitState | None = None
        self._committed = folder.store.exists(folder.result_key(task.name, task.attempt))

    def step(self, state: UnitState, pod: Object | None) -> UnitState:
        """Take in the unit's state. What comes back is final only once the attempt is committed."""
        if self._committed:
            return self._ending or (state if state.state.final else UnitState(State.SUCCEEDED))
        container = container_state(pod, self.task.container) if pod else {}
        times = container.get("running") or container.get("terminated") or {}
        if pod and self._log is None and times.get("startedAt") and state.reason != "CannotStart":
            self._started = timestamp(times["startedAt"])
            self._folder.store.delete_tree(f"{self._prefix}/log")  # An earlier driver's; it is read again.
            self._log = PodLog(self._cluster, name_of(pod), self.task.container, self._take, self._changed)
        if self._log is None:
            return state

        limit = self._run.options.task_timeout
        if state.state.final:
            self._ending = self._ending or state
            self._log.ended.set()
        elif limit and self._is_running_at((self._started or 0) + limit, self._log):
            self._ending = UnitState(
                State.FAILED, "Timeout", f"It ran past its task_timeout of {spell(limit)}."
            )
            self._log.close()
        if self._metrics.should_stop:
            self._ending = UnitState(
                State.EARLY_STOPPED, "EarlyStopped", "It was behind the finished trials."
            )
            self._log.close()
        self._take(b"")
        if self._ending is None or not self._log.whole:
            return UnitState(State.RUNNING)
        self._commit(self._ending, timestamp(times["finishedAt"]) if times.get("finishedAt") else time.time())
        return self._ending

    def close(self) -> None:
        if self._log and not self._committed:
            self._log.close()
            with self._lock:
                self._writer.flush()

    @staticmethod
    def _is_running_at(deadline: float, log: PodLog) -> bool:
        """A busy node reports an exit seconds late, but only a running container keeps its log open."""
        now = time.time()
        still_open = now - (log.open_since or now) > _LOG_LAG_SECONDS
        return now > deadline + (0 if still_open else _STATUS_LAG_SECONDS)

    def _take(self, data: bytes) -> None:
        with self._lock, suppress(StoreError):  # The writer keeps what it could not store, until the commit.
            if not self._committed:
                self._metrics.feed(data)
                self._writer.write(data)
        if data and self._metrics.should_stop:
            self._changed()

    def _commit(self, ending: UnitState, finished: float) -> None:
        with self._lock:
            self._metrics.finish()
            self._writer.flush()
            message, last = ending.message, self._writer.tail.rpartition("\n")[2]
            if ending.reason == "ExitCode" and last:
                message = f"It exited with code {ending.exit_code}: {last}"
            Attempt(
                state=ending.state,
                reason=ending.reason,
                message=message,
                exit_code=ending.exit_code,
                started=self._started or finished,
                finished=finished,
                metrics=self._metrics.series,
                log_tail=self._writer.tail,
            ).create(self._folder.store, self._folder.result_key(self.task.name, self.task.attempt))
            self._committed = True
