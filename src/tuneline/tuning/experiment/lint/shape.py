"""Giving each value the type that Katib wants, and finding those that cannot have it."""

import contextlib
import math
import re
from typing import Any

from tuneline.errors import did_you_mean
from tuneline.params.binding import whole_number
from tuneline.tuning.experiment.lint.findings import Report, raise_errors, shown
from tuneline.tuning.experiment.lint.schema import STRUCTS, fields
from tuneline.tuning.experiment.manifest import API_VERSION, DEFAULT_PARALLEL_TRIALS
from tuneline.tuning.experiment.values import as_text
from tuneline.tuning.experiment.yaml_reader import BOOLEANS, NULLS, NUMBER, Bare, Document, Path

_KEPT_METADATA = ("name", "generateName", "namespace", "labels", "annotations")
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_QUANTITY = re.compile(NUMBER.pattern + "([KMGTPE]i|[numkMGTPE])?")
_UNFILLED = re.compile(r"(?<![${])\{\{? *[A-Za-z_][\w.-]* *\}\}?")
# Braces are at home in these.
_FREE_TEXT = {"command", "args", "env", "annotations", "description", "metricsFormat", "list"}
# What is text in every kind of trial, whose other fields are unknown.
_TEXT_ANYWHERE = {"image", "name", "command", "args", "labels", "annotations", "nodeSelector"}
_WANTED = {
    "text": "text",
    "int": "a whole number",
    "float": "a finite number",
    "bool": "true or false",
    "quantity": "a quantity such as 500m or 2Gi",
    "port": "a port's number or name",
}


def normalise(document: Document) -> Report:
    """Start a report, whose manifest is the document with its values in the form that Katib takes."""
    report = Report(document.origin)
    value = document.value
    if not isinstance(value, dict):
        report.error((), f"this is {shown(value)}, not an Experiment. Start from: tuneline render random")
        return report
    version = value.get("apiVersion", API_VERSION)
    if re.fullmatch(r"kubeflow\.org/v1alpha\d", str(version)):
        report.error(
            ("apiVersion",),
            f"{version} is an older API version, which Katib no longer serves. Rewrite the file for "
            f"{API_VERSION}, whose trial template differs; for an example, run: tuneline render random",
        )
        return report
    if version != API_VERSION:
        report.error(("apiVersion",), f"{shown(version)} is not Katib's API version. Write {API_VERSION}.")

    stated = {key: entry for key, entry in value.items() if not _is_left_out(report, key)}
    report.manifest = _Shaper(report).struct(stated, "Experiment", ())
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
    """A trial template that stands alone, in the form that Katib takes."""
    report = Report(document.origin)
    trial = _Shaper(report).shape(document.value, "Trial", ())
    raise_errors(report.findings)
    return trial


def _is_left_out(report: Report, key: str) -> bool:
    """Whether a top-level key is the server's, or a place for anchors, rather than a slip."""
    if key == "status" or key.startswith(("x-", ".", "_")):
        return True
    if key in fields("Spec") or did_you_mean(key, fields("Experiment")):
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


def _is_null(value: Any) -> bool:
    return value is None or (isinstance(value, Bare) and value in NULLS)


class _Shaper:
    """Each method gives the value in its proper type; after a fault, None or an empty stand-in."""

    def __init__(self, report: Report) -> None:
        self.report = report

    def shape(self, value: Any, kind: str, path: Path) -> Any:
        if kind == "any":
            return self.unknown(value, path, text=False)
        if name := _placeholder(value, kind, path):
            self.report.error(
                path,
                f"{name} is an unfilled placeholder. Write the value; or write "
                f"{{{{ {name.strip('{} ')} }}}}, end the file's name in .j2 and pass --set.",
            )
        elif kind[0] == "[":
            if isinstance(value, list):
                return [self.entry(each, kind[1:-1], (*path, n)) for n, each in enumerate(value)]
            self.report.error(path, f"must be a list, not {shown(value)}. Start each entry with '- '.")
        elif kind[0] == "{" or kind == "Trial" or kind in STRUCTS:
            if isinstance(value, dict):
                return self.mapping(value, kind, path)
            self.report.error(
                path, f"must be a mapping, not {shown(value)}. Write 'key: value' lines below it."
            )
        else:
            return self.scalar(value, kind, path)
        return None

    def entry(self, value: Any, kind: str, path: Path) -> Any:
        shaped = self.shape(value, kind, path)
        if shaped is None:
            self.report.give_up(path)
            return {} if kind in STRUCTS else ""
        return shaped

    def mapping(self, value: dict[str, Any], kind: str, path: Path) -> dict[str, Any]:
        if kind[0] == "{":
            return {key: self.entry(each, kind[1:-1], (*path, key)) for key, each in value.items()}
        if kind != "Trial":
            return self.struct(value, kind, path)
        if (value.get("apiVersion"), value.get("kind")) == ("batch/v1", "Job"):
            return self.struct(value, "Job", path)
        trial: dict[str, Any] = self.unknown(value, path, text=False)
        for key, field_kind in (("apiVersion", "text"), ("kind", "text"), ("metadata", "Metadata")):
            if trial.get(key) is not None:
                trial[key] = self.entry(value[key], field_kind, (*path, key))
        return trial

    def struct(self, value: dict[str, Any], kind: str, path: Path) -> dict[str, Any]:
        known, shaped = fields(kind), {}
        for written, entry in value.items():
            key = written if written in known else self.unknown_key(written, kind, path, value)
            if key is None or _is_null(entry):
                continue
            result = self.shape(entry, known[key].type, (*path, written))
            is_struct = known[key].type in STRUCTS or known[key].type in ("Trial", "any")
            if result is not None and (result or is_struct or known[key].keeps_zero):
                shaped[key] = result
        for key, field in known.items():
            if field.required and key not in shaped:
                choices = f", as {_either(field.type)}" if "|" in field.type else ""
                self.report.error((*path, key), f"is required. Add it{choices}.")
        return shaped

    def unknown_key(self, key: str, kind: str, path: Path, beside: dict[str, Any]) -> str | None:
        """Report it, and give the key that was meant, so that one slip is one fault."""
        free = [name for name in fields(kind) if name not in beside]
        hint = did_you_mean(key, free)
        fate = "refuse" if "trialSpec" in path else "silently drop"
        fix = hint or f" Check its indentation, or use one of: {', '.join(free)}."
        self.report.error((*path, key), f"is an unknown key, which Katib would {fate}.{fix}")
        return hint.split("'")[1] if hint else None

    def scalar(self, value: Any, kind: str, path: Path) -> Any:
        with contextlib.suppress(ValueError):
            return _scalar(value, kind)
        if "|" in kind:
            fix = did_you_mean(str(value), kind.split("|")) or " Change it."
        elif "${trialParameters." in str(value) and kind != "text":
            fix = " Katib checks a Job before it fills placeholders in, so they fit only text fields."
        else:
            fix = " Quote it if it holds ': ' or starts with a bracket." if kind == "text" else " Write one."
        self.report.error(path, f"must be {_WANTED.get(kind) or _either(kind)}, not {shown(value)}.{fix}")
        return None

    def unknown(self, value: Any, path: Path, text: bool) -> Any:
        if isinstance(value, list):
            return [self.unknown(each, (*path, n), text) for n, each in enumerate(value)]
        if isinstance(value, dict):
            return {
                key: self.unknown(
                    each, (*path, key), text or key in _TEXT_ANYWHERE or _is_variable(path, key)
                )
                for key, each in value.items()
                if not _is_null(each)
            }
        if text:
            return as_text(value)
        if isinstance(value, float) and not math.isfinite(value):
            self.report.error(path, f"JSON cannot hold {value}. Write a finite number.")
        return value.resolve() if isinstance(value, Bare) else value


def _is_variable(path: Path, key: str) -> bool:
    return key == "value" and path[-2] == "env"


def _placeholder(value: Any, kind: str, path: Path) -> str | None:
    if isinstance(value, dict) and len(value) == 1 and kind[0] != "{":  # Unquoted, {name} is a mapping.
        ((key, entry),) = value.items()
        is_field = kind in STRUCTS and key in fields(kind)
        return f"{{{key}}}" if _is_null(entry) and not is_field else None
    found = isinstance(value, str) and _FREE_TEXT.isdisjoint(path) and _UNFILLED.search(value)
    return found[0] if found else None


def _scalar(value: Any, kind: str) -> Any:
    if isinstance(value, dict | list):
        raise ValueError(value)
    text = as_text(value)
    meant = value.resolve() if isinstance(value, Bare) else value
    if kind == "int" or (kind == "port" and text.isdigit()):
        number = whole_number(meant)
        if abs(number) < 2**63:
            return number
    elif kind == "float":
        if math.isfinite(real := float(str(meant))):
            return real
    elif kind == "bool":
        if text in BOOLEANS:
            return BOOLEANS[text]
    elif kind == "quantity":
        if _QUANTITY.fullmatch(text):
            return meant if type(meant) is int else text
    elif "|" not in kind or (text and text in kind.split("|")):
        return text
    raise ValueError(value)


def _either(choices: str) -> str:
    *others, last = choices.strip("|").split("|")
    return f"{', '.join(others)} or {last}" if others else last
