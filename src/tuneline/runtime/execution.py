"""One attempt at a task: run the child, watch it, and commit what it leaves."""

import json
import os
import select
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, Self

from tuneline.durations import spell
from tuneline.errors import StoreError, TunelineError
from tuneline.layout import RunFolder
from tuneline.metrics import MetricReader
from tuneline.records import Attempt, Event, Run, Series, State, Task
from tuneline.runtime.children import Child
from tuneline.runtime.launcher import Launcher, metrics_path
from tuneline.runtime.logs import LogWriter
from tuneline.runtime.mirrors import CheckpointMirror
from tuneline.text import credentials, redact

_TICK = 0.1
_READ_BYTES = 1 << 16


@dataclass
class Ending:
    """How a child ended; or, given to `run`, why it must end and how long it has to do so."""

    state: State
    reason: str | None = None
    message: str = ""
    grace: float = 5.0
    exit_code: int | None = None
    traceback: str | None = None
    returned: list[dict[str, float]] = field(default_factory=list)  # For each task, as is `reports`.
    reports: list[list[dict[str, float]]] = field(default_factory=list)


class Execution:
    """The folders, log and metrics of an attempt. Several tasks at once are a pack, which is one child."""

    def __init__(
        self,
        folder: RunFolder,
        run: Run,
        tasks: Sequence[Task],
        launcher: Launcher,
        scratch: Path,
        *,
        echo: bool,
    ) -> None:
        self._folder, self._run, self._tasks, self._launcher = folder, run, tasks, launcher
        self._echo = echo
        self._started = time.time()
        self._stack = ExitStack()
        self._scratch = Path(
            self._stack.enter_context(tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True))
        )
        task, store = tasks[0], folder.store
        self.prefix = folder.attempt_prefix(task.name, task.attempt)
        self.log = LogWriter(store, self.prefix)
        self.metrics = MetricReader(
            task.collector, self._earlier_metrics(), objective=run.objective, stop_rule=task.stop_rule
        )
        self._metrics_path = metrics_path(task, self._scratch) if task.collector.path else None
        self._metrics_file: IO[bytes] | None = None

        checkpoint = folder.checkpoint_prefix(task.name)
        self._mirror = None
        self.outputs = (
            store.local_path(f"{self.prefix}/outputs") if store.folder else self._scratch / "outputs"
        )
        if shared := os.environ.get("TUNELINE_CHECKPOINT_ROOT"):
            self.checkpoints = Path(shared, f"{run.id}-{run.created:.0f}", task.name)
        elif store.folder:
            self.checkpoints = store.local_path(checkpoint)
        else:
            self.checkpoints = self._scratch / "checkpoint"
            self._mirror = CheckpointMirror(store, checkpoint, self.checkpoints)

    def __enter__(self) -> Self:
        self._folder.store.make_folders(self.outputs, self.checkpoints)
        if path := self._metrics_path:
            with suppress(OSError):  # On Katib each trial starts with an empty folder there.
                path.parent.mkdir(parents=True, exist_ok=True)
                path.replace(f"{path}.previous")
        if self._mirror and self._tasks[0].attempt > 1:
            self._mirror.restore()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def run(self, interrupt: Callable[[], Ending | None], env: Mapping[str, str] | None = None) -> Ending:
        """Run one child to its end. `interrupt` is asked ten times a second whether to stop it, and why."""
        (self._scratch / "outcome.json").unlink(missing_ok=True)
        output, log = os.pipe()
        with ExitStack() as stack:
            stack.callback(os.close, output)
            try:
                child = self._launcher.start(self._tasks, self._env() | dict(env or {}), self._scratch, log)
            except StoreError:
                raise
            except TunelineError as error:
                return Ending(State.FAILED, error.reason, str(error))
            finally:
                os.close(log)
            if self._mirror:
                stack.enter_context(self._mirror.saving())
            try:
                code, stop = self._watch(child, output, interrupt)
            finally:
                child.reap()
            self._drain(output)
        ending = stop or self._ending(code)
        ending.exit_code = code if code >= 0 else 128 - code
        return ending

    def commit(self, ending: Ending, events: Sequence[Event] = ()) -> list[Attempt]:
        """Store the log, outputs and value, and then the record that makes them count."""
        store = self._folder.store
        self.log.flush()
        if self._mirror and ending.state is not State.SUCCEEDED:
            self._mirror.save()
        self.upload_outputs()
        if self._run.options.hosts == 1:
            for folder in (self.outputs, self.checkpoints):
                with suppress(OSError):
                    folder.rmdir()  # Only if empty.
        attempts = []
        for position, task in enumerate(self._tasks):
            prefix = self._folder.attempt_prefix(task.name, task.attempt)
            value, error = self._scratch / f"value-{position}.pkl", self._scratch / "error.pkl"
            if ending.state is State.SUCCEEDED and value.exists():
                store.put(f"{prefix}/value.pkl", value)
            elif ending.traceback and error.exists() and not _holds_credentials(error):
                store.put(f"{prefix}/error.pkl", error)
            attempt = Attempt(
                state=ending.state,
                reason=ending.reason,
                message=redact(ending.message)[:2000],
                exit_code=ending.exit_code,
                started=self._started,
                finished=time.time(),
                share=1 / len(self._tasks),
                metrics=self._series(ending, position),
                log_tail=self.log.tail,
                traceback=ending.traceback and redact(ending.traceback)[-20000:],
                events=list(events),
            )
            attempt.create(store, self._folder.result_key(task.name, task.attempt))
            attempts.append(attempt)
        return attempts

    def upload_outputs(self) -> None:
        if not self._folder.store.folder:
            self._folder.store.upload_tree(self.outputs, f"{self.prefix}/outputs")

    def take(self, data: bytes) -> None:
        """Add a piece of the child's output to the log and the metrics."""
        self.log.write(data)
        if not self._metrics_path:
            self.metrics.feed(data)
        if self._echo and data:
            for secret in credentials():
                data = data.replace(os.fsencode(secret), b"***")
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()

    def _env(self) -> dict[str, str]:
        return {
            "TUNELINE_TASK_INDEX": str(self._tasks[0].index),
            "TUNELINE_TASK_COUNT": str(self._run.count or 0),
            "TUNELINE_HOST_INDEX": "0",
            "TUNELINE_HOST_COUNT": "1",
            "TUNELINE_OUTPUT_DIR": str(self.outputs),
            "TUNELINE_CHECKPOINT_DIR": str(self.checkpoints),
        }

    def _watch(
        self, child: Child, output: int, interrupt: Callable[[], Ending | None]
    ) -> tuple[int, Ending | None]:
        limit = self._run.options.task_timeout
        stop, began, kill_at = None, None, 0.0
        sources, pause = [output], _TICK
        while (code := child.poll()) is None:
            now = time.monotonic()
            if began is None and child.pid:
                began = now  # The fork server's imports are not the task's time.
            if stop is None:
                if self.metrics.should_stop:
                    stop = Ending(State.EARLY_STOPPED, "EarlyStopped", "It was behind the finished trials.")
                elif limit and began and now - began > limit:
                    stop = Ending(State.FAILED, "Timeout", f"It ran past its task_timeout of {spell(limit)}.")
                if stop := stop or interrupt():
                    child.signal(signal.SIGTERM if stop.grace else signal.SIGKILL)
                    kill_at = now + stop.grace
            elif now > kill_at:
                child.signal(signal.SIGKILL)
            ready = select.select(sources + child.waitables, [], [], pause)[0]
            data = os.read(output, _READ_BYTES) if output in ready else b""
            pause = min(pause * 2, _TICK)
            if output in ready and not data:
                sources, pause = [], 0.001  # It closed its output, so its exit is near.
            self.take(data)
            self._read_metrics_file()
        # A signal to the whole pod or group can end the child before this loop hears of it.
        return code, stop or (interrupt() if code else None)

    def _drain(self, output: int) -> None:
        # Bounded, since a daemon that escaped the group could hold the pipe open and write for ever.
        for _ in range(64):
            if not select.select([output], [], [], 0)[0] or not (data := os.read(output, _READ_BYTES)):
                break
            self.take(data)
        self._read_metrics_file()
        self.metrics.finish()

    def _read_metrics_file(self) -> None:
        if self._metrics_path and not self._metrics_file:
            with suppress(OSError):
                self._metrics_file = self._stack.enter_context(self._metrics_path.open("rb"))
        while self._metrics_file and (data := self._metrics_file.read(_READ_BYTES)):
            self.metrics.feed(data)

    def _ending(self, code: int) -> Ending:
        outcome: dict[str, Any] = {}
        with suppress(FileNotFoundError, ValueError):
            outcome = json.loads((self._scratch / "outcome.json").read_text())
        self._launcher.learn(outcome)
        is_function = self._run.work is not None and self._run.work.kind == "function"
        if "traceback" in outcome:
            return Ending(State.FAILED, "Exception", outcome["message"], traceback=outcome["traceback"])
        if code == 0 and (outcome or not is_function):
            return Ending(
                State.SUCCEEDED, returned=outcome.get("metrics", []), reports=outcome.get("reports", [])
            )
        if code == -signal.SIGKILL:
            return Ending(State.FAILED, "Killed", "It was killed (SIGKILL), most often for lack of memory.")
        if code < 0:
            return Ending(State.FAILED, "Crashed", f"It died of signal {-code} ({signal.strsignal(-code)}).")
        last = self.log.tail.rpartition("\n")[2]
        return Ending(
            State.FAILED, "ExitCode", f"It exited with code {code}" + (f": {last}" if last else ".")
        )

    def _series(self, ending: Ending, position: int) -> dict[str, Series]:
        reader = MetricReader(self._tasks[0].collector, self.metrics.series, objective=self._run.objective)
        for report in ending.reports[position] if ending.reports else ():
            for name, value in report.items():
                reader.add(name, value)
        for name, value in ending.returned[position].items() if ending.returned else ():
            reader.add(name, value, returned=True)
        return reader.series

    def _earlier_metrics(self) -> dict[str, Series]:
        """What the task had reported when it was last pre-empted."""
        task = self._tasks[0]
        for number in range(task.attempt - 1, 0, -1):
            earlier = self._folder.attempt(task.name, number)
            if earlier and (earlier.metrics or not earlier.interrupted):
                return earlier.metrics if earlier.interrupted else {}
        return {}


def _holds_credentials(path: Path) -> bool:
    data = path.read_bytes()
    return any(os.fsencode(secret) in data for secret in credentials())
