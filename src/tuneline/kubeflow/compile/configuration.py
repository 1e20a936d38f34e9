"""Give tuneline's steps in a compiled pipeline the profile's image, settings and secret."""

import json
from typing import Any

from tuneline.kubeflow.compile.pipeline_spec import IDENTITY, NO_IMAGE, Node, Spec
from tuneline.kubeflow.compile.run_form import describe_inputs
from tuneline.kubeflow.compile.step_launch import LAUNCH_VARIABLES, for_steps, launch_step
from tuneline.kubeflow.compile.step_shape import SHAPING, shape_step
from tuneline.kubeflow.escaping import protect, restore
from tuneline.params import encode
from tuneline.settings import Settings

SECRET_FOLDER = "/var/run/tuneline/store-secret"
WEBHOOK_FOLDER = "/var/run/tuneline/notify-secret"
SETTING_VARIABLES = {f"TUNELINE_{name.upper()}" for name in Settings.model_fields}


def configure(spec: Spec, settings: Settings) -> None:
    """What an earlier profile left in the pipeline is replaced."""
    settings = for_steps(settings)
    variables = _seen_by_pods(settings).to_env()
    for name in (*SHAPING, "pod", "requirements"):  # Their JSON may hold text that KFP rewrites.
        if text := variables.get(key := f"TUNELINE_{name.upper()}"):
            variables[key] = encode(json.loads(text))
    lone_component = f"comp-{spec.name}" in spec.pipeline["components"]
    for label, container in spec.steps().items():
        earlier = _take_variables(container)
        if settings.image and container["image"] in (NO_IMAGE, earlier.get("TUNELINE_IMAGE")):
            container["image"] = settings.image
        stale = (SETTING_VARIABLES | LAUNCH_VARIABLES) - {"TUNELINE_IMAGE"}
        kept = {name: value for name, value in earlier.items() if name not in stale}
        pod = spec.pod_to_change(label)
        launching = launch_step(container, pod, settings)
        merged = sorted(({"PYTHONUNBUFFERED": "1"} | kept | variables | launching).items())
        if lone_component:  # KFP loads a component that has `env`, but then cannot compile a task of it.
            container["command"][:0] = ["env", *(f"{name}={value}" for name, value in merged)]
        else:
            container["env"] = [{"name": name, "value": value} for name, value in merged]
        _configure_mounts(pod, settings, earlier.get("TUNELINE_STORE"))
        shape_step(pod, _shaping(variables), _shaping(earlier))
    _configure_tasks(spec)
    describe_inputs(spec)


def step_settings(container: Node) -> dict[str, str]:
    """The settings that a compiled step carries."""
    variables = _take_variables(dict(container))
    return {
        name.removeprefix("TUNELINE_").lower(): variables[name] for name in SETTING_VARIABLES & {*variables}
    }


def _take_variables(container: Node) -> dict[str, str]:
    start = container["command"].index("sh")
    words, container["command"] = container["command"][1:start], container["command"][start:]
    listed = {entry["name"]: entry.get("value", "") for entry in container.pop("env", [])}
    return dict(word.split("=", 1) for word in words) | listed


def _shaping(variables: dict[str, str]) -> dict[str, Any]:
    return {name: json.loads(text) for name in SHAPING if (text := variables.get(f"TUNELINE_{name.upper()}"))}


def _configure_mounts(pod: Node, settings: Settings, earlier_store: str | None) -> None:
    # The Secret comes as files: KFP cannot turn all its keys into variables, and its launcher reads AWS_*.
    secret, claim = settings.store_secret, settings.store_claim
    wanted = {
        "secretAsVolume": secret
        and {"mountPath": SECRET_FOLDER, "secretName": secret} | _named("secret", secret),
        "pvcMount": claim and {"mountPath": settings.store, "constant": claim} | _named("pvc", claim),
    }
    for kind, mount in wanted.items():
        ours = (SECRET_FOLDER, WEBHOOK_FOLDER, earlier_store, settings.store)
        others = [entry for entry in pod.get(kind, []) if entry.get("mountPath") not in ours]
        pod[kind] = [*others, mount] if mount else others
    # KFP names a volume after its Secret, so none can be mounted twice.
    if (webhook := settings.notify_secret) and webhook != secret:
        optional = {"mountPath": WEBHOOK_FOLDER, "secretName": webhook, "optional": True}
        pod["secretAsVolume"].append(optional | _named("secret", webhook))


def _named(kind: str, name: str) -> Node:
    return {f"{kind}NameParameter": {"runtimeValue": {"constant": name}}}


def _seen_by_pods(settings: Settings) -> Settings:
    """The settings without what only the client's machine has: its kubeconfig, addresses and folders."""
    changes: dict[str, Any] = {"context": None, "kfp_host": None, "store_pod_endpoint": None}
    changes["store_endpoint"] = settings.store_pod_endpoint or settings.store_endpoint
    if "://" not in settings.store and not settings.store_claim:
        changes["store"] = Settings().store
    return settings.model_copy(update=changes)


def _configure_tasks(spec: Spec) -> None:
    """Do for components that were loaded from YAML what `tuneline.components` does when they are called."""
    steps = spec.steps()
    for task, component in spec.tasks():
        if component.get("executorLabel") in steps:
            task["cachingOptions"] = {}
            given = task.setdefault("inputs", {}).setdefault("parameters", {})
            for name, placeholder in IDENTITY.items():
                given[name] = {"runtimeValue": {"constant": placeholder}}

    uses = spec.uses()
    shared = {id(use.constant) for use in uses if use.component is None}
    for use in uses:
        value = use.constant and use.constant.get("constant")
        if use.constant and isinstance(value, str) and "{{$" not in value and id(use.constant) not in shared:
            use.constant["constant"] = protect(restore(value))
