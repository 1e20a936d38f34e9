"""Giving each value the type that Katib wants, and finding those that cannot have it."""

import contextlib
import re
import shlex
from typing import Any

from tuneline.errors import did_you_mean
from tuneline.params.binding import whole_number
from tuneline.text import NUMBER
from tuneline.tuning.experiment.lint.field_rules import read_fields
from tuneline.tuning.experiment.lint.findings import Report, raise_errors, shown
from tuneline.tuning.experiment.lint.job_models import Job
from tuneline.tuning.experiment.lint.katib_models import Manifest, Spec
from tuneline.tuning.experiment.manifest import API_VERSION, DEFAULT_PARALLEL_TRIALS
from tuneline.tuning.experiment.yaml_reader import Document

_KEPT_METADATA = ("name", "generateName", "namespace", "labels", "annotations")
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def normalise(document: Document) -> Report:
    """Start a report, whose manifest is the document with its values in the form that Katib takes."""
    report = Report(document.origin)
    for warning in document.origin.warnings:
        report.warn((), warning)
    value = document.value
    if not isinstance(value, dict):
        report.error((), f"this is {shown(value)}, not an Experiment. Start from: tuneline render random")
        return report
    version = value.get("apiVersion", API_VERSION)
    if fault := _outdated(value, report.origin.file):
        report.error(("apiVersion",), fault)
        return report
    if version != API_VERSION:
        report.error(("apiVersion",), f"{shown(version)} is not Katib's API version. Write {API_VERSION}.")

    stated = {key: entry for key, entry in value.items() if not _is_left_out(report, key)}
    report.manifest = read_fields(report, Manifest, stated)
    if (metadata := report.manifest.get("metadata")) is not None:
        _drop_server_fields(metadata)
        if "name" not in metadata and "generateName" not in metadata:
            report.error(("metadata", "name"), "is required. Add it.")
    if 0 < report.spec.get("maxTrialCount", 0) < DEFAULT_PARALLEL_TRIALS:
        report.spec.setdefault("parallelTrialCount", report.spec["maxTrialCount"])
    for parameter in report.spec.get("parameters", []):
        _respell_numbers(parameter.get("parameterType"), parameter.get("feasibleSpace", {}))
    return report


def normalise_trial(document: Document) -> Any:
    """A Job's template that stands alone, in the form that Katib takes."""
    report = Report(document.origin)
    trial = read_fields(report, Job, document.value)
    raise_errors(report.findings)
    return trial


def old_version(value: Any) -> str | None:
    """The version from which `tuneline migrate` would convert an Experiment."""
    match value:
        case {"apiVersion": "kubeflow.org/v1alpha2"}:
            return "v1alpha2"
        case {"apiVersion": "kubeflow.org/v1alpha3"}:
            return "v1alpha3"
        case {"apiVersion": version, "spec": {"trialTemplate": {"goTemplate": _}}} if version == API_VERSION:
            return "v1alpha3"  # Only its first line was brought up to date.
    return None


def _outdated(value: dict[str, Any], file: str | None) -> str | None:
    version = value.get("apiVersion")
    older = f"{version} is an older API version, which Katib no longer serves."
    if old_version(value):
        cause = f"{version} has no goTemplate." if version == API_VERSION else older
        path = shlex.quote(file) if file and not file.startswith("<") else "FILE"
        return f"{cause} To convert the Experiment, run: tuneline migrate {path}"
    if re.fullmatch(r"kubeflow\.org/v1alpha\d", str(version)):
        return (
            f"{older} `tuneline migrate` converts only v1alpha2 and v1alpha3, so rewrite this one. "
            "For an example, run: tuneline render random"
        )
    return None


def _is_left_out(report: Report, key: str) -> bool:
    """Whether a top-level key is the server's, or a place for anchors, rather than a slip."""
    if key == "status" or key.startswith(("x-", ".", "_")):
        return True
    if key in Spec.model_fields or did_you_mean(key, Manifest.model_fields):
        return False
    report.warn(
        (key,), f"is no part of an Experiment, and is left out. If it holds anchors, call it x-{key}."
    )
    return True


def _drop_server_fields(metadata: dict[str, Any]) -> None:
    metadata.get("annotations", {}).pop(_LAST_APPLIED, None)
    for key in list(metadata):
        if key not in _KEPT_METADATA or not metadata[key]:
            del metadata[key]


def _respell_numbers(kind: str | None, space: dict[str, Any]) -> None:
    """Katib's services read neither `1_000`, nor `1e3` and `3.0` as an int."""

    def respell(text: str) -> str:
        digits = text.strip().replace("_", "")
        if kind == "int":
            with contextlib.suppress(ValueError):
                return str(whole_number(digits))
        return digits if NUMBER.fullmatch(digits) else text

    space.update({key: respell(space[key]) for key in ("min", "max", "step") if key in space})
    if kind == "discrete" and "list" in space:
        space["list"] = [respell(text) for text in space["list"]]
