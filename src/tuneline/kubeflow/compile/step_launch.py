"""Letting a step run in any image: its pod brings tuneline and the requirements along."""

from tuneline.environments.container import (
    LOGIN_FOLDER,
    PYTHON_IN_SHELL,
    READER_FOLDER,
    default_image,
    launch,
)
from tuneline.environments.requirement_files import resolved
from tuneline.kubeflow.compile.pipeline_spec import Node
from tuneline.settings import Settings

LAUNCH_VARIABLES = {"TUNELINE_BOOTSTRAP", "TUNELINE_RECIPE"}
_PLAIN, _BOOTSTRAPPED = (f"{python} -m kfp.dsl.executor_main" for python in ("python3", PYTHON_IN_SHELL))


def for_steps(settings: Settings) -> Settings:
    """With the requirements' files read, and an image if pods can bring tuneline into one."""
    image = settings.image or (default_image() if _is_shared(settings) else None)
    return resolved(settings).model_copy(update={"image": image})


def launch_step(container: Node, pod: Node, settings: Settings) -> dict[str, str]:
    """Change a step's command and mounts, whatever an earlier profile left. Returns its further variables."""
    *before, script, source = container["command"]
    script = script.replace(_BOOTSTRAPPED, _PLAIN)
    for kind in ("configMapAsVolume", "secretAsVolume"):
        ours = (f"{READER_FOLDER}/", LOGIN_FOLDER)
        pod[kind] = [each for each in pod.get(kind, []) if not each.get("mountPath", "").startswith(ours)]
    if not _is_shared(settings):
        container["command"] = [*before, script, source]
        return {}

    start = launch(settings, "step")
    container["command"] = [*before, script.replace(_PLAIN, _BOOTSTRAPPED), source]
    for number, name in enumerate(start.reader_maps):
        pod["configMapAsVolume"].append(
            _mount("configMap", name, f"{READER_FOLDER}/{number}") | {"optional": True}
        )
    if start.login_secret:
        pod["secretAsVolume"].append(_mount("secret", start.login_secret, LOGIN_FOLDER))
    return {name: start.variables[name] for name in LAUNCH_VARIABLES}


def _is_shared(settings: Settings) -> bool:
    return "://" in settings.store or bool(settings.store_claim)


def _mount(kind: str, name: str, path: str) -> Node:
    return {
        "mountPath": path,
        f"{kind}Name": name,
        f"{kind}NameParameter": {"runtimeValue": {"constant": name}},
    }
