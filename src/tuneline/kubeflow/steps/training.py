"""Training and evaluating, each as a job that the step follows."""

import re
import shlex
import shutil
import sys
from pathlib import Path
from typing import Any

from tuneline.errors import TaskFailed
from tuneline.files import warn
from tuneline.jobs.data import Data
from tuneline.jobs.job import JobHandle
from tuneline.jobs.submit import submit
from tuneline.jobs.trainers import is_function, split_command
from tuneline.kubeflow.steps.context import Artifact, Step, data_argument, json_object, log_metrics
from tuneline.params import encode
from tuneline.params.conditions import conditional
from tuneline.params.placeholders import KEY, check_placeholders, placeholders, without
from tuneline.records import State
from tuneline.tuning.lookup import find_run
from tuneline.tuning.search_run import SearchRun


def train(
    step: Step,
    trainer: str,
    model: Artifact,
    metrics: Artifact,
    params: str,
    overrides: str,
    dataset: Artifact | None,
    hosts: int,
    min_hosts: int,
    experiment_id: str = "",
) -> tuple[str]:
    values = overlay(json_object(params, "params"), json_object(overrides, "overrides"))
    if not is_function(trainer):
        check_placeholders(split_command(trainer), values)
        trainer = _without_inactive(trainer, {*values, *data_argument(dataset)}, experiment_id)
    size = {name: int(count) for name, count in {"hosts": hosts, "min_hosts": min_hosts}.items() if count}
    job = _run(trainer, values | data_argument(dataset), step.submission("train") | size)
    folder = Path(model.path)
    shutil.rmtree(folder, ignore_errors=True)
    job.download(folder)
    if not any(path.is_file() for path in folder.rglob("*")):
        raise TaskFailed(
            f"{trainer} saved no model. Have it write into the folder that TUNELINE_OUTPUT_DIR names.",
            reason="NoModel",
        )
    model.metadata.update(params=encode(values), job_id=job.id, experiment_id=experiment_id)
    if dataset:
        model.metadata["data_fingerprint"] = dataset.metadata.get("fingerprint", "")
    log_metrics(metrics, job.status().tasks[0].metrics)
    return (job.id,)


def evaluate(
    step: Step, evaluator: str, model: Artifact, metrics: Artifact, dataset: Artifact | None
) -> tuple[str]:
    scores = score(step, evaluator, model.path, dataset)
    log_metrics(metrics, scores)
    return (encode(scores),)


def score(
    step: Step, evaluator: str, model: str, dataset: Artifact | None, version: int = 0
) -> dict[str, float | None]:
    """Run the evaluator on a model. `version` tells apart the models that one step scores."""
    job = _run(
        evaluator, {"model": Data(model), **data_argument(dataset)}, step.submission("evaluate", version)
    )
    if not (scores := job.status().tasks[0].metrics):
        raise TaskFailed(
            f"{evaluator} gave no metric. Have it return a dict of numbers, or print accuracy=0.9.",
            reason="NoMetric",
        )
    print(f"Scores: {encode(scores)}")
    return scores


def overlay(values: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Replace values, where `batch_size` also stands for `batch-size`, and keep the first spelling."""
    spelling = {name.replace("-", "_"): name for name in values}
    return values | {spelling.get(name.replace("-", "_"), name): value for name, value in changes.items()}


def _without_inactive(trainer: str, given: set[str], experiment_id: str) -> str:
    """A command less the arguments of those parameters that the search's winner lacks."""
    command = split_command(trainer)
    lacking = {name for name in placeholders(command) - given if re.fullmatch(r"\w[\w.-]*", name)}
    if lacking and experiment_id:
        run, _ = find_run(experiment_id, {})
        inactive = lacking.intersection(conditional(run.spec.space) if isinstance(run, SearchRun) else ())
        return shlex.join(without(command, inactive)) if inactive else trainer
    for name in sorted(lacking):
        if any(re.fullmatch(f"({KEY})?" + re.escape(f"{{{name}}}"), word) for word in command):
            warn(
                f"No parameter fills {{{name}}}, so the command gets it as it is. If it is inactive, give "
                "this step the search's experiment_id, and it is left out."
            )
    return trainer


def _run(code: str, params: dict[str, Any], submission: dict[str, Any]) -> JobHandle:
    job = submit(code, params, **submission)
    print(f"Following the job {job.id}.", file=sys.stderr)
    try:
        with job.cancel_on_interrupt():
            job.result(stream_logs=True)
    except Exception as error:
        status = job.status()
        if not status.state.final:
            raise
        if status.state is not State.SUCCEEDED:  # Otherwise only its value is unreadable, and none is needed.
            cause = status.tasks[0].message if status.tasks and status.tasks[0].message else error
            raise TaskFailed(f"{code} is {status.state}: {cause}\nSee: tuneline logs {job.id}") from None
    return job
