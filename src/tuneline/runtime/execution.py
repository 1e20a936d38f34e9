"""One attempt at a task: start the child, and commit what it leaves."""

import base64
import json
import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, Self

from tuneline.credentials import credentials, masked, masked_urls
from tuneline.errors import SetupError, StoreError, TunelineError
from tuneline.layout import RunFolder
from tuneline.outcomes import SUCCEEDED, Outcome, Reason, State
from tuneline.records import Attempt, Event, Function, PodTemplate, Rank, Run, Task
from tuneline.runtime import channel
from tuneline.runtime.child.calls import SUMMARY_FILE
from tuneline.runtime.launcher import Launcher, metrics_path
from tuneline.runtime.recorder import Recorder
from tuneline.runtime.supervision import Interrupt, Supervisor
from tuneline.runtime.task_folders import TaskFolders

_READ_BYTES = 1 << 16
_SMALL_VALUE_BYTES = 1024  # It goes in the result, which spares a write and two syncs.


class Execution:
    """Several tasks at once are a pack, which is one child. The first of them has its log and folders."""

    def __init__(
        self,
        folder: RunFolder,
        run: Run,
        tasks: Sequence[Task],
        launcher: Launcher,
        scratch: Path,
        *,
        echo: bool,
        ring: Callable[[], None],
    ) -> None:
        self._store, self._run, self._tasks, self._launcher = folder.store, run, tasks, launcher
        self._echo = echo
        self._started = time.time()
        self._stack = ExitStack()
        self._scratch = Path(
            self._stack.enter_context(tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True))
        )
        self.folders = TaskFolders(folder, run, tasks[0], self._scratch)
        self._recorders = [
            Recorder(folder, run, task, saved=self.folders.has_checkpoint, ring=ring) for task in tasks
        ]
        self.recorder = self._recorders[0]
        self.traceback: str | None = None
        self._summary: dict[str, Any] = {}
        self._metrics_path = metrics_path(tasks[0], self._scratch) if tasks[0].collector.path else None
        self._metrics_file: IO[bytes] | None = None

    def __enter__(self) -> Self:
        self.folders.prepare()
        if path := self._metrics_path:
            with suppress(OSError):  # On Katib each trial starts with an empty folder there.
                path.parent.mkdir(parents=True, exist_ok=True)
                path.replace(f"{path}.previous")
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def run(self, interrupt: Interrupt, env: Mapping[str, str] | None = None) -> Outcome:
        """Run one child to its end. `interrupt` is asked ten times a second whether to stop it, and why."""
        (self._scratch / SUMMARY_FILE).unlink(missing_ok=True)
        self._summary, self.traceback = {}, None
        output, log = os.pipe()
        with ExitStack() as stack:
            stack.callback(os.close, output)
            receiver = stack.enter_context(closing(channel.Receiver(self._scratch)))
            try:
                variables = self._env(receiver) | dict(env or {})
                child = self._launcher.start(self._tasks, variables, self._scratch, log)
            except StoreError:
                raise
            except TunelineError as error:
                return self._explained(Outcome.of_error(error))
            finally:
                os.close(log)
            self._store.sync_name(self.recorder.prefix)  # Now, while the runner has nothing else to do.
            stack.enter_context(self.folders.mirrored())
            supervisor = Supervisor(child, output, receiver, self._recorders, self.take)
            try:
                code, imposed = supervisor.watch(interrupt, self._run.options.task_timeout)
            finally:
                child.reap()
            supervisor.drain()
        self.recorder.finish_scan()
        with suppress(FileNotFoundError, ValueError):
            self._summary = json.loads((self._scratch / SUMMARY_FILE).read_text())
        self._launcher.learn(self._summary)
        self.recorder.warnings += self._summary.get("warnings", [])
        # Such as that a requirement has replaced the image's build for its accelerator.
        self.recorder.warnings += filter(None, [os.environ.get("TUNELINE_ENVIRONMENT_WARNING")])
        try:
            self._launcher.stage.check_data()
        except StoreError:
            raise
        except SetupError as error:
            imposed = Outcome.of_error(error)
        outcome = imposed or self._explained(self._own_outcome(code))
        return replace(outcome, exit_code=code if code >= 0 else 128 - code)

    def commit(self, outcome: Outcome, events: Sequence[Event] = ()) -> list[Attempt]:
        """Store the log, outputs and value, and then the record that makes them count."""
        self.recorder.warnings += self.folders.keep(outcome)
        self._launcher.get_ready()
        details = {
            "share": 1 / len(self._tasks),
            "log_tail": self.recorder.log.tail,
            "traceback": self.traceback and masked(self.traceback)[-20000:],
            "events": list(events),
        }
        attempts = []
        for position, recorder in enumerate(self._recorders):
            own, value, error = outcome, None, self._scratch / "error.pkl"
            if outcome.state is State.SUCCEEDED and self._summary:
                value = self._store_value(recorder, position)
                own = self._take_numbers(recorder, position) or outcome
            elif self.traceback and error.exists() and not _holds_credentials(error):
                self._store.put(f"{recorder.prefix}/error.pkl", error)
            attempts.append(recorder.commit(own, self._started, value=value, **details))
        return attempts

    def take(self, data: bytes) -> None:
        """Add a piece of the child's output to the log and the metrics."""
        self.recorder.log.write(data)
        if self._metrics_path:
            self._read_metrics_file(self._metrics_path)
        elif data and self._run.options.pack == 1:  # What a pack prints is no one trial's.
            self.recorder.scan(data)
        if self._echo and data:
            for secret in credentials():
                data = data.replace(os.fsencode(secret), b"***")
            sys.stdout.buffer.write(masked_urls(data))
            sys.stdout.buffer.flush()

    def _env(self, receiver: channel.Receiver) -> dict[str, str]:
        run, task = self._run, self._tasks[0]
        address = receiver.address(run.objective.name if run.objective else None, self.recorder.reply)
        return task_env(run, task, self.folders.outputs, self.folders.checkpoints) | {
            # A hand-written trial is read as Katib would read it, which is by what it prints.
            channel.VARIABLE: "" if isinstance(run.work, PodTemplate) else address,
        }

    def _read_metrics_file(self, path: Path) -> None:
        if not self._metrics_file:
            with suppress(OSError):
                self._metrics_file = self._stack.enter_context(path.open("rb"))
        while self._metrics_file and (data := self._metrics_file.read(_READ_BYTES)):
            self.recorder.scan(data)

    def _own_outcome(self, code: int) -> Outcome:
        if "traceback" in self._summary:
            self.traceback = self._summary["traceback"]
            return Outcome(State.FAILED, Reason.EXCEPTION, self._summary["message"])
        if code == 0 and (self._summary or not isinstance(self._run.work, Function)):
            return SUCCEEDED
        if code == -signal.SIGKILL:
            message = "It was killed (SIGKILL), most often for lack of memory."
            return Outcome(State.FAILED, Reason.KILLED, message)
        if code < 0:
            message = f"It died of signal {-code} ({signal.strsignal(-code)})."
            return Outcome(State.FAILED, Reason.CRASHED, message)
        return Outcome.of_exit(code, self.recorder.log.tail)

    def _explained(self, outcome: Outcome) -> Outcome:
        """A failure with its cause, if that is a file that the snapshot does not hold."""
        if outcome.reason not in (Reason.EXCEPTION, Reason.EXIT_CODE, Reason.COMMAND_NOT_FOUND):
            return outcome
        cause = self._launcher.stage.explain(f"{self.recorder.log.tail}\n{outcome.message}")
        if cause is None:
            return outcome
        self.traceback = self.traceback and f"{self.traceback}{cause}\n"
        return replace(outcome, message=f"{outcome.message[:1000]}\n{cause}")

    def _store_value(self, recorder: Recorder, position: int) -> str | None:
        """Store what the function returned; or if it is small, give it as the result holds it."""
        if (value := self._scratch / f"value-{position}.pkl").exists():
            if value.stat().st_size <= _SMALL_VALUE_BYTES:
                return base64.b64encode(value.read_bytes()).decode()
            self._store.put(f"{recorder.prefix}/value.pkl", value)
        return None

    def _take_numbers(self, recorder: Recorder, position: int) -> Outcome | None:
        """Note the numbers that it returned. If it may have meant its objective but is unclear, it fails."""
        returned = self._summary["returned"][position]
        recorder.add_returned(returned["numbers"])
        if not (returned["unclear"] and self._run.objective):
            return None
        name, series = self._run.objective.name, recorder.metrics.objective
        cause = f"It returned {returned['unclear']}, from which {name} cannot be told."
        names = ", ".join([name, *(each.name for each in self._run.other_objectives)])
        numbers = f"exactly ({names})" if self._run.other_objectives else "one number"
        fix = f'Return {numbers}, or a dict such as {{"{name}": 0.2}}.'
        if series and series.rank is Rank.REPORTED:
            recorder.warnings.append(f"{cause} What it reported counts instead. {fix}")
            return None
        return Outcome(State.FAILED, Reason.NO_METRIC, f"{cause} {fix}", 0)


def task_env(run: Run, task: Task, outputs: Path, checkpoints: Path) -> dict[str, str]:
    return {
        "TUNELINE_RUN_ID": run.id,
        "TUNELINE_TASK_NAME": task.name,
        "TUNELINE_TASK_INDEX": str(task.index),
        "TUNELINE_TASK_COUNT": str(run.count or 0),
        "TUNELINE_HOST_INDEX": "0",
        "TUNELINE_HOST_COUNT": "1",
        "TUNELINE_OUTPUT_DIR": str(outputs),
        "TUNELINE_CHECKPOINT_DIR": str(checkpoints),
    }


def _holds_credentials(path: Path) -> bool:
    data = path.read_bytes()
    return masked_urls(data) != data or any(os.fsencode(secret) in data for secret in credentials())
