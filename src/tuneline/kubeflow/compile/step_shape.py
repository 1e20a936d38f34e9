"""Giving a step's own pod what the cluster demands, as far as KFP can say it."""

import re
from collections.abc import Mapping
from typing import Any

from tuneline.files import warn_once
from tuneline.kubeflow.compile.pipeline_spec import Node
from tuneline.pod_patches import merged

SHAPING = ("node_selector", "tolerations", "labels", "annotations", "image_pull_secrets")
_ACCELERATOR_LABEL = re.compile(r"gpu|tpu|accelerator|nvidia")


def shape_step(pod: Node, settings: Mapping[str, Any], earlier: Mapping[str, Any]) -> None:
    """`pod` is the step's part of the platform spec. What an `earlier` profile put there is replaced."""
    for name, value in settings.get("annotations", {}).items():
        if "{{" in value:
            warn_once(
                f"Argo would rewrite the {{{{ in the annotation {name}, so steps' own pods go without it."
            )
    whole = merged(_demands(settings), _less(pod, _demands(earlier)))
    pod.clear()
    pod.update(_less(whole, {}))


def _demands(settings: Mapping[str, Any]) -> Node:
    # A step only follows its jobs, so it should not wait for an accelerator's node.
    selector = {
        k: v for k, v in settings.get("node_selector", {}).items() if not _ACCELERATOR_LABEL.search(k)
    }
    annotations = {name: text for name, text in settings.get("annotations", {}).items() if "{{" not in text}
    return {
        "nodeSelector": {"labels": selector},
        "tolerations": settings.get("tolerations", []),
        "podMetadata": {"labels": settings.get("labels", {}), "annotations": annotations},
        "imagePullSecret": [{"secretName": name} for name in settings.get("image_pull_secrets", [])],
    }


def _less(node: Node, ours: Node) -> Node:
    """Without what `ours` has, and without what is then empty."""
    kept: Node = {}
    for key, value in node.items():
        if isinstance(value, dict):
            kept[key] = _less(value, ours.get(key, {}))
        elif isinstance(value, list):
            kept[key] = [entry for entry in value if entry not in ours.get(key, [])]
        elif value != ours.get(key):
            kept[key] = value
    return {key: value for key, value in kept.items() if value not in ({}, [])}
