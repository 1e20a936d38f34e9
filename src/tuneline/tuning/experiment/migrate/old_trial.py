"""From a `goTemplate` to a `trialSpec` that runs the same command."""

import shlex
from typing import Any

from tuneline.tuning.experiment.lint import Report
from tuneline.tuning.experiment.lint.findings import shown
from tuneline.tuning.experiment.manifest import PLACEHOLDER, SHELL_COLLECTORS, collector_kind
from tuneline.tuning.experiment.migrate.old_templates import (
    OWN_VALUES,
    TRIAL_NAME,
    TRIAL_NAMESPACE,
    find_template,
    references,
)
from tuneline.tuning.experiment.yaml_reader import Bare, Document, Path, walk

_TEMPLATE = ("spec", "trialTemplate")
_TRIAL = (*_TEMPLATE, "trialSpec")
_DEFAULT = ("trial-template", "defaultTrialTemplate.yaml")
# The container whose metrics Katib collected. In a Job it was the first.
_PRIMARY = {"TFJob": "tensorflow", "PyTorchJob": "pytorch"}
_TAKES_TEXT = {"command", "args", "env", "image", "labels", "annotations", "nodeSelector", "resources"}


def convert_trial(report: Report, version: str, others: list[Document]) -> None:
    old = report.spec.get("trialTemplate", {"retain": True})
    template = find_template(report, (*_TEMPLATE, "goTemplate"), old.pop("goTemplate", {}), _DEFAULT, others)
    if template is None:
        return
    document = template.read(report)
    trial, known = document.value, references(report)
    # So that what is found in the new template points into the old one.
    report.origin.lines.update({(*_TRIAL, *path): line for path, line in document.origin.lines.items()})

    _drop_identity(report, trial)
    if trial["kind"] in _PRIMARY and trial.get("apiVersion") != "kubeflow.org/v1":
        trial["apiVersion"] = "kubeflow.org/v1"
        report.warn((*_TRIAL, "apiVersion"), "becomes kubeflow.org/v1. Check that the job's fields fit it.")
    primary = _primary_containers(report, trial)
    if not primary:
        return
    for path, container in primary.items():
        # Katib finds the container by a name in which it fills nothing in.
        container["name"] = PLACEHOLDER.sub("trial", container["name"])
        if collector_kind(report.spec) in SHELL_COLLECTORS:
            _check_mounts(report, path, container)
            if version == "v1alpha2":
                _quote_words(report, path, container)
    _check_numbers(report, trial)

    used = {
        name for path, value in walk(trial) for name in PLACEHOLDER.findall(f"{path[-1:]} {_text(value)}")
    }
    if used <= OWN_VALUES.keys():
        report.error(_TRIAL, "gives its trials no parameter's value. Add a range over .HyperParameters.")
    report.spec["trialTemplate"] = old | {
        "primaryContainerName": next(iter(primary.values()))["name"],
        "trialParameters": [{"name": name, "reference": known[name]} for name in known if name in used],
        "trialSpec": trial,
    }


def _drop_identity(report: Report, trial: dict[str, Any]) -> None:
    metadata = trial.get("metadata")
    if not isinstance(metadata, dict):
        return
    namespaces = [TRIAL_NAMESPACE, report.manifest["metadata"].get("namespace")]
    for key, same in (("name", [TRIAL_NAME]), ("namespace", namespaces)):
        if key in metadata and (value := metadata.pop(key)) not in same:
            message = f"{shown(value)} is left out: Katib now gives the job its Trial's {key}."
            report.warn((*_TRIAL, "metadata", key), message)
    if not metadata:
        del trial["metadata"]


def _primary_containers(report: Report, trial: dict[str, Any]) -> dict[Path, dict[str, Any]]:
    kind = trial["kind"]
    if kind != "Job" and kind not in _PRIMARY:
        message = f"{shown(kind)} cannot be converted: only a Job, a TFJob and a PyTorchJob can. Rewrite it."
        report.error((*_TRIAL, "kind"), message)
        return {}
    found = {
        path: value
        for path, value in walk(trial, _TRIAL)
        if path[-2] == "containers" and isinstance(value, dict) and isinstance(value.get("name"), str)
        if (path[-1] == 0 if kind == "Job" else value["name"] == _PRIMARY[kind])
    }
    if not found:
        wanted = f"the name {_PRIMARY[kind]}" if kind in _PRIMARY else "a name"
        report.error(_TRIAL, f"has no container with {wanted}, whose metrics Katib would collect. Add one.")
    return found


def _check_mounts(report: Report, path: Path, container: dict[str, Any]) -> None:
    if collector_kind(report.spec) != "TensorFlowEvent":
        return
    folder = report.spec["metricsCollectorSpec"].get("source", {}).get("fileSystemPath", {}).get("path")
    for where, value in walk(container, path):
        if where[-1] == "mountPath" and folder and _text(value).rstrip("/") == folder.rstrip("/"):
            message = "is where Katib mounts a volume of its own for the events. Remove or move this mount."
            report.error(where, message)


def _quote_words(report: Report, path: Path, container: dict[str, Any]) -> None:
    """v1alpha2 ran a command as it stood. Now Katib joins its words, unquoted, for a shell."""
    lists = {
        each["name"]: each["feasibleSpace"].get("list", []) for each in report.spec.get("parameters", [])
    }
    samples = {name: "".join(lists.get(each, [])) or "0" for name, each in references(report).items()}

    def quoted(word: Any) -> Any:
        if not isinstance(word, str):
            return word
        sample = PLACEHOLDER.sub(lambda use: samples.get(use[1], "0"), word)
        return word if shlex.quote(sample) == sample else shlex.quote(word)

    old = {key: container[key] for key in ("command", "args") if isinstance(container.get(key), list)}
    new = {key: list(map(quoted, words)) for key, words in old.items()}
    # Katib would take the rest for a bare script. Under a second shell all its output is collected.
    if "command" in new and [*new["command"], *new.get("args", [])][:2] in (["sh", "-c"], ["bash", "-c"]):
        new["command"][:0] = ["sh", "-c"]
    if new != old:
        container |= new
        report.warn(
            path, "has its command quoted, since Katib now runs it through sh, which the image needs."
        )


def _check_numbers(report: Report, trial: dict[str, Any]) -> None:
    """A value that stood alone and unquoted became a number. A placeholder always becomes text."""
    numeric = {
        each["name"]
        for each in report.spec.get("parameters", [])
        if all(not isinstance(Bare(entry).resolve(), str) for entry in each["feasibleSpace"].get("list", []))
    }
    known = references(report)
    for path, value in walk(trial, _TRIAL):
        use = PLACEHOLDER.fullmatch(value) if isinstance(value, Bare) else None
        if use and known.get(use[1]) in numeric and _TAKES_TEXT.isdisjoint(path):
            report.error(path, "v1beta1 can fill in only text here. Write a fixed value, or quote this one.")


def _text(value: Any) -> str:
    return value if isinstance(value, str) else ""
