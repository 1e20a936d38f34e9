"""A Katib trial that runs a stored trainer: `python3 -m tuneline.runtime.trial EXPERIMENT NAME=VALUE...`.

Katib's collector reads a file that only this module writes, so nothing the trainer prints can confuse it.
"""

import itertools
import json
import os
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from tuneline.errors import InputError, TunelineError
from tuneline.layout import RunFolder
from tuneline.outcomes import EARLY_STOPPED, Outcome, Reason, State
from tuneline.params.space import Parameter, read_parameters
from tuneline.printed import is_provisional
from tuneline.records import Attempt, Collector, Rank, Run, Series, Task, TaskInput
from tuneline.runtime.execution import Execution
from tuneline.runtime.executor import Executor
from tuneline.runtime.recorder import record_loss
from tuneline.runtime.supervision import Stop
from tuneline.store import PatientStore

METRICS_FILE = "/var/log/katib/metrics.json"
COLLECTOR_FLAG = "-s-db"  # Among the collector's arguments, whatever its image calls the program.
COLLECTOR_PATIENCE = 300  # Its image may have to be pulled.
PREEMPTED = 143  # The Job does not count this exit code as a failure.
_COLLECTOR_SETTLES = 2.0  # From its start until it has found this process.


class KatibFeed:
    """Passes metrics on to Katib: as they come if it is to stop trials early, and otherwise at the end."""

    def __init__(self, run: Run, *, live: bool) -> None:
        self._run, self._live = run, live
        self._sent: dict[tuple[str, Rank, int], int] = {}
        Path(METRICS_FILE).touch()  # The collector spins until it exists.

    def update(self, metrics: Mapping[str, Series]) -> None:
        if self._live:
            for name, series in metrics.items():
                if not is_provisional(series.distance):  # Katib cannot be made to forget a value.
                    self._write(name, self._unsent(name, series))

    def finish(self, metrics: Mapping[str, Series]) -> None:
        objective = self._run.objective
        for name, series in metrics.items():
            if series.latest is None:
                continue  # It diverged, and its earlier values must not draw the search towards it.
            values, strategy = self._unsent(name, series), self._run.strategy(name)
            not_its_best = objective and name == objective.name and strategy != objective.best
            if (series.returned or not_its_best) and not self._live:
                values = [series.value(strategy)]  # Alone, since Katib would prefer a better report to it.
            elif series.returned:
                values.append(series.latest)
            elif len(series.points) < series.count:  # Thinned.
                values += [series.min, series.max, series.latest]
            self._write(name, values)
        if self._live:
            time.sleep(1)  # A collector that decides to stop a trial that has gone crashes, and fails it.

    def _unsent(self, name: str, series: Series) -> list[float | None]:
        new = series.count - self._sent.get((name, series.rank, series.distance), 0)
        self._sent[name, series.rank, series.distance] = series.count
        return [value for _, value in series.curve[-new:]] if new > 0 else []

    def _write(self, name: str, values: Sequence[float | None]) -> None:
        if lines := [json.dumps({name: repr(value)}) + "\n" for value in values if value is not None]:
            with open(METRICS_FILE, "a") as file:
                file.writelines(lines)


class TrialExecutor(Executor):
    """Tells Katib's early stopping from a pre-emption. Both arrive as SIGTERM."""

    def __init__(self, folder: RunFolder, run: Run, feed: KatibFeed) -> None:
        super().__init__(folder, run)
        self._feed = feed

    def open(self, tasks: Sequence[Task]) -> Execution:
        self._execution = super().open(tasks)
        return self._execution

    def preemption(self) -> Stop | None:
        self._feed.update(self._execution.recorder.metrics.series)
        # The collector leaves this mark, named after the shell that Katib puts around the command.
        if self.terminating and Path(METRICS_FILE).with_name(f"{os.getppid()}.pid").exists():
            return Stop(EARLY_STOPPED)
        return super().preemption()


def run_trial(folder: RunFolder, name: str, assignments: Mapping[str, str]) -> int:
    run = folder.current(folder.run())
    manifest = run.experiment or {}
    parameters = read_parameters(manifest)
    params = {
        key.lstrip("-"): Parameter.exact(key, parameters[key].dimension).value(text)
        for key, text in assignments.items()
    }
    feed = KatibFeed(run, live="earlyStopping" in manifest["spec"])
    with TrialExecutor(folder, run, feed) as executor:
        task = Task(
            index=0,
            name=name,
            input=TaskInput(args=params, params=params),
            collector=Collector(pattern=run.metric_pattern),
        )
        attempt = _last_attempt(folder, run, task)
        # A pod can be lost after its attempt was committed, and before Katib has heard of it.
        if attempt is None or attempt.state is State.FAILED:
            task.index = _claim_index(folder, name)
            [attempt] = executor.execute([task])
        if attempt.state is State.FAILED:
            print(attempt.message, file=sys.stderr)
            return PREEMPTED if attempt.outcome.interrupted else 1
        if attempt.state is State.SUCCEEDED or not executor.terminating:
            _await_collector(executor)
            feed.finish(attempt.metrics)
    return 0


def _last_attempt(folder: RunFolder, run: Run, task: Task) -> Attempt | None:
    """Find it, and number the task as the next. One whose pod vanished is committed here."""
    last = None
    while (attempt := folder.attempt(task.name, task.attempt)) or folder.store.list(
        folder.attempt_prefix(task.name, task.attempt)
    ):
        last = attempt or record_loss(folder, run, task, Outcome(State.FAILED, Reason.LOST), None)
        task.attempt += 1
    return last


def _claim_index(folder: RunFolder, name: str) -> int:
    """Katib does not number its trials, so each takes the first free number, and keeps it when restarted."""
    store, prefix = folder.store, f"{folder.prefix}/katib/indexes"
    first = 0 if folder.attempt(name, 1) else len(store.list(prefix))
    return next(index for index in itertools.count(first) if store.create(f"{prefix}/{index}", name.encode()))


def _await_collector(executor: Executor) -> None:
    """Katib fails a trial that is gone when its collector starts."""
    deadline = time.monotonic() + COLLECTOR_PATIENCE
    while not executor.terminating and time.monotonic() < deadline:
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if COLLECTOR_FLAG in process.cmdline():
                    age = max(time.time() - process.create_time(), 0)
                    time.sleep(max(_COLLECTOR_SETTLES - age, 0))
                    return
        time.sleep(0.2)


def main() -> int:
    run_id, *words = sys.argv[1:]
    try:
        if not {"TUNELINE_STORE", "KATIB_TRIAL_NAME"} <= os.environ.keys():
            raise InputError(
                "This trial runs a trainer from tuneline's store, so its Experiment works only when tuneline "
                "submits it. Call tuneline.tune, or write the trial's own command."
            )
        assignments = dict(word.split("=", 1) for word in words)
        return run_trial(
            RunFolder(PatientStore.from_env(), run_id), os.environ["KATIB_TRIAL_NAME"], assignments
        )
    except TunelineError as error:
        print(error, file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
