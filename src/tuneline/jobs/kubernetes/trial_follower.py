"""Standing in for the runner beside a hand-written trial, whose image has no tuneline."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from tuneline.cluster.apiserver import Cluster
from tuneline.cluster.pod_log import PodLog
from tuneline.cluster.resources import Object, name_of, timestamp
from tuneline.errors import StoreError
from tuneline.jobs.kubernetes.pod_outcomes import container_state
from tuneline.layout import RunFolder
from tuneline.outcomes import RUNNING, SUCCEEDED, Outcome, Reason
from tuneline.records import Run, Task
from tuneline.runtime.recorder import Recorder
from tuneline.runtime.supervision import timed_out

_LOG_LAG_SECONDS, _STATUS_LAG_SECONDS = 3, 30


class TrialFollower:
    """Stores one trial's log, reads its metrics, applies its limits, and commits its attempt."""

    def __init__(
        self, run: Run, folder: RunFolder, cluster: Cluster, task: Task, changed: Callable[[], None]
    ) -> None:
        self.task = task
        self._run, self._folder, self._cluster, self._changed = run, folder, cluster, changed
        self._recorder = Recorder(folder, run, task, ring=changed)
        self._lock = threading.Lock()
        self._log: PodLog | None = None
        self._started: float | None = None
        self._ending: Outcome | None = None
        self._committed = folder.store.exists(folder.result_key(task.name, task.attempt))

    def step(self, state: Outcome, pod: Object | None) -> Outcome:
        """Take in the unit's state. What comes back is final only once the attempt is committed."""
        if self._committed:
            return self._final(self._ending or state)
        container = container_state(pod, self.task.container) if pod else {}
        times = container.get("running") or container.get("terminated") or {}
        if pod and self._log is None and times.get("startedAt") and state.reason is not Reason.CANNOT_START:
            self._started = timestamp(times["startedAt"])
            self._folder.store.delete_tree(
                f"{self._recorder.prefix}/log"
            )  # An earlier driver's; it is read again.
            self._log = PodLog(self._cluster, name_of(pod), self.task.container, self._take, self._changed)
        if self._log is None:
            return state

        limit = self._run.options.task_timeout
        if state.state.final:
            self._ending = self._ending or state
            self._log.ended.set()
        elif limit and self._is_running_at((self._started or 0) + limit, self._log):
            self._ending = timed_out(limit)
            self._log.close()
        with self._lock, suppress(StoreError):
            self._recorder.tick()
        if verdict := self._recorder.verdict:
            self._ending = verdict
            self._log.close()
        if self._ending is None or not self._log.whole:
            return RUNNING
        self._commit(self._ending, timestamp(times["finishedAt"]) if times.get("finishedAt") else time.time())
        return self._final(self._ending)

    def close(self) -> None:
        if self._log and not self._committed:
            self._log.close()
            with self._lock:
                self._recorder.log.flush()

    @staticmethod
    def _final(state: Outcome) -> Outcome:
        """The unit is done, even if its trial is only paused."""
        return state if state.state.final else SUCCEEDED

    @staticmethod
    def _is_running_at(deadline: float, log: PodLog) -> bool:
        """A busy node reports an exit seconds late, but only a running container keeps its log open."""
        now = time.time()
        still_open = now - (log.open_since or now) > _LOG_LAG_SECONDS
        return now > deadline + (0 if still_open else _STATUS_LAG_SECONDS)

    def _take(self, data: bytes) -> None:
        with self._lock, suppress(StoreError):  # The writer keeps what it could not store, until the commit.
            if not self._committed:
                self._recorder.scan(data)
                self._recorder.log.write(data)

    def _commit(self, ending: Outcome, finished: float) -> None:
        with self._lock:
            self._recorder.finish_scan()
            self._recorder.log.flush()
            if ending.reason is Reason.EXIT_CODE and self._recorder.log.tail:
                ending = Outcome.of_exit(ending.exit_code or 1, self._recorder.log.tail)
            self._recorder.commit(ending, self._started or finished, finished=finished)
            self._committed = True
