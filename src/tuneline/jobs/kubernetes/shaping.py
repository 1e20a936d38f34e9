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
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def node_selector(settings: Settings) -> dict[str, str]:
    """The labels that the settings ask of a node, in either of their two ways."""
    return dict(without_nones(_table(_patch(settings), "spec", "nodeSelector")))


def shape_task(template: Object, settings: Settings, container: str = MAIN) -> None:
    """Shape a pod that does the work, whose `container` a patch knows as `main`."""
    patch = _with_disk(_patch(settings), settings.disk)
    for each in patch["spec"].get("containers") or []:
        each["name"] = container
    _apply(template, patch)


def shape_helper(template: Object, settings: Settings, tasks: Placement) -> None:
    """Shape a pod that only serves tasks, and so should neither hold their devices nor wait for one."""
    patch = _with_disk(_patch(settings), settings.disk if settings.requirements else None)  # It builds them.
    spec = patch["spec"]
    _drop_devices(spec)
    if tasks.resources:
        _drop_accelerator_labels(spec)
        if spec.get("nodeSelector") or _terms(spec):  # They may name the accelerators' own pool.
            spec["tolerations"] = merged(spec.get("tolerations") or [], tasks.tolerations)
    _apply(template, patch)


def _with_disk(patch: Object, size: str | None) -> Object:
    disk = {"name": MAIN, "resources": {"requests": {"ephemeral-storage": size}}}
    return dict(merged({"spec": {"containers": [disk]}}, patch)) if size else patch


def _drop_devices(spec: Object) -> None:
    spec.pop("resourceClaims", None)
    if _ACCELERATOR_LABEL.search(str(spec.get("runtimeClassName"))):
        del spec["runtimeClassName"]  # A node without GPUs has no such runtime.
    for container in [*(spec.get("containers") or []), *(spec.get("initContainers") or [])]:
        resources = _table(container, "resources")
        resources.pop("claims", None)
        for amounts in (_table(resources, "requests"), _table(resources, "limits")):
            for name in [each for each in amounts if "/" in each]:
                del amounts[name]


def _drop_accelerator_labels(spec: Object) -> None:
    if selector := _table(spec, "nodeSelector"):
        spec["nodeSelector"] = {k: v for k, v in selector.items() if not _ACCELERATOR_LABEL.search(k)}
    for term in _terms(spec):
        wanted = _tables(term.get("matchExpressions"))
        term["matchExpressions"] = [e for e in wanted if not _ACCELERATOR_LABEL.search(str(e.get("key")))]
        if not any(term.values()):  # Now it asks for nothing, which Kubernetes would take to match no node.
            del spec["affinity"]["nodeAffinity"][_REQUIRED]
            return


def _terms(spec: Object) -> list[Object]:
    return _tables(_table(spec, "affinity", "nodeAffinity", _REQUIRED).get("nodeSelectorTerms"))


def _tables(listed: object) -> list[Object]:
    return [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []


def _table(part: Object, *path: str) -> Object:
    """What a patch has there, or nothing. It is for the API server to refuse a field of the wrong form."""
    for name in path:
        part = found if isinstance(found := part.get(name), dict) else {}
    return part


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
