"""Training and evaluating, each as a job that the step follows."""

import shutil
import sys
from pathlib import Path
from typing import Any

from tuneline.errors import TaskFailed
from tuneline.jobs.data import Data
from tuneline.jobs.job import JobHandle
from tuneline.jobs.submit import submit
from tuneline.jobs.trainers import is_function, split_command
from tuneline.kubeflow.steps.context import Artifact, Step, data_argument, json_object, log_metrics
from tuneline.params import encode
from tuneline.params.placeholders import check_placeholders
from tuneline.records import State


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
) -> tuple[str]:
    values = overlay(json_object(params, "params"), json_object(overrides, "overrides"))
    if not is_function(trainer):
        check_placeholders(split_command(trainer), values)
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
    model.metadata.update(params=encode(values), job_id=job.id)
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
