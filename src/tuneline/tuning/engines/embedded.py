"""What the embedded engine cannot run, refused by name before anything starts."""

import json
from collections.abc import Iterator
from typing import Any

from tuneline.errors import InputError
from tuneline.records import Run
from tuneline.tuning.experiment.collector import metrics_file
from tuneline.tuning.experiment.manifest import Experiment

ALGORITHMS = (
    "random",
    "grid",
    "tpe",
    "multivariate-tpe",
    "bayesianoptimization",
    "cmaes",
    "sobol",
    "hyperband",
)


def adapt(run: Run, experiment: Experiment) -> list[str]:
    """Refuse what cannot run, and fit the run to its hand-written trial. Returns notices for the user."""
    if faults := [*_search_faults(run, experiment), *(() if run.work else _trial_faults(run, experiment))]:
        raise InputError(
            "\n".join(f"The embedded engine cannot run {fault}." for fault in faults)
            + "\nChange that, or run it on a cluster with --engine katib.",
            reason="Unsupported",
        )
    if run.work or run.settings.backend != "local":
        return []
    container = _container(experiment)
    gpus = str(container.get("resources", {}).get("limits", {}).get("nvidia.com/gpu", ""))
    if gpus in ("1", "2", "4", "8") and run.options.accelerator == "cpu":
        run.options.accelerator = f"gpu-l4x{gpus}"  # Locally only the count matters.
    path = metrics_file(experiment)
    if path and json.dumps(path)[1:-1] not in json.dumps(container) and run.max_concurrent > 1:
        run.max_concurrent = 1
        return [f"Trials run one at a time, since all write to {path}. Pass it as an argument to lift this."]
    return []


def _search_faults(run: Run, experiment: Experiment) -> Iterator[str]:
    if "nasConfig" in experiment.spec:
        yield f"neural architecture search (NAS, {experiment.algorithm})"
    elif experiment.algorithm not in ALGORITHMS:
        yield f"the algorithm {experiment.algorithm}; it has {', '.join(ALGORITHMS)}"
    if (estimator := experiment.algorithm_settings.get("base_estimator", "GP")) != "GP":
        yield f"bayesianoptimization with base_estimator {estimator}; it has GP"
    if run.options.pack > 1:
        if not run.work or run.work.kind != "function":
            raise InputError("pack needs a pure JAX function as the trainer. Leave it out for a command.")
        if experiment.early_stopping:
            raise InputError(
                "A pack of trials is one program, so none can stop early. Leave out one of the two."
            )


def _trial_faults(run: Run, experiment: Experiment) -> Iterator[str]:
    local = run.settings.backend == "local"
    if experiment.trial_kind != "Job":
        kind = experiment.trial_kind
        yield f"trials of kind {kind}; it runs Jobs" if kind else "a trial template that is in a ConfigMap"
    elif local and not _container(experiment).get("command"):
        yield "a container with no command, since there is no image here to take one from"
    if experiment.collector_kind not in (("StdOut", "File") if local else ("StdOut",)):
        yield f"the {experiment.collector_kind} metrics collector" + ("" if local else " on a cluster")
    if run.options.hosts > 1:
        yield "a hand-written trial on several hosts"


def _container(experiment: Experiment) -> dict[str, Any]:
    containers = experiment.spec["trialTemplate"]["trialSpec"]["spec"]["template"]["spec"]["containers"]
    return dict(next(each for each in containers if each["name"] == experiment.primary_container))
