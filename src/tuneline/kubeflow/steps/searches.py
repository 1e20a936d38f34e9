"""Steps that look for the best parameters: an Experiment of the step's own, someone else's, or a sweep."""

from pathlib import Path
from typing import Any

from tuneline.errors import InputError, TaskFailed
from tuneline.files import warn
from tuneline.jobs import commands
from tuneline.jobs.handles import Handle
from tuneline.jobs.progress import Progress, describe_counts, describe_failures, describe_front
from tuneline.kubeflow.compile.resume_input import search_to_resume
from tuneline.kubeflow.compile.search_inputs import SearchInputs
from tuneline.kubeflow.steps.context import Artifact, Step, data_argument, json_object, log_metrics
from tuneline.kubeflow.steps.earlier_versions import with_earlier_versions
from tuneline.kubeflow.steps.resumed_search import go_on
from tuneline.params import Choice, Dimension, Float, decode, encode
from tuneline.params.conditions import Space
from tuneline.records import State
from tuneline.reports.html import write_report
from tuneline.settings import load_settings
from tuneline.tuning.algorithms.axes import middle
from tuneline.tuning.api import tune_async
from tuneline.tuning.controller import KatibController
from tuneline.tuning.experiment.importing import to_spec

Best = tuple[str, float, str]


def tune(
    step: Step,
    metrics: Artifact,
    report: Artifact,
    dataset: Artifact | None,
    fixed: str,
    initial: str,
    **inputs: Any,
) -> Best:
    constants, asked = json_object(fixed, "fixed"), SearchInputs(**inputs)
    settings = asked.settings(load_settings(), step.job_options)
    if asked.resume:
        with step.project():
            same = asked.read(settings) if asked.experiment else None
        handle = go_on(search_to_resume(asked, same, settings), asked, constants)
        return _best(handle, None, metrics, report, constants)
    with step.project():
        search = asked.read(settings)
    asked = with_earlier_versions(asked, search, settings)
    search = asked.applied_to(search)
    # A retry that finds other versions must not take up the search that learnt from the first.
    options = asked.options(step.submission(search.name, *filter(None, [asked.warm_start])))
    options["initial"] = _within_space(json_object(initial, "initial"), to_spec(search).space)
    if trainer := asked.trainer:
        handle = tune_async(trainer, experiment=search, fixed=constants | data_argument(dataset), **options)
    elif dataset or constants:
        raise InputError(
            "An Experiment's own trial takes no dataset and no fixed parameters. Give a trainer."
        )
    else:
        handle = KatibController().submit(search, **options)
    return _best(handle, None, metrics, report, constants)


def experiment_result(step: Step, name: str, metrics: Artifact, report: Artifact, timeout: str) -> Best:
    return _best(KatibController().attach(name), timeout or None, metrics, report, {})


def sweep(
    step: Step,
    command: str,
    args: str,
    metrics: Artifact,
    report: Artifact,
    dataset: Artifact | None,
    minimize: str,
    maximize: str,
    max_concurrent: int,
) -> tuple[str, str, str]:
    values, data = decode(args), data_argument(dataset)
    if isinstance(values, dict):
        values |= data
    elif isinstance(values, list) and all(isinstance(row, dict) for row in values):
        values = [row | data for row in values]
    else:
        raise InputError(
            f'args is {args[:200]!r}. Give JSON such as {{"lr": [0.1, 0.01]}} or [{{"lr": 0.1}}].'
        )
    options: dict[str, Any] = {"minimize": minimize or None, "maximize": maximize or None}
    batch = commands.map(
        command, values, max_concurrent=int(max_concurrent) or None, **options | step.submission("sweep")
    )
    status = _follow(batch, None, report)
    if status.state is not State.SUCCEEDED:
        causes = describe_failures(status) or status.message
        raise TaskFailed(f"The sweep {batch.id} is {status.state}: {describe_counts(status)}.\n{causes}")
    if status.objective and not status.best_task:
        raise TaskFailed(
            f"No task of {batch.id} printed {status.objective.name}=NUMBER. See: tuneline logs {batch.id}"
        )
    results = [
        {
            "args": {name: value for name, value in task.args.items() if name not in data},
            "metrics": task.metrics,
            "output_uri": job.output_uri,
        }
        for task, job in zip(status.tasks, batch.jobs, strict=True)
    ]
    best = {"args": {}, "metrics": {}} if status.best is None else results[status.best]
    log_metrics(metrics, best["metrics"])
    return encode(best["args"]), encode(results), batch.id


def _follow(handle: Handle, timeout: str | None, report: Artifact) -> Any:
    with handle.cancel_on_interrupt(), Progress() as progress:
        outcome = handle.wait(timeout, progress)
    # A browser goes by the name. Locally, KFP reads the new URI back; on a cluster, it uploads to it.
    report.uri += ".html"
    Path(report.path).parent.mkdir(parents=True, exist_ok=True)
    write_report(handle, Path(report.path))
    return outcome


def _best(
    handle: Handle, timeout: str | None, metrics: Artifact, report: Artifact, fixed: dict[str, Any]
) -> Best:
    result = _follow(handle, timeout, report)
    log_metrics(metrics, result.status.best_task.metrics)
    if front := describe_front(result.status):
        print(front)
    print(f"Best parameters: {result.params}")
    return encode(fixed | result.params), float(result.objective.value), handle.id


def _within_space(params: dict[str, Any], space: Space) -> list[dict[str, Any]]:
    """The searched ones among some parameters, as a first trial; nothing if the space has moved since."""
    held = {
        name: params[name] for name, each in space.items() if name in params and _holds(each, params[name])
    }
    if (point := middle(space, held)).keys() <= held.keys():
        return [point]
    if params:
        warn(f"The initial parameters {params} are outside the space.")
    return []


def _holds(dimension: Dimension, value: Any) -> bool:
    if isinstance(dimension, Choice):
        return any(
            each == value and isinstance(each, bool) == isinstance(value, bool) for each in dimension.values
        )
    numeric = type(value) is int or (type(value) is float and isinstance(dimension, Float))
    return numeric and dimension.low <= value <= dimension.high
