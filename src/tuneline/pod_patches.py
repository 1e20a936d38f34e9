"""Merging a patch into a pod template, much as `kubectl patch` does, and on the client."""

from typing import Any

Patch = dict[str, Any]

MAIN = "main"  # The container that runs the work.

# Entries of these lists are merged by a key. Other lists are added to, so that a patch drops nothing of ours.
_KEYS = {
    "containers": "name",
    "initContainers": "name",
    "volumes": "name",
    "env": "name",
    "volumeMounts": "mountPath",
}
_WHOLE = ("volumes", "env")  # An entry has one source, so a mix of two would be invalid.
_REPLACED = ("command", "args")


def merged(base: Any, patch: Any, field: str = "") -> Any:
    """Both as one new value. A None stays, for `without_nones` to remove with its key."""
    if isinstance(base, dict) and isinstance(patch, dict):
        return base | {key: merged(base.get(key), value, key) for key, value in patch.items()}
    if not (isinstance(base, list) and isinstance(patch, list)) or field in _REPLACED:
        return patch
    if field == "nodeSelectorTerms":  # Any one term admits a node, so each must ask for both.
        return [merged(ours, theirs) for ours in base for theirs in patch] or base or patch
    if key := _KEYS.get(field):
        entries = {entry[key]: entry for entry in base}
        for entry in patch:
            entries[entry[key]] = entry if field in _WHOLE else merged(entries.get(entry[key]), entry)
        return list(entries.values())
    return base + [entry for entry in patch if entry not in base]


def without_nones(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_nones(each) for key, each in value.items() if each is not None}
    return [without_nones(each) for each in value] if isinstance(value, list) else value


def check_keys(patch: Any, field: str = "") -> None:
    """Raise `ValueError` where a list cannot be merged."""
    key = _KEYS.get(field)
    is_keyed = isinstance(patch, list) and all(isinstance(each, dict) and key in each for each in patch)
    if key and patch is not None and not is_keyed:
        raise ValueError(f"Write {field} as a list, with a {key} in each entry")
    if isinstance(patch, dict) and field not in ("labels", "annotations", "nodeSelector"):
        for name, value in patch.items():
            check_keys(value, name)
    elif isinstance(patch, list):
        for entry in patch:
            check_keys(entry)
