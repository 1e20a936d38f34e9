"""Giving a pod what its cluster demands: the settings from `node_selector` to `pod`."""

import copy
import re

from tuneline.accelerators import Placement
from tuneline.bucket_urls import cloud_of
from tuneline.cluster.resources import Object
from tuneline.pod_patches import MAIN, merged, without_nones
from tuneline.settings import Settings

_AZURE_IDENTITY = {"azure.workload.identity/use": "true"}
_ACCELERATOR_LABEL = re.compile(r"gpu|tpu|accelerator|nvidia")


def shape_task(template: Object, settings: Settings, container: str = MAIN) -> None:
    """Shape a pod that does the work, whose `container` a patch knows as `main`."""
    patch = _patch(settings)
    if settings.disk:
        disk = {"name": MAIN, "resources": {"requests": {"ephemeral-storage": settings.disk}}}
        patch = merged({"spec": {"containers": [disk]}}, patch)
    for each in patch["spec"].get("containers") or []:
        each["name"] = container
    _apply(template, patch)


def shape_helper(template: Object, settings: Settings, tasks: Placement) -> None:
    """Shape a pod that only serves tasks, and so should neither hold their devices nor wait for one."""
    patch = _patch(settings)
    spec = patch["spec"]
    for container in spec.get("containers") or []:
        for amounts in (container.get("resources") or {}).values():
            for name in [each for each in amounts if "/" in each] if isinstance(amounts, dict) else []:
                del amounts[name]
    if tasks.resources and (selector := spec.get("nodeSelector")):
        spec["nodeSelector"] = {k: v for k, v in selector.items() if not _ACCELERATOR_LABEL.search(k)}
        if spec["nodeSelector"]:  # It may name the accelerators' own pool.
            spec["tolerations"] = merged(spec.get("tolerations") or [], tasks.tolerations)
    _apply(template, patch)


def _patch(settings: Settings) -> Object:
    metadata = {"labels": settings.labels, "annotations": settings.annotations}
    if cloud_of(settings.store) == "azure" and not settings.store_secret:
        metadata["labels"] = _AZURE_IDENTITY | metadata["labels"]  # AKS gives no other pod an identity.
    spec = {
        "nodeSelector": settings.node_selector,
        "tolerations": settings.tolerations,
        "imagePullSecrets": [{"name": name} for name in settings.image_pull_secrets],
        "priorityClassName": settings.priority_class,
    }
    parts: Object = {"metadata": metadata, "spec": spec}
    named = {part: {key: value for key, value in fields.items() if value} for part, fields in parts.items()}
    patch: Object = copy.deepcopy(merged(named, settings.pod))
    return patch


def _apply(template: Object, patch: Object) -> None:
    if any(patch.values()):
        template |= without_nones(merged(template, patch))
