"""The Experiments that are sent for a run. Building them contacts nothing."""

import copy
import itertools
import math
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tuneline.cluster.resources import Object
from tuneline.jobs.kubernetes import pods
from tuneline.jobs.kubernetes.labels import QUEUE_LABEL
from tuneline.params import Choice, Float, grid_points
from tuneline.params.space import ANNOTATION, write_annotation
from tuneline.runtime.trial import COLLECTOR_FLAG, COLLECTOR_PATIENCE, METRICS_FILE, PREEMPTED
from tuneline.tuning.engines.katib.objects import BESIDE_LABEL, FINGERPRINT, fingerprint, side_names
from tuneline.tuning.experiment.manifest import SHELL_COLLECTORS, TRIAL_MODULE, Experiment, shell_argv
from tuneline.tuning.search_run import SearchRun

Point = Mapping[str, Any]

# Katib fails a trial that is gone when its collector starts. The brackets keep grep from finding this shell.
# The shell also lingers, since the collector dies as soon as a trial fails, with its last lines unprinted.
_AWAIT_COLLECTOR = (
    f"_t=0; while grep -qs -e '{COLLECTOR_FLAG[:-1]}[{COLLECTOR_FLAG[-1]}]' /proc/[0-9]*/cmdline; "
    f"[ $? = 1 -a $_t -lt {COLLECTOR_PATIENCE} ]; do _t=$((_t+1)); sleep 1; done 2>/dev/null; "
    "sleep 1; trap 'sleep 1' EXIT;"
)
_DISRUPTED = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}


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
    if run.has_trainer:
        experiment = _with_stored_trainer(experiment, run)
    else:
        _complete_trial(experiment, run)
    spec["trialTemplate"].setdefault("retain", True)
    if experiment.early_stopping:
        spec["trialTemplate"]["retain"] = True  # Katib stalls for good without it.
    spec["parallelTrialCount"] = run.max_concurrent
    # Katib itself would run a broken trial as often as the budget allows, and then report success.
    budget = spec.get("maxTrialCount")
    spec.setdefault("maxFailedTrialCount", min(budget, max(3, math.ceil(budget / 2))) if budget else 10)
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


def _with_stored_trainer(experiment: Experiment, run: SearchRun) -> Experiment:
    """Replace the trial by tuneline's own. Values that a shell or Katib would change travel as indexes."""
    space, spec = experiment.space, experiment.spec
    experiment.manifest["metadata"]["annotations"][ANNOTATION] = write_annotation(space)
    exact = Experiment(experiment.manifest)
    for parameter in spec["parameters"]:
        if isinstance(choice := space[parameter["name"]], Choice):
            parameter["feasibleSpace"]["list"] = [
                exact.text(parameter["name"], each) for each in choice.values
            ]

    places = [f"{pods.escape(shlex.quote(name))}=${{trialParameters.p{n}}}" for n, name in enumerate(space)]
    trial = " ".join([pods.PYTHON, "-m", TRIAL_MODULE, run.id, *places])
    # Katib appends to this script. Its shell must pass SIGTERM on, and have the trial as its only child.
    script = f"trap 'kill -TERM $pid; wait $pid; exit {PREEMPTED}' TERM; {{ {trial} & pid=$!; wait $pid; }}"
    template = pods.runner_pod(run, [])
    template["spec"]["containers"][0]["command"] = ["sh", "-c", script]
    template["metadata"]["annotations"]["kubectl.kubernetes.io/default-container"] = pods.CONTAINER
    deleted = {"containerName": pods.CONTAINER, "operator": "In", "values": [PREEMPTED]}
    job = {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "spec": {
            "backoffLimit": run.options.retries,
            "podFailurePolicy": {"rules": [_DISRUPTED, {"action": "Ignore", "onExitCodes": deleted}]},
            "template": template,
        },
    }
    _join_queue(job, run)
    spec["trialTemplate"] = {
        "primaryContainerName": pods.CONTAINER,
        "trialParameters": [{"name": f"p{n}", "reference": name} for n, name in enumerate(space)],
        "trialSpec": job,
    }
    path = {"kind": "File", "path": METRICS_FILE, "format": "JSON"}
    spec["metricsCollectorSpec"] = {"collector": {"kind": "File"}, "source": {"fileSystemPath": path}}
    return exact


def _complete_trial(experiment: Experiment, run: SearchRun) -> None:
    """Add to a hand-written trial, of any kind, only what it leaves unsaid, and the run's options."""
    template = experiment.spec["trialTemplate"]
    if not (trial := template.get("trialSpec")):
        return
    for pod in _pod_templates(trial):
        metadata = pod["metadata"] = pod.get("metadata") or {}
        if not pods.NO_ISTIO.keys() & (metadata.get("annotations") or {}).keys():
            metadata["labels"] = pods.NO_ISTIO | (metadata.get("labels") or {})
        for container in pod["spec"]["containers"]:
            if container.get("name") == experiment.primary_container:
                if run.options.env:
                    container["env"] = [*container.get("env", []), *pods.variables(run.options.env)]
                pods.apply_options(run, pod, container)
    _join_queue(trial, run)
    if (trial.get("apiVersion"), trial.get("kind")) != ("batch/v1", "Job"):
        return

    job, pod = trial["spec"], trial["spec"]["template"]["spec"]
    if run.options.retries or "backoffLimit" not in job:
        job["backoffLimit"] = run.options.retries  # The default runs a failing trial 7 times, for 10 minutes.
    if run.options.task_timeout:
        pod["activeDeadlineSeconds"] = math.ceil(run.options.task_timeout)
    if pod.get("restartPolicy") == "Never":
        job.setdefault("podFailurePolicy", {"rules": [copy.deepcopy(_DISRUPTED)]})
    if experiment.collector_kind in SHELL_COLLECTORS and not template.get("primaryPodLabels"):
        for container in pod["containers"]:
            if container["name"] == experiment.primary_container and container.get("command"):
                *shell, script = shell_argv(container["command"], container.pop("args", []))
                container |= {"command": [*shell, _AWAIT_COLLECTOR], "args": [script]}


def _join_queue(trial: Object, run: SearchRun) -> None:
    if run.settings.queue:
        metadata = trial["metadata"] = trial.get("metadata") or {}
        metadata["labels"] = {QUEUE_LABEL: run.settings.queue} | (metadata.get("labels") or {})


def _pod_templates(value: Any) -> Iterator[Object]:
    """Every pod template within a trial: a Job has one, a PyTorchJob one for each role."""
    match value:
        case {"spec": {"containers": list()}}:
            yield value
        case dict() | list():
            for entry in value.values() if isinstance(value, dict) else value:
                yield from _pod_templates(entry)


def has_pods(experiment: Experiment) -> bool:
    """Whether the trial's pods are written out in the Experiment, where options can reach them."""
    return any(_pod_templates(experiment.spec["trialTemplate"].get("trialSpec")))
