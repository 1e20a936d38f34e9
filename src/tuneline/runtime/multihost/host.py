"""The runner of one host of a multi-host attempt: a fresh child for each generation, until one commits."""

import os
import signal
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import psutil

from tuneline.accelerators import parse_accelerator
from tuneline.credentials import masked
from tuneline.outcomes import Outcome, Reason, State
from tuneline.records import Task
from tuneline.runtime.child import joining
from tuneline.runtime.execution import Execution
from tuneline.runtime.executor import Executor
from tuneline.runtime.logs import LogWriter
from tuneline.runtime.multihost.group import Group, is_running
from tuneline.runtime.multihost.plans import ChildEnd, Plan, Shape
from tuneline.runtime.multihost.step_file import PROGRESS_VARIABLE
from tuneline.runtime.supervision import Stop
from tuneline.store import Store

_LONGEST_LINE = 1 << 16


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
        recorder = execution.recorder
        recorder.log = _LabelledLog(store, recorder.prefix, index)
        progress = Path(scratch, "progress")
        with Group(store, recorder.prefix, shape, index, address, progress, local) as group:
            code = _Host(executor, execution, task, group, progress).serve()
        recorder.log.flush()
    return code


class _Host:
    def __init__(
        self, executor: Executor, execution: Execution, task: Task, group: Group, progress: Path
    ) -> None:
        self._executor, self._execution, self._task, self._group = executor, execution, task, group
        self._store, self._progress = executor.folder.store, progress
        self._recorder = execution.recorder
        self._generation = 0

    def serve(self) -> int:
        result_key = self._executor.folder.result_key(self._task.name, self._task.attempt)
        outcome = Outcome(State.FAILED)
        while True:
            plan = self._group.plan
            member = plan.members.get(self._group.host) == self._group.beat.runner
            self._log_notices()
            if plan.action == "finish" and member and plan.committer == self._group.host:
                self._commit(plan, outcome)
                return 0
            if plan.action in ("finish", "wait") and self._store.exists(result_key):
                return 0
            if self._executor.terminating:
                return 128 + signal.SIGTERM
            if member and plan.action in ("run", "stop") and plan.generation > self._generation:
                outcome = self._run(plan)
            else:
                time.sleep(self._group.pause)

    def _run(self, plan: Plan) -> Outcome:
        execution, rank = self._execution, sorted(plan.members).index(self._group.host)
        recorder = self._recorder
        self._generation, recorder.speaks = plan.generation, rank == 0
        self._progress.unlink(missing_ok=True)
        recorder.take_over()
        stop, env = self._restart(), self._env(plan, rank)
        outcome = stop.outcome if stop else self._executor.attempt(execution, self._interrupt, env)
        recorder.log.flush()
        recorder.publish()
        if outcome.state is not State.FAILED and not recorder.speaks:
            execution.folders.upload_outputs()
        # A command's own last line may be a native library's farewell, so the cause is sought in a few more.
        words = outcome.message if execution.traceback else f"{outcome.message}\n{recorder.log.tail[-1000:]}"
        self._group.beat.leaving = self._executor.terminating
        self._group.report(
            ChildEnd(
                generation=plan.generation,
                time=time.time(),
                state=outcome.state,
                reason=outcome.reason,
                message=masked(words)[:2000],
                exit_code=outcome.exit_code,
            )
        )
        return outcome

    def _interrupt(self) -> Stop | None:
        self._log_notices()
        if preemption := self._executor.preemption():
            self._group.beat.leaving = True
            return preemption
        restart = self._restart()
        # A child that has ended keeps its own outcome, which may be the very cause of the plan.
        return (
            restart
            if restart and any(is_running(child.pid) for child in psutil.Process().children())
            else None
        )

    def _restart(self) -> Stop | None:
        plan = self._group.plan
        if plan.action == "run" and plan.generation == self._generation:
            return None
        # A host that the others went on without must not save over them.
        grace = plan.grace if plan.action == "stop" and plan.generation == self._generation else 0
        return Stop(Outcome(State.FAILED, Reason.RESTARTED), grace)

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
        if options.slices > 1 and "TUNELINE_SLICE_INDEX" in os.environ:
            env["MEGASCALE_NUM_SLICES"] = str(len(plan.members) // size)
            env["MEGASCALE_SLICE_ID"] = str(rank // size)
            env["MEGASCALE_COORDINATOR_ADDRESS"] = plan.coordinator.rpartition(":")[0]
        return env

    def _commit(self, plan: Plan, outcome: Outcome) -> None:
        execution = self._execution
        if plan.failure:
            message = f"{plan.failure} {outcome.message}".strip()
            outcome = replace(outcome, state=State.FAILED, reason=Reason.TOO_MANY_RESTARTS, message=message)
            execution.traceback = None
        elif outcome.state is State.FAILED:
            host = f"Host {self._group.host}"
            outcome = replace(outcome, message=f"{host}: {outcome.message}")
            execution.traceback = execution.traceback and f"{host}:\n{execution.traceback}"
        if not self._recorder.speaks:
            self._recorder.take_over()
        execution.commit(outcome, plan.events)
        self._group.beat.committed = True

    def _log_notices(self) -> None:
        while not self._group.notices.empty():
            self._execution.take(f"[tuneline] {self._group.notices.get()}\n".encode())
            self._recorder.log.flush()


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
