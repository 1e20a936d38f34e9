"""Pod settings as an older KFP server understands them. What it would drop or fail on is refused."""

import re

from tuneline.accelerators.providers import SPOT_LABELS
from tuneline.environments.container import READER_FOLDER
from tuneline.errors import SetupError
from tuneline.files import warn_once
from tuneline.kubeflow.compile.pipeline_spec import Node, Spec

# The release from which the server acts on each setting of `kfp.kubernetes`.
_SINCE = {
    "activeDeadlineSeconds": (2, 1),
    "configMapAsEnv": (2, 1),
    "configMapAsVolume": (2, 1),
    "fieldPathAsEnv": (2, 1),
    "imagePullPolicy": (2, 1),
    "imagePullSecret": (2, 1),
    "podMetadata": (2, 1),
    "tolerations": (2, 1),
    "genericEphemeralVolume": (2, 2),
    "emptyDirMounts": (2, 3),
    "nodeSelectorJson": (2, 5),
    "tolerationJson": (2, 5),
    "nodeAffinity": (2, 14),
    "subPath": (2, 16),
    "securityContext": (2, 16),
}
_NAMES_AS_PARAMETERS = (2, 5)
_PLAIN_NAMES = {
    "secretNameParameter": "secretName",
    "configMapNameParameter": "configMapName",
    "pvcNameParameter": "constant",
}


def adapt_to_server(spec: Spec, version: str) -> None:
    """A version that is no release's, as that of a build from source, counts as the newest."""
    if not (number := re.match(r"v?([0-9]+)\.([0-9]+)", version)):
        return
    release = int(number[1]), int(number[2])
    for label, pod in spec.pods().items():
        if release < _SINCE["nodeAffinity"]:
            _affinity_as_selector(pod)
        if release < _SINCE["configMapAsVolume"]:
            # A step has other ways to its store's reader, and no mount was optional then.
            maps = pod.pop("configMapAsVolume", [])
            if others := [each for each in maps if not each["mountPath"].startswith(READER_FOLDER)]:
                pod["configMapAsVolume"] = others
            for mount in pod.get("secretAsVolume", []):
                mount.pop("optional", None)
        for part in _parts(pod):
            if release < _NAMES_AS_PARAMETERS:
                _plain_names(part)
            for key, value in part.items():
                needed = _NAMES_AS_PARAMETERS if key in _PLAIN_NAMES else _SINCE.get(key, release)
                if value and release < needed:
                    raise SetupError(
                        f"The step {label.removeprefix('exec-')} sets {key}, which needs Kubeflow Pipelines "
                        f"{needed[0]}.{needed[1]}; the server is {version}. Leave it out, or upgrade. The "
                        "jobs of tuneline's components take `accelerator` and `options` on any version.",
                        reason="KfpTooOld",
                    )


def _parts(pod: Node) -> list[Node]:
    entries = [entry for value in pod.values() if isinstance(value, list) for entry in value]
    return [pod, pod.get("nodeSelector", {}), *entries]


def _plain_names(entry: Node) -> None:
    """The SDK writes a name twice, and a server up to 2.4.0 fails on the spelling that it does not know."""
    for key in entry.keys() & _PLAIN_NAMES.keys():
        if constant := entry[key].get("runtimeValue", {}).get("constant"):
            entry[_PLAIN_NAMES[key]] = constant
        if entry.keys() & {_PLAIN_NAMES[key], "taskOutputParameter", "componentInputParameter"}:
            del entry[key]
    if entry.get("optional") is False:
        del entry["optional"]


def _affinity_as_selector(pod: Node) -> None:
    """One required term that allows one value of each label says no more than a node selector."""
    terms = pod.get("nodeAffinity", [])
    if len(terms) == 1 and terms[0].keys() == {"matchExpressions"}:
        no_spot = [{"key": key, "operator": "NotIn", "values": [spot]} for key, spot in SPOT_LABELS.values()]
        rules = [rule for rule in terms[0]["matchExpressions"] if rule not in no_spot]
        if all(rule["operator"] == "In" and len(rule["values"]) == 1 for rule in rules):
            if rules != terms[0]["matchExpressions"]:
                warn_once("Before Kubeflow Pipelines 2.14, a step's own pod cannot be kept off spot nodes.")
            labels = pod.setdefault("nodeSelector", {}).setdefault("labels", {})
            labels.update({rule["key"]: rule["values"][0] for rule in rules})
            del pod["nodeAffinity"]
