"""The Experiments that are sent for a run. Building them contacts nothing."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from tuneline.cluster.resources import Object
from tuneline.jobs.kubernetes import pods
from tuneline.params import Float, grid_points
from tuneline.tuning.engines.katib.objects import BESIDE_LABEL, FINGERPRINT, fingerprint, side_names
from tuneline.tuning.engines.katib.trainer_job import label_trial, with_stored_trainer
from tuneline.tuning.experiment.manifest import Experiment
from tuneline.tuning.experiment.protections import is_plain_job, pod_templates, protect
from tuneline.tuning.search_run import SearchRun

Point = Mapping[str, Any]


def search_manifest(run: SearchRun, tried: Sequence[Point] = ()) -> Object | None:
    """The run's own Experiment, less the `tried` trials of an earlier one. None if they used the budget."""
    experiment = prepared(run)
    spec = experiment.spec
    budget = spec.get("maxTrialCount", math.inf) - len(tried)
    if experiment.algorithm == "grid":
        budget = _narrow_grid(experiment, tried)
    elif tried:
        for setting in spec["algorithm"].get("algorithmSettings", []):
            if setting["name"] == "random_state":  # The same seed would suggest the same points again.
                setting["value"] = str(int(setting["value"]) + len(tried))
    if budget <= 0:
        return None
    if budget < math.inf:
        _set_budget(spec, budget)
    return experiment.manifest


def side_manifests(run: SearchRun) -> list[Object]:
    """An Experiment of one trial for each initial point. What a point leaves out is drawn at random."""
    manifests = []
    for name, point in zip(side_names(run), run.spec.initial, strict=True):
        experiment = prepared(run)
        texts = {key.lstrip("-"): experiment.text(key, value) for key, value in point.items()}
        spec, metadata = experiment.spec, experiment.manifest["metadata"]
        for parameter in spec["parameters"]:
            if (text := texts.get(parameter["name"].lstrip("-"))) is not None:
                parameter |= {"parameterType": "categorical", "feasibleSpace": {"list": [text]}}
        spec["algorithm"] = {"algorithmName": "random"}
        for unwanted in ("earlyStopping", "resumePolicy"):
            spec.pop(unwanted, None)
        _set_budget(spec, 1)
        metadata |= {"name": name, "labels": metadata.get("labels", {}) | {BESIDE_LABEL: run.id}}
        manifests.append(experiment.manifest)
    return manifests


def prepared(run: SearchRun) -> Experiment:
    """The stored Experiment with the run's trial, and with what people forget."""
    experiment = Experiment(run.experiment or {}).renamed(run.id)
    metadata, spec = experiment.manifest["metadata"], experiment.spec
    metadata.pop("namespace", None)
    if run.settings.namespace:
        metadata["namespace"] = run.settings.namespace
    metadata.setdefault("annotations", {})[FINGERPRINT] = fingerprint(run)
    spec["parallelTrialCount"] = run.max_concurrent
    if run.has_trainer:
        return with_stored_trainer(experiment, run)
    protect(experiment)
    _apply_options(experiment, run)
    return experiment


def _set_budget(spec: Object, budget: int) -> None:
    spec["maxTrialCount"] = budget
    spec["parallelTrialCount"] = min(spec["parallelTrialCount"], budget)
    spec["maxFailedTrialCount"] = min(spec["maxFailedTrialCount"], budget)


def _narrow_grid(experiment: Experiment, tried: Sequence[Point]) -> int:
    """Drop the values whose every point was tried, and return the budget for what is left.

    Doubles become lists too, since Katib's own stepping can lose the last point.
    """
    space = experiment.space
    axes = {name: [experiment.text(name, value) for value in grid_points(space[name])] for name in space}
    whole = math.prod(map(len, axes.values()))
    if tried:
        done = {tuple(experiment.text(name, point[name.lstrip("-")]) for name in space) for point in tried}
        left = [point for point in itertools.product(*axes.values()) if point not in done]
        axes = {name: list(dict.fromkeys(point[n] for point in left)) for n, name in enumerate(axes)}
    for parameter in experiment.spec["parameters"]:
        if tried or isinstance(space[parameter["name"]], Float):
            kind = "categorical" if parameter["parameterType"] == "categorical" else "discrete"
            parameter |= {"parameterType": kind, "feasibleSpace": {"list": axes[parameter["name"]]}}
    size = math.prod(map(len, axes.values()))
    asked = experiment.max_trials or whole
    return size if asked >= whole else min(size, asked - len(tried))


def _apply_options(experiment: Experiment, run: SearchRun) -> None:
    """Give a hand-written trial, of any kind, the run's options."""
    if not (trial := experiment.spec["trialTemplate"].get("trialSpec")):
        return
    for pod in pod_templates(trial):
        for container in pod["spec"]["containers"]:
            if container.get("name") == experiment.primary_container:
                if run.options.env:
                    container["env"] = [*container.get("env", []), *pods.variables(run.options.env)]
                pods.apply_options(run, pod, container)
    label_trial(trial, run)
    if is_plain_job(trial) and run.options.retries:
        trial["spec"]["backoffLimit"] = run.options.retries
    if is_plain_job(trial) and run.options.task_timeout:
        trial["spec"]["template"]["spec"]["activeDeadlineSeconds"] = math.ceil(run.options.task_timeout)


def has_pods(experiment: Experiment) -> bool:
    """Whether the trial's pods are written out in the Experiment, where options can reach them."""
    return any(pod_templates(experiment.spec["trialTemplate"].get("trialSpec")))
