"""A Katib trial that runs a stored trainer: `python3 -m tuneline.runtime.trial EXPERIMENT`.

With `--template ID` in place of the name, tuneline has not seen the Experiment, and the trainer is a stored
template's. Either way the trial's records go to the run that is named after its Experiment.
"""

import itertools
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from tuneline.errors import InputError, TunelineError
from tuneline.layout import RunFolder
from tuneline.outcomes import EARLY_STOPPED, Outcome, Reason, State
from tuneline.params.space import Parameter, read_parameters
from tuneline.records import Attempt, Collector, Run, Task, TaskInput
from tuneline.runtime.child.device_guard import REFUSED
from tuneline.runtime.execution import Execution
from tuneline.runtime.executor import Executor
from tuneline.runtime.katib_feed import METRICS_FILE, KatibFeed, Sidecar, await_collector
from tuneline.runtime.recorder import record_loss
from tuneline.runtime.supervision import Stop
from tuneline.runtime.trial_terms import (
    ASSIGNMENTS,
    EXPERIMENT,
    GENERATION,
    PARENT,
    PREEMPTED,
    STRATEGY,
    TEMPLATE_FLAG,
    TemplateFolder,
)
from tuneline.store import PatientStore, Store

_AFRESH = (
    "A trial started afresh, since its parent had left nothing in TUNELINE_CHECKPOINT_DIR. Save there at the "
    "end, and go on from what is there at the start."
)


class TrialExecutor(Executor):
    """Tells Katib's early stopping from a pre-emption. Both arrive as SIGTERM."""

    def __init__(self, folder: RunFolder, run: Run, feed: KatibFeed) -> None:
        super().__init__(folder, run)
        self._feed = feed

    def open(self, tasks: Sequence[Task]) -> Execution:
        self._execution, self._unchecked = super().open(tasks), bool(os.environ.get(PARENT))
        # Not through Katib's volume, whose folders belong to its service and may be closed to this user.
        if os.environ.get(GENERATION):
            self._execution.folders.join_population(os.environ.get(PARENT, ""))
        return self._execution

    def preemption(self) -> Stop | None:
        execution = self._execution
        if self._unchecked and not execution.folders.has_checkpoint():  # The trainer has not started yet.
            execution.recorder.warnings.append(_AFRESH)
        self._unchecked = False
        self._feed.update(execution.recorder.metrics.series)
        # The collector leaves this mark, named after the shell that Katib puts around the command.
        if self.terminating and (self._feed.folder / f"{os.getppid()}.pid").exists():
            return Stop(EARLY_STOPPED)
        return super().preemption()


def run_submitted(store: Store, run_id: str, name: str, assignments: Mapping[str, str]) -> int:
    folder = RunFolder(store, run_id)
    run = folder.current(folder.run())
    sidecar = Sidecar(METRICS_FILE, "JSON", stops_early="earlyStopping" in (run.experiment or {})["spec"])
    return _run(
        folder, run, name, _typed(run, assignments), KatibFeed(run, sidecar, os.environ.get(STRATEGY))
    )


def run_template(store: Store, template_id: str, name: str, assignments: Mapping[str, str]) -> int:
    template, folder = TemplateFolder(store, template_id), RunFolder(store, os.environ[EXPERIMENT])
    folder.function_key, folder.script_key = template.function_key, template.script_key
    run = template.run().model_copy(update={"id": folder.id})
    if (other := Run.read(store, folder.run_key)) and other.fingerprint not in ("", "adopted"):
        raise InputError(f"{store.url} has another run {folder.id}. Give the Experiment another name.")
    sidecar = await_collector(lambda: False)
    feed = KatibFeed(run, sidecar, os.environ.get(STRATEGY)) if sidecar and sidecar.format else None
    try:
        if not (sidecar and feed):
            raise InputError("This template needs the metrics collector StdOut or File. Choose one of them.")
        _check_objective(run, sidecar)
        params = _typed(run, assignments)
    except InputError as error:  # The pod and its log may be gone before anyone looks.
        failure = Outcome(State.FAILED, Reason.TRIAL_FAILED, str(error), 1)
        record_loss(folder, run, Task(index=0, name=name, input=TaskInput()), failure, None)
        if feed:
            feed.explain(str(error))
        raise
    return _run(folder, run, name, params, feed)


def _check_objective(run: Run, sidecar: Sidecar) -> None:
    """A returned number would pass for any objective, even in the wrong direction."""
    if (own := run.objective) and (own.direction, own.name) != (sidecar.direction, sidecar.names[0]):
        raise InputError(
            f"This template is to {own.direction} {own.name}, and the Experiment asks to "
            f"{sidecar.direction} {sidecar.names[0]}. Change the Experiment's objective."
        )


def _typed(run: Run, assignments: Mapping[str, str]) -> dict[str, Any]:
    declared = read_parameters(run.experiment or {})
    exact = {key.lstrip("-"): Parameter.exact(key, each.dimension) for key, each in declared.items()}
    if unknown := [key for key in assignments if key.lstrip("-") not in exact]:
        raise InputError(
            f"The trainer was stored without {unknown[0]}. Add it to the values file, and render again."
        )
    return {key.lstrip("-"): exact[key.lstrip("-")].value(text) for key, text in assignments.items()}


def _run(folder: RunFolder, run: Run, name: str, params: dict[str, Any], feed: KatibFeed) -> int:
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
            feed.explain(attempt.traceback or attempt.message)
            return PREEMPTED if attempt.outcome.interrupted else REFUSED if attempt.outcome.hopeless else 1
        if attempt.state is State.SUCCEEDED or not executor.terminating:
            await_collector(lambda: executor.terminating)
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


def main() -> int:
    first, *words = sys.argv[1:]
    try:
        if not {"TUNELINE_STORE", "KATIB_TRIAL_NAME"} <= os.environ.keys():
            raise InputError(
                "This trial runs a trainer from tuneline's store, so its Experiment works only when tuneline "
                "submits it. Call tuneline.tune, or write the trial's own command."
            )
        run = run_template if first == TEMPLATE_FLAG else run_submitted
        stored = words.pop(0) if first == TEMPLATE_FLAG else first
        # The Experiments of earlier releases give their assignments as arguments.
        lines = [*words, *filter(None, os.environ.get(ASSIGNMENTS, "").split("\n"))]
        assignments = dict(line.split("=", 1) for line in lines)
        return run(PatientStore.from_env(), stored, os.environ["KATIB_TRIAL_NAME"], assignments)
    except TunelineError as error:
        print(error, file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
