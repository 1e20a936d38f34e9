"""What an Experiment needs on Katib, and people forget. `tune`, `render` and the UI's templates share it."""

import copy
import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from tuneline.cluster.resources import Object
from tuneline.jobs.kubernetes.pods import NO_ISTIO
from tuneline.params import Float, grid_points
from tuneline.runtime.katib_feed import COLLECTOR_FLAG, COLLECTOR_PATIENCE
from tuneline.tuning.experiment.manifest import SHELL_COLLECTORS, WAIT_MARK, Experiment, is_waiting

# Katib fails a trial that is gone when its collector starts. The brackets keep grep from finding this shell.
# The shell also lingers, since the collector dies as soon as a trial fails, with its last lines unprinted.
_AWAIT_COLLECTOR = (
    f"{WAIT_MARK} _t=0; "
    f"while grep -qs -e '{COLLECTOR_FLAG[:-1]}[{COLLECTOR_FLAG[-1]}]' /proc/[0-9]*/cmdline; "
    f"[ $? = 1 -a $_t -lt {COLLECTOR_PATIENCE} ]; do _t=$((_t+1)); sleep 1; done 2>/dev/null; "
    "sleep 1; trap 'sleep 1' EXIT;"
)
# Katib gives a collector to the one pod of such a job that the training operator has labelled so.
_MASTER = {"training.kubeflow.org/job-role": "master"}
_REPLICAS = {"PyTorchJob": "pytorchReplicaSpecs", "TFJob": "tfReplicaSpecs", "XGBoostJob": "xgbReplicaSpecs"}


def ignore_evictions() -> Object:
    return {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}


def protect(experiment: Experiment) -> None:
    """Add only what it leaves unsaid. Doing so again changes nothing."""
    spec, template = experiment.spec, experiment.spec["trialTemplate"]
    if trial := template.get("trialSpec"):
        default = _MASTER if _replicas(trial) else {}
        labels = template.get("primaryPodLabels") or default
        wrapped = experiment.collector_kind in SHELL_COLLECTORS and labels == default
        protect_trial(trial, template.get("primaryContainerName") if wrapped else None)
    template.setdefault("retain", True)
    if "earlyStopping" in spec:
        template["retain"] = True  # Katib stalls for good without it.
    # Katib itself would run a broken trial as often as the budget allows, and then report success.
    budget = spec.get("maxTrialCount")
    spec.setdefault("maxFailedTrialCount", min(budget, max(3, math.ceil(budget / 2))) if budget else 10)


def protect_trial(trial: Object, collected: str | None) -> None:
    """`collected` names the container that Katib runs through a shell, beside a collector."""
    for pod in pod_templates(trial):
        metadata = pod["metadata"] = pod.get("metadata") or {}
        if not NO_ISTIO.keys() & (metadata.get("annotations") or {}).keys():
            metadata["labels"] = NO_ISTIO | (metadata.get("labels") or {})
    roles = _replicas(trial)
    for name in roles.keys() & {"Master", "Chief"}:
        roles[name] = copy.deepcopy(roles[name])  # The workers may share it, and would wait in vain.
        for pod in pod_templates(roles[name]):
            _add_wait(pod["spec"], collected)
    if not is_plain_job(trial):
        return
    job, pod = trial["spec"], trial["spec"]["template"]["spec"]
    job.setdefault("backoffLimit", 0)  # The default runs a failing trial 7 times, for 10 minutes.
    if pod.get("restartPolicy") == "Never":
        job.setdefault("podFailurePolicy", {"rules": [ignore_evictions()]})
    _add_wait(pod, collected)


def _replicas(trial: Object) -> Object:
    """The roles of a training operator's job, by name."""
    match trial:
        case {"apiVersion": "kubeflow.org/v1", "kind": str(kind), "spec": dict(spec)} if kind in _REPLICAS:
            return roles if isinstance(roles := spec.get(_REPLICAS[kind]), dict) else {}
    return {}


def _add_wait(pod: Object, collected: str | None) -> None:
    for container in pod["containers"]:
        if container.get("name") == collected and container.get("command") and not is_waiting(container):
            words = [*container["command"], *container.pop("args", [])]
            if words[:2] in (["sh", "-c"], ["bash", "-c"]):
                container |= {"command": [*words[:2], _AWAIT_COLLECTOR], "args": [" ".join(words[2:])]}
            else:
                container |= {"command": ["sh", "-c", _AWAIT_COLLECTOR], "args": words}


def for_katib(experiment: Experiment) -> Experiment:
    """A copy to give to kubectl or the UI, which then behaves as it would if tuneline had submitted it."""
    sent = Experiment(copy.deepcopy(experiment.manifest))
    if sent.extras or sent.generated:
        return sent
    protect(sent)
    with suppress(ValueError, KeyError):  # It has not been linted.
        list_lossy_axes(sent)
    return Experiment(sent.manifest)


def list_lossy_axes(experiment: Experiment) -> None:
    """Write out each range of a grid whose last point Katib's stepping would lose."""
    from tuneline.tuning.experiment.lint.algorithm_rules import katib_points

    for parameter in experiment.spec["parameters"] if experiment.algorithm == "grid" else ():
        axis = experiment.space[parameter["name"]]
        if isinstance(axis, Float) and katib_points(axis) < len(points := grid_points(axis)):
            parameter |= {"parameterType": "discrete", "feasibleSpace": {"list": [*map(repr, points)]}}


def without_wait(experiment: Experiment) -> Experiment:
    """A copy for the embedded engine, which has no collector to wait for."""
    plain = Experiment(copy.deepcopy(experiment.manifest))
    for pod in pod_templates(plain.spec["trialTemplate"].get("trialSpec")):
        for container in filter(is_waiting, pod["spec"]["containers"]):
            container["command"] = [*container["command"][:2], " ".join(container.pop("args", []))]
    return plain


def is_plain_job(trial: Object) -> bool:
    match trial:
        case {
            "apiVersion": "batch/v1",
            "kind": "Job",
            "spec": {"template": {"spec": {"containers": list()}}},
        }:
            return True
    return False


def pod_templates(value: Any) -> Iterator[Object]:
    """Every pod template within a trial: a Job has one, a PyTorchJob one for each role."""
    match value:
        case {"spec": {"containers": list()}}:
            yield value
        case dict() | list():
            for entry in value.values() if isinstance(value, dict) else value:
                yield from pod_templates(entry)
