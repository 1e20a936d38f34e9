"""Turning a Python search space into an Experiment."""

import math
import re
from collections.abc import Mapping
from typing import Any

from tuneline.errors import InputError
from tuneline.params import Choice, Dimension, Float, Int, grid_points
from tuneline.params.space import ANNOTATION, Parameter, write_annotation
from tuneline.records import Objective
from tuneline.tuning.experiment.lint import check, normalise, raise_errors
from tuneline.tuning.experiment.manifest import API_VERSION, TRIAL_MODULE, Experiment
from tuneline.tuning.experiment.yaml_reader import Document

CONTAINER = "trial"
_NAME = re.compile(r"-{0,2}\w[\w.-]*")
_UNSEEDED = ("pbt",)

Algorithm = str | tuple[str, Mapping[str, Any]]
EarlyStopping = bool | str | Mapping[str, Any] | None


def generate(
    name: str,
    space: Mapping[str, Dimension],
    objective: Objective,
    *,
    max_trials: int | None = None,
    max_concurrent: int | None = None,
    algorithm: Algorithm = "tpe",
    seed: int | None = None,
    early_stopping: EarlyStopping = None,
    image: str | None = None,
) -> Experiment:
    """Build the Experiment whose trials run a stored trainer. A grid gets at most a trial a point."""
    _check_space(space)
    algorithm_name, settings = _split(algorithm)
    for label, count in (("max_trials", max_trials), ("max_concurrent", max_concurrent)):
        if count is not None and (type(count) is not int or count < 1):
            raise InputError(f"{label} must be a whole number from 1, not {count!r}.")
    if seed is not None and algorithm_name not in _UNSEEDED:
        settings.setdefault("random_state", seed)
    if algorithm_name == "grid":
        size = math.prod(len(grid_points(dimension)) for dimension in space.values())
        max_trials = min(max_trials or size, size)
    if max_trials is None:
        raise InputError("Say how many trials to run: max_trials=20.")

    spec: dict[str, Any] = {
        "objective": {"type": objective.direction, "objectiveMetricName": objective.name},
        "algorithm": _algorithm(algorithm_name, settings),
        **_early_stopping(early_stopping),
        "maxTrialCount": max_trials,
        "parallelTrialCount": min(max_concurrent or 1, max_trials),
        "parameters": [_parameter(key, each, algorithm_name) for key, each in space.items()],
        "trialTemplate": _trial_template(name, list(space), image),
    }
    metadata = {"name": name, "annotations": {ANNOTATION: write_annotation(space)}}
    manifest = {"apiVersion": API_VERSION, "kind": "Experiment", "metadata": metadata, "spec": spec}
    raise_errors(check(normalise(Document(manifest)), engine="embedded"))
    return Experiment(manifest)


def _check_space(space: Mapping[str, Dimension]) -> None:
    if not isinstance(space, Mapping) or not space:
        raise InputError('The space must name at least one parameter: {"lr": tuneline.Float(1e-4, 1e-1)}.')
    faults = []
    for name, dimension in space.items():
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            faults.append(f"{name!r} cannot name a parameter. Use letters, digits, '_', '-' and '.'.")
        if not isinstance(dimension, Dimension):
            faults.append(
                f"The space gives {name} as {dimension!r}. Use tuneline.Float, Int or Choice; "
                "a constant belongs in fixed=."
            )
    if faults:
        raise InputError("\n".join(faults))


def _split(algorithm: Algorithm) -> tuple[str, dict[str, Any]]:
    match algorithm:
        case str():
            return algorithm, {}
        case (str(name), Mapping() as settings):
            return name, dict(settings)
    raise InputError(f'algorithm is {algorithm!r}. Give a name, or a pair: ("cmaes", {{"sigma": 0.2}}).')


def _algorithm(name: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    listed = [{"name": key, "value": str(value)} for key, value in settings.items()]
    return {"algorithmName": name} | ({"algorithmSettings": listed} if listed else {})


def _early_stopping(rule: EarlyStopping) -> dict[str, Any]:
    if rule is None or rule is False:
        return {}
    name = "medianstop" if rule is True or isinstance(rule, Mapping) else str(rule)
    return {"earlyStopping": _algorithm(name, rule if isinstance(rule, Mapping) else {})}


def _parameter(name: str, dimension: Dimension, algorithm: str) -> dict[str, Any]:
    if isinstance(dimension, Choice):
        kind, space = "categorical", dict[str, Any](list=list(Parameter.exact(name, dimension).texts))
    elif isinstance(dimension, Float) and algorithm == "grid":
        # Katib's own stepping of doubles can lose the last point.
        kind, space = "discrete", {"list": [repr(point) for point in grid_points(dimension)]}
    else:
        kind = "int" if isinstance(dimension, Int) else "double"
        space = {"min": repr(dimension.low), "max": repr(dimension.high)}
        if dimension.step != (1 if isinstance(dimension, Int) else None):
            space["step"] = repr(dimension.step)
        if dimension.distribution != "uniform":
            space["distribution"] = dimension.distribution
    return {"name": name, "parameterType": kind, "feasibleSpace": space}


def _trial_template(experiment: str, names: list[str], image: str | None) -> dict[str, Any]:
    assignments = [f"{name}=${{trialParameters.{name.lstrip('-')}}}" for name in names]
    container = {
        "name": CONTAINER,
        "image": image or "tuneline",
        "command": ["python3", "-m", TRIAL_MODULE, experiment, *assignments],
    }
    pod = {
        "metadata": {"labels": {"sidecar.istio.io/inject": "false"}},
        "spec": {"restartPolicy": "Never", "containers": [container]},
    }
    return {
        "primaryContainerName": CONTAINER,
        "retain": True,
        "trialParameters": [{"name": name.lstrip("-"), "reference": name} for name in names],
        "trialSpec": {"apiVersion": "batch/v1", "kind": "Job", "spec": {"backoffLimit": 0, "template": pod}},
    }
