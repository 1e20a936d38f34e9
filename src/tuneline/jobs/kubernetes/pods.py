"""Pod templates. They meet the restricted Pod Security Standard, and hold no credential or user's value."""

import os
from collections.abc import Mapping, Sequence

from tuneline.accelerators import Placement, parse_accelerator, placement
from tuneline.cluster.resources import Object
from tuneline.credentials import NOTIFY
from tuneline.environments.container import BOOTSTRAPPED_PYTHON, LOGIN_FOLDER, READER_FOLDER, Launch, launch
from tuneline.environments.own_copy import Role
from tuneline.errors import InputError
from tuneline.jobs.kubernetes.shaping import node_selector, shape_helper, shape_task
from tuneline.pod_patches import MAIN
from tuneline.records import Run
from tuneline.settings import Settings

CONTAINER = MAIN
PYTHON = "python3"
GRACE_SECONDS = 60
CHECKPOINT_ROOT = "/mnt/tuneline-checkpoints"
NO_ISTIO = {"sidecar.istio.io/inject": "false"}  # A sidecar would keep the pod from ever finishing.

_HOME = "/home/tuneline"
_USER = 1000


def escape(text: str) -> str:
    """Keep Kubernetes from expanding `$(NAME)`, and from turning `$$` into `$`."""
    return text.replace("$", "$$")


def variables(values: Mapping[str, str | None]) -> list[Object]:
    return [{"name": name, "value": escape(value)} for name, value in values.items() if value is not None]


def pod_user(settings: Settings) -> int | None:
    """On a shared claim pods are the client's user, so that each can write in the other's folders."""
    if settings.run_as_user == "assigned":
        return None
    return settings.run_as_user or (os.getuid() if settings.store_claim else 0) or _USER


def task_placement(run: Run) -> Placement:
    accelerator = parse_accelerator(run.options.accelerator)
    place = placement(accelerator, run.options.spot, run.settings.provider)
    if labels := place.contradictions(node_selector(run.settings)):
        spot = "with" if run.options.spot or accelerator.spot else "without"
        raise InputError(
            f"The node selector {', '.join(labels)} contradicts {accelerator.name} {spot} spot. Take it out "
            "of the call or the profile, or make them agree. With gpu-any, the selector chooses the model."
        )
    if place.resources and run.settings.check_accelerator and not run.has_trainer:
        place.notices.append(
            "A hand-written trial runs its own command, so tuneline cannot check that it uses "
            f"{run.options.accelerator}. On GKE its LD_LIBRARY_PATH must have /usr/local/nvidia/lib64."
        )
    return place


def restricted_pod(image: str | None, command: Sequence[str], *, user: int | None = _USER) -> Object:
    """The template of a pod with one container, no rights and a tiny request."""
    container = {
        "name": CONTAINER,
        "image": image,
        "command": [escape(word) for word in command],
        "resources": {"requests": {"cpu": "10m", "memory": "16Mi"}},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    return {
        "metadata": {"labels": dict(NO_ISTIO), "annotations": dict(NO_ISTIO)},
        "spec": {
            "restartPolicy": "Never",
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "terminationGracePeriodSeconds": GRACE_SECONDS,
            "securityContext": {
                "runAsNonRoot": True,
                **dict.fromkeys(["runAsUser", "runAsGroup", "fsGroup"] if user else [], user),
                "fsGroupChangePolicy": "OnRootMismatch",
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "containers": [container],
        },
    }


def store_pod(settings: Settings, command: Sequence[str], start: Launch) -> Object:
    """A restricted pod that reaches the store, with a writable home and /tmp.

    A command that starts with `PYTHON` finds tuneline in any image. So does `PYTHON_IN_SHELL` in a script.
    """
    if command and command[0] == PYTHON:
        command = [*BOOTSTRAPPED_PYTHON, *command[1:]]
    template = restricted_pod(start.image, command, user=pod_user(settings))
    pod, container = template["spec"], template["spec"]["containers"][0]
    # Then Python is not process 1, which ignores SIGTERM until it has a handler and inherits every orphan.
    pod["shareProcessNamespace"] = True
    container["env"] = variables(
        {
            "TUNELINE_STORE": settings.store,
            "TUNELINE_STORE_ENDPOINT": settings.store_pod_endpoint or settings.store_endpoint,
            "TUNELINE_STORE_REGION": settings.store_region,
            "HOME": _HOME,
            "USER": "tuneline",  # Libraries ask for the name, and the image has none for this id.
            "PYTHONUNBUFFERED": "1",
            **start.variables,
        }
    )
    if settings.store_secret:
        container["envFrom"] = [{"secretRef": {"name": settings.store_secret}}]
    _mount(pod, container, "/tmp", {"emptyDir": {}}, "tmp")
    _mount(pod, container, _HOME, {"emptyDir": {}}, "home")
    if start.reader_maps:
        sources = [{"configMap": {"name": name, "optional": True}} for name in start.reader_maps]
        _mount(pod, container, READER_FOLDER, {"projected": {"sources": sources}}, "reader")
    if start.login_secret:
        _mount(pod, container, LOGIN_FOLDER, {"secret": {"secretName": start.login_secret}}, "index-login")
    if settings.store_claim:
        mount_claim(pod, container, settings.store, settings.store_claim)
    return template


def driver_pod(run: Run, command: Sequence[str], role: Role | None = None) -> Object:
    """The only pod that holds a token for the Kubernetes API."""
    settings = run.settings
    role = role or ("search" if run.kind == "experiment" else "driver")
    template = store_pod(
        settings, command, launch(settings, role, tasks=run.has_trainer, extras=run.trackers)
    )
    template["spec"] |= {
        "serviceAccountName": settings.driver_service_account,
        "automountServiceAccountToken": True,
    }
    template["spec"]["containers"][0]["resources"] = {"requests": {"cpu": "50m", "memory": "256Mi"}}
    if settings.notify_secret:  # Optional, since a missing webhook must not stop the work.
        source = {"secretKeyRef": {"name": settings.notify_secret, "key": NOTIFY, "optional": True}}
        template["spec"]["containers"][0]["env"].append({"name": NOTIFY, "valueFrom": source})
    for secret in run.options.secrets if "mlflow" in run.trackers else ():  # Its server's credentials.
        template["spec"]["containers"][0].setdefault("envFrom", []).append({"secretRef": {"name": secret}})
    shape_helper(template, settings, task_placement(run))
    return template


def runner_pod(run: Run, command: Sequence[str]) -> Object:
    """The template of a pod that runs a task on the run's accelerator. `command` arrives as it is given."""
    template = store_pod(run.settings, command, launch(run.settings, "task"))
    pod, container = template["spec"], template["spec"]["containers"][0]
    container["resources"] = {"requests": {"cpu": "100m"}}
    # The default of 64 MB is too little for data loaders and NCCL.
    _mount(pod, container, "/dev/shm", {"emptyDir": {"medium": "Memory"}}, "shm")
    if claim := run.settings.checkpoint_claim:
        mount_claim(pod, container, CHECKPOINT_ROOT, claim)
        container["env"] += variables({"TUNELINE_CHECKPOINT_ROOT": CHECKPOINT_ROOT})
    template["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"] = "true"
    apply_options(run, template, container)
    return template


def apply_options(run: Run, template: Object, container: Object) -> None:
    """Give any pod template the run's options, and last the user's changes, which replace its parts."""
    options, pod = run.options, template["spec"]
    task_placement(run).apply(pod, container)
    wanted = [("requests", "cpu", options.cpu), ("requests", "memory", options.memory)]
    for part, resource, amount in [*wanted, ("limits", "memory", options.memory)]:
        if amount:
            container.setdefault("resources", {}).setdefault(part, {})[resource] = amount
    for secret in options.secrets:
        container.setdefault("envFrom", []).append({"secretRef": {"name": secret}})
    for path, claim in options.volumes.items():
        mount_claim(pod, container, path, claim)
    if run.settings.service_account:
        pod.setdefault("serviceAccountName", run.settings.service_account)
    shape_task(template, run.settings, container["name"])


def mount_claim(pod: Object, container: Object, path: str, claim: str) -> None:
    # A pod that names one claim in two volumes never starts.
    source = {"persistentVolumeClaim": {"claimName": claim}}
    volumes = pod.get("volumes", [])
    same = (each["name"] for each in volumes if each == {"name": each["name"], **source})
    _mount(pod, container, path, source, next(same, f"claim-{len(volumes)}"))


def _mount(pod: Object, container: Object, path: str, source: Object, name: str) -> None:
    if (volume := {"name": name, **source}) not in pod.setdefault("volumes", []):
        pod["volumes"].append(volume)
    others = [each for each in container.get("volumeMounts", []) if each["mountPath"] != path]
    container["volumeMounts"] = [*others, {"name": name, "mountPath": path}]
