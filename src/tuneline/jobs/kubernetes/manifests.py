"""The Jobs of a run. Building them contacts nothing."""

import copy

from tuneline.cluster.resources import Object
from tuneline.jobs.base import DRIVER_MODULE, RUNNER_MODULE
from tuneline.jobs.kubernetes import multihost, pods
from tuneline.jobs.kubernetes.labels import DRIVER, QUEUE_LABEL, job_name, run_labels
from tuneline.records import Run, Task

_DRIVER_CRASHES = 12  # With the Job controller's back-off, about an hour of them.
_UNIT_TTL_SECONDS = 3600  # The driver removes finished units; this is for one that never comes back.


def driver_job(run: Run) -> Object:
    """It outlives evictions and crashes, never has two pods at once, and removes itself when it ends."""
    template = pods.driver_pod(run, [pods.PYTHON, "-m", DRIVER_MODULE, run.id])
    spec = {"backoffLimit": _DRIVER_CRASHES, "ttlSecondsAfterFinished": 0, **_on_disruption("Ignore")}
    return job(run, DRIVER, template, spec)


def spans_hosts(run: Run) -> bool:
    return run.options.hosts > 1 or run.options.pathways


def unit_manifests(run: Run, unit: str) -> list[Object]:
    """A unit's Job or JobSet, and then whatever that should own."""
    built = _unit_job(run, unit, pods.runner_pod(run, [pods.PYTHON, "-m", RUNNER_MODULE, run.id, unit]))
    return multihost.manifests(run, unit, built) if spans_hosts(run) else [built]


def trial_job(run: Run, unit: str, task: Task) -> Object:
    """A hand-written trial: its own pod, labels and deadline, in a Job that the driver can follow."""
    own = copy.deepcopy(task.job or {})
    template = own["spec"]["template"]
    # As on Katib, so that the trial's shell is not process 1, which would ignore SIGTERM.
    pod = {"shareProcessNamespace": True} | template["spec"] | {"restartPolicy": "Never"}
    container = next(each for each in pod["containers"] if each["name"] == task.container)
    metadata = template.get("metadata") or {}
    metadata["labels"] = pods.NO_ISTIO | (metadata.get("labels") or {})
    template = {"metadata": metadata, "spec": pod}
    pods.apply_options(run, template, container)
    built = _unit_job(run, unit, template)
    for field in ("labels", "annotations"):
        built["metadata"][field] = ((own.get("metadata") or {}).get(field) or {}) | built["metadata"][field]
    if deadline := own["spec"].get("activeDeadlineSeconds"):
        built["spec"]["activeDeadlineSeconds"] = deadline
    return built


def probe_jobs(run: Run, key: str) -> tuple[Object, Object]:
    """`doctor`'s two pods: one set up as the driver is, and one as a task is."""
    command = [pods.PYTHON, "-m", "tuneline.jobs.kubernetes.probe", key]
    spec = {"backoffLimit": 0, "ttlSecondsAfterFinished": 60}
    as_driver = job(run, DRIVER, pods.driver_pod(run, [*command, "--rights"]), spec)
    return as_driver, job(run, "task", pods.runner_pod(run, command), spec)


def job(run: Run, unit: str, template: Object, spec: Object) -> Object:
    """A Job that is named and labelled as a part of the run."""
    metadata: Object = {
        "name": job_name(run, unit),
        "labels": run.settings.labels | run_labels(run, unit),
        "annotations": run.settings.annotations | {"tuneline/id": run.id},
    }
    if run.settings.namespace:
        metadata["namespace"] = run.settings.namespace
    template["metadata"]["labels"] |= run_labels(run, unit)
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": metadata,
        "spec": spec | {"template": template},
    }


def _unit_job(run: Run, unit: str, template: Object) -> Object:
    # Retries are the driver's. The rule leaves a trace of an eviction on the Job, which outlasts the pod.
    spec = {"backoffLimit": 0, "ttlSecondsAfterFinished": _UNIT_TTL_SECONDS, **_on_disruption("FailJob")}
    built = job(run, unit, template, spec)
    if run.settings.queue:
        built["metadata"]["labels"][QUEUE_LABEL] = run.settings.queue
    return built


def _on_disruption(action: str) -> Object:
    rule = {"action": action, "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}
    return {"podFailurePolicy": {"rules": [rule]}}
