"""Writing a `SearchSpec` as a Katib Experiment, whose trials run a trainer from the store."""

from collections.abc import Mapping
from typing import Any

from tuneline.params import Choice, Dimension, Float, Int, grid_points
from tuneline.params.space import ANNOTATION, Parameter, write_annotation
from tuneline.runtime.trial_terms import ASSIGNMENTS
from tuneline.tuning.catalogue import KATIB, SEED
from tuneline.tuning.experiment.manifest import API_VERSION, TRIAL_MODULE, Experiment
from tuneline.tuning.spec import SearchSpec

CONTAINER = "trial"


def to_experiment(spec: SearchSpec, name: str, max_concurrent: int = 1) -> Experiment:
    """What Katib has no word for is left out; the Katib engine refuses that, or sees to it itself."""
    seeded = spec.seed is not None and SEED in (KATIB.get(spec.algorithm) or {})
    objective = {"type": spec.objective.direction, "objectiveMetricName": spec.objective.name}
    most = spec.max_trials or 2**31 - 1
    fields = {
        "objective": objective | ({} if spec.goal is None else {"goal": spec.goal}),
        "algorithm": _algorithm(spec.algorithm, spec.settings | ({SEED: spec.seed} if seeded else {})),
        "earlyStopping": spec.median_stop and _algorithm("medianstop", spec.median_stop.model_dump()),
        "maxTrialCount": spec.max_trials,
        "maxFailedTrialCount": spec.max_failed_trials and min(spec.max_failed_trials, most),
        "parallelTrialCount": min(max_concurrent, most),
        "resumePolicy": "FromVolume" if spec.algorithm == "pbt" else None,  # Its trials mount that volume.
        "parameters": [_parameter(key, each, spec.algorithm) for key, each in spec.space.items()],
        "trialTemplate": _trial_template(name, list(spec.space)),
    }
    return Experiment(
        {
            "apiVersion": API_VERSION,
            "kind": "Experiment",
            "metadata": {"name": name, "annotations": {ANNOTATION: write_annotation(spec.space)}},
            "spec": {key: value for key, value in fields.items() if value is not None},
        }
    )


def assignments_variable(placeholders: Mapping[str, str]) -> dict[str, str]:
    """Each parameter's placeholder, on a line of its own, which is how the UI's form finds them."""
    lines = [f"{name}=${{trialParameters.{placeholder}}}\n" for name, placeholder in placeholders.items()]
    return {"name": ASSIGNMENTS, "value": "".join(lines)}


def _algorithm(name: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    listed = [{"name": key, "value": str(value)} for key, value in settings.items()]
    return {"algorithmName": name} | ({"algorithmSettings": listed} if listed else {})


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


def _trial_template(experiment: str, names: list[str]) -> dict[str, Any]:
    container = {
        "name": CONTAINER,
        "image": "tuneline",
        "command": ["python3", "-m", TRIAL_MODULE, experiment],
        "env": [assignments_variable({name: name for name in names})],
    }
    pod = {
        "metadata": {"labels": {"sidecar.istio.io/inject": "false"}},
        "spec": {"restartPolicy": "Never", "containers": [container]},
    }
    return {
        "primaryContainerName": CONTAINER,
        "retain": True,
        "trialParameters": [{"name": name, "reference": name} for name in names],
        "trialSpec": {"apiVersion": "batch/v1", "kind": "Job", "spec": {"backoffLimit": 0, "template": pod}},
    }
