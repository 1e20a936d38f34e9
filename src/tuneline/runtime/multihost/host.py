"""The runner of one host of a multi-host attempt: a fresh child for each generation, until one commits."""

import os
import signal
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import psutil

from tuneline.accelerators import parse_accelerator
from tuneline.metrics import MetricReader
from tuneline.records import Record, Series, State, Task
from tuneline.runtime.child import joining
from tuneline.runtime.execution import Ending, Execution
from tuneline.runtime.executor import Executor
from tuneline.runtime.logs import LogWriter
from tuneline.runtime.multihost.group import Group, is_running
from tuneline.runtime.multihost.plans import RESTARTED, Plan, Report, Shape
from tuneline.runtime.multihost.step_file import PROGRESS_VARIABLE
from tuneline.store import Store
from tuneline.text import redact

_METRICS_SECONDS = 2.0
_LONGEST_LINE = 1 << 16


class Metrics(Record):
    """What the first host has reported, for whichever host is first next, or commits."""

    series: dict[str, Series]


def run_host(executor: Executor, task: Task) -> int:
    """Take part in an attempt. Returns 0 once it is committed; any other code asks for a replacement."""
    run, store = executor.run, executor.folder.store
    options = run.options
    shape = Shape(
        options.hosts, options.min_hosts or options.hosts, parse_accelerator(options.accelerator).hosts
    )
    index = int(os.environ.get("TUNELINE_SLICE_INDEX", 0)) * shape.slice_hosts
    index += int(os.environ["TUNELINE_HOST_INDEX"])
    address, local = os.environ["TUNELINE_HOST_ADDRESS"], run.settings.backend == "local"
    folder = tempfile.TemporaryDirectory(prefix="tuneline-", dir=os.environ.get("TUNELINE_SCRATCH"))
    with folder as scratch, executor.open([task]) as execution:
        execution.log = _LabelledLog(store, execution.prefix, index)
        progress = Path(scratch, "progress")
        with Group(store, execution.prefix, shape, index, address, progress, local) as group:
            code = _Host(executor, execution, task, group, progress).serve()
        execution.log.flush()
    return code


class _Host:
    def __init__(
        self, executor: Executor, execution: Execution, task: Task, group: Group, progress: Path
    ) -> None:
        self._executor, self._execution, self._task, self._group = executor, execution, task, group
        self._store, self._progress = executor.folder.store, progress
        self._metrics_key = f"{execution.prefix}/hosts/metrics.json"
        self._earlier = execution.metrics.series
        self._metrics_at = 0.0
        self._generation = 0
        self._first = False

    def serve(self) -> int:
        result_key = self._executor.folder.result_key(self._task.name, self._task.attempt)
        ending = Ending(State.FAILED)
        while True:
            plan = self._group.plan
            member = plan.members.get(self._group.host) == self._group.beat.runner
            self._log_notices()
            if plan.action == "finish" and member and plan.committer == self._group.host:
                self._commit(plan, ending)
                return 0
            if plan.action in ("finish", "wait") and self._store.exists(result_key):
                return 0
            if self._executor.terminating:
                return 128 + signal.SIGTERM
            if member and plan.action in ("run", "stop") and plan.generation > self._generation:
                ending = self._run(plan)
            else:
                time.sleep(self._group.pause)

    def _run(self, plan: Plan) -> Ending:
        execution, rank = self._execution, sorted(plan.members).index(self._group.host)
        self._generation, self._first = plan.generation, rank == 0
        self._progress.unlink(missing_ok=True)
        self._load_metrics()
        ending = self._restart() or execution.run(self._interrupt, self._env(plan, rank))
        execution.log.flush()
        self._save_metrics()
        if ending.state is State.SUCCEEDED and not self._first:
            execution.upload_outputs()
        # A command's own last line may be a native library's farewell, so the cause is sought in a few more.
        words = ending.message if ending.traceback else f"{ending.message}\n{execution.log.tail[-1000:]}"
        self._group.beat.leaving = self._executor.terminating
        self._group.report(
            Report(
                generation=plan.generation,
                time=time.time(),
                state=ending.state,
                reason=ending.reason,
                message=redact(words)[:2000],
                exit_code=ending.exit_code,
            )
        )
        return ending

    def _interrupt(self) -> Ending | None:
        self._log_notices()
        if time.monotonic() - self._metrics_at > _METRICS_SECONDS:
            self._save_metrics()
        if preemption := self._executor.preemption():
            self._group.beat.leaving = True
            return preemption
        restart = self._restart()
        # A child that has ended keeps its own ending, which may be the very cause of the plan.
        return (
            restart
            if restart and any(is_running(child.pid) for child in psutil.Process().children())
            else None
        )

    def _restart(self) -> Ending | None:
        plan = self._group.plan
        if plan.action == "run" and plan.generation == self._generation:
            return None
        # A host that the others went on without must not save over them.
        grace = plan.grace if plan.action == "stop" and plan.generation == self._generation else 0
        return Ending(State.FAILED, RESTARTED, grace=grace)

    def _env(self, plan: Plan, rank: int) -> dict[str, str]:
        options, size = self._executor.run.options, self._group.shape.slice_hosts
        env = {
            "TUNELINE_HOST_INDEX": str(rank),
            "TUNELINE_HOST_COUNT": str(len(plan.members)),
            "TUNELINE_COORDINATOR": plan.coordinator,
            PROGRESS_VARIABLE: str(self._progress),
            "JAX_ENABLE_PREEMPTION_SERVICE": "0",  # It would swallow SIGTERM.
        }
        if len(plan.members) > 1:
            env[joining.JOIN_VARIABLE] = plan.coordinator
            env |= joining.site_env(str(self._progress.parent), os.environ | options.env)
        if options.slices > 1 and "TUNELINE_SLICE_INDEX" in os.environ:
            env["MEGASCALE_NUM_SLICES"] = str(len(plan.members) // size)
            env["MEGASCALE_SLICE_ID"] = str(rank // size)
            env["MEGASCALE_COORDINATOR_ADDRESS"] = plan.coordinator.rpartition(":")[0]
        return env

    def _commit(self, plan: Plan, ending: Ending) -> None:
        if plan.failure:
            message = f"{plan.failure} {ending.message}".strip()
            ending = replace(
                ending, state=State.FAILED, reason="TooManyRestarts", message=message, traceback=None
            )
        elif ending.state is State.FAILED:
            host = f"Host {self._group.host}"
            traceback = ending.traceback and f"{host}:\n{ending.traceback}"
            ending = replace(ending, message=f"{host}: {ending.message}", traceback=traceback)
        self._load_metrics()
        self._execution.commit(ending, plan.events)
        self._group.beat.committed = True

    def _load_metrics(self) -> None:
        stored = Metrics.read(self._store, self._metrics_key)
        self._execution.metrics = MetricReader(
            self._task.collector,
            stored.series if stored else self._earlier,
            objective=self._executor.run.objective,
            stop_rule=self._task.stop_rule if self._first else None,
        )

    def _save_metrics(self) -> None:
        self._metrics_at = time.monotonic()
        if self._first and (series := self._execution.metrics.series):
            Metrics(series=series).write(self._store, self._metrics_key)

    def _log_notices(self) -> None:
        while not self._group.notices.empty():
            self._execution.take(f"[tuneline] {self._group.notices.get()}\n".encode())
            self._execution.log.flush()


class _LabelledLog(LogWriter):
    """Stores whole lines, each with its host, since the hosts' chunks are read as one log."""

    def __init__(self, store: Store, attempt_prefix: str, host: int) -> None:
        super().__init__(store, attempt_prefix)
        self._label, self._unfinished = b"[host %d] " % host, b""

    def write(self, data: bytes) -> None:
        lines = (self._unfinished + data).splitlines(keepends=True)
        whole = not lines or lines[-1].endswith((b"\n", b"\r")) or len(lines[-1]) > _LONGEST_LINE
        self._unfinished = b"" if whole else lines.pop()
        super().write(b"".join(self._label + line for line in lines))

    def flush(self) -> None:
        if self._unfinished:
            self.write(b"\n")
        super().flush()
