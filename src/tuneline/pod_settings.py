"""Reading the settings that shape pods. A reader returns a plain form, or raises `ValueError`.

Katib and KFP make their pods long after a submission, so what can be checked is checked here.
"""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from tuneline.errors import did_you_mean
from tuneline.pod_patches import MAIN, Patch, check_keys

_WORD = r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?"
_DOMAIN = r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?"
_TAINT = re.compile(r"(?P<key>[^=:]+)(=(?P<value>[^:]*))?(:(?P<effect>.+))?")
_TOLERATION = {
    "key": None,
    "operator": ("Equal", "Exists"),
    "value": None,
    "effect": ("NoSchedule", "PreferNoSchedule", "NoExecute"),
    "tolerationSeconds": None,
}
_NOT_OURS_TO_GIVE = {
    "kueue.x-k8s.io/queue-name": "Give the queue as the setting queue, which leaves the driver out of it",
    "app.kubernetes.io/managed-by": "tuneline finds its pods by managed-by, so leave it out",
}
_FIXED = {"command": "the work", "args": "the work", "image": "the setting image"}
_SIZE = re.compile(r"\d+(\.\d+)?[MGTP]i?")


def read_annotations(given: Any) -> dict[str, str]:
    if not isinstance(given, Mapping):
        raise ValueError('Give names and values, such as {"team": "vision"}')
    return {_key(key): _text(key, value) for key, value in given.items()}


def read_selector(given: Any) -> dict[str, str]:
    pairs = read_annotations(given)
    for key, value in pairs.items():
        if value and not re.fullmatch(_WORD, value, re.ASCII):
            raise ValueError(
                f"Give {key} up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end. "
                "Any other text fits in annotations"
            )
    return pairs


def read_labels(given: Any) -> dict[str, str]:
    pairs = read_selector(given)
    for key in pairs:
        if key in _NOT_OURS_TO_GIVE or key.startswith("tuneline/"):
            raise ValueError(_NOT_OURS_TO_GIVE.get(key, f"tuneline sets {key} itself, so leave it out"))
    return pairs


def read_tolerations(given: Any) -> list[dict[str, Any]]:
    """Each is a dict as in a pod spec, or a taint as `kubectl taint` takes it."""
    return [_toleration(each) for each in _listed(given)]


def read_name(given: Any) -> str:
    if not isinstance(given, str) or not re.fullmatch(_DOMAIN, given):
        raise ValueError("Give the object's name, in lower-case letters, digits, '-' and '.'")
    return given


def read_names(given: Any) -> list[str]:
    """Names, or `{"name": ...}` as a pod spec has them."""
    return [read_name(each.get("name") if isinstance(each, Mapping) else each) for each in _listed(given)]


def read_disk(given: Any) -> str:
    if not isinstance(given, str) or not _SIZE.fullmatch(given):
        raise ValueError('Give a size with its unit, such as "100Gi"')
    return given


def read_user(given: Any) -> int | str | None:
    if given is None or given == "assigned":
        return None if given is None else "assigned"
    if not str(given).isdecimal() or not 0 < int(given) < 2**31:
        raise ValueError('Give a user id other than root\'s, or "assigned"')
    return int(given)


def read_patch(given: Any) -> Patch:
    """A pod's `metadata` and `spec`. A spec's fields may also stand at the top."""
    try:
        spec = dict(json.loads(json.dumps(given, allow_nan=False)).items())
    except (AttributeError, TypeError, ValueError):
        raise ValueError(
            'Give a part of a pod in plain values, such as {"runtimeClassName": "nvidia"}'
        ) from None
    spec = {name: value for name, value in spec.items() if name not in ("apiVersion", "kind")}
    patch: Patch = {"metadata": spec.pop("metadata", {}), "spec": spec.pop("spec", {})}
    if not all(isinstance(part, dict) for part in patch.values()):
        raise ValueError("Write metadata and spec as in a pod")
    patch["spec"] |= spec
    _check_metadata(patch["metadata"])
    _check_spec(patch["spec"])
    return {name: part for name, part in patch.items() if part}


def _check_metadata(metadata: Patch) -> None:
    readers: dict[str, Callable[[Any], Patch]] = {"labels": read_labels, "annotations": read_annotations}
    for field, pairs in metadata.items():
        if field not in readers or not isinstance(pairs, dict):
            raise ValueError("Of a pod's metadata, give only labels and annotations")
        pairs |= readers[field]({key: value for key, value in pairs.items() if value is not None})


def _check_spec(spec: Patch) -> None:
    if odd := [name for name in spec if not name.isalpha()]:
        raise ValueError(f"A pod has no field {odd[0]!r}. Give its fields as Kubernetes spells them, nested")
    if "restartPolicy" in spec:
        raise ValueError("Leave restartPolicy out, and give retries")
    for container in spec["containers"] if isinstance(spec.get("containers"), list) else []:
        if not isinstance(container, dict) or container.setdefault("name", MAIN) != MAIN:
            raise ValueError(
                f"Name the container {MAIN}. A second one would keep the pod from finishing: put a sidecar "
                'in initContainers, with the restartPolicy "Always"'
            )
        for field in container.keys() & _FIXED:
            raise ValueError(f"Leave the container's {field} out, since it comes from {_FIXED[field]}")
    check_keys(spec)


def _toleration(given: Any) -> dict[str, Any]:
    if isinstance(given, str) and (taint := _TAINT.fullmatch(given)):
        given = {name: part for name, part in taint.groupdict().items() if part is not None}
        given["operator"] = "Equal" if "value" in given else "Exists"
    if not isinstance(given, Mapping) or not (given.get("key") or given.get("operator") == "Exists"):
        raise ValueError('Give taints, such as ["sku=gpu:NoSchedule"], or tolerations as a pod spec has them')
    for field, value in given.items():
        if field not in _TOLERATION:
            raise ValueError(f"A toleration has no {field!r}.{did_you_mean(str(field), _TOLERATION)}")
        if (known := _TOLERATION[field]) and value not in known:
            raise ValueError(f"A toleration's {field} is one of {', '.join(known)}")
    if given.get("operator") == "Exists" and "value" in given:
        raise ValueError("With the operator Exists, leave the value out")
    if "key" in given:
        _key(given["key"])
    return dict(given) | ({"value": _text("the toleration", given["value"])} if "value" in given else {})


def _key(key: Any) -> str:
    if not isinstance(key, str) or not re.fullmatch(f"({_DOMAIN}/)?{_WORD}", key, re.ASCII):
        raise ValueError(f"Kubernetes takes no key {key!r}. Give one such as team or example.com/team")
    return key


def _text(key: str, value: Any) -> str:
    if isinstance(value, Mapping):
        raise ValueError(f"Give {key} text. In TOML, put a key that has a dot in quotes")
    if not isinstance(value, str | int):
        raise ValueError(f"Give {key} text, in quotes")
    return json.dumps(value) if isinstance(value, int) else value


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]
