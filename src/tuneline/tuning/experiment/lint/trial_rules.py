"""Rules for the trial template."""

import json
from typing import Any

from tuneline.errors import did_you_mean
from tuneline.tuning.experiment.lint.findings import Report, shown
from tuneline.tuning.experiment.lint.job_models import is_job
from tuneline.tuning.experiment.lint.search_rules import DNS_LABEL
from tuneline.tuning.experiment.lint.shell import check_command
from tuneline.tuning.experiment.lint.toy_rules import check_toy
from tuneline.tuning.experiment.manifest import PLACEHOLDER, SHELL_COLLECTORS, TRIAL_REFERENCE, collector_kind
from tuneline.tuning.experiment.yaml_reader import Path, walk

_TEMPLATE = ("spec", "trialTemplate")
_TRIAL = (*_TEMPLATE, "trialSpec")
_KINDS_WITH_CONDITIONS = ("Job", "TFJob", "PyTorchJob", "XGBoostJob", "MPIJob", "TrainJob")


def check_trials(report: Report) -> None:
    template = report.spec.get("trialTemplate")
    if template is None:
        return
    trial = template.get("trialSpec")
    if ("trialSpec" in template) == ("configMap" in template):
        report.error(_TRIAL, "exactly one of trialSpec and configMap is needed. Add one, or remove one.")
    elif trial is None or trial.get("kind", "Job") not in _KINDS_WITH_CONDITIONS:
        for key, state in (("successCondition", "Complete"), ("failureCondition", "Failed")):
            if key not in template:
                example = f'status.conditions.#(type=="{state}")#|#(status=="True")#'
                report.error((*_TEMPLATE, key), f"has no default for this trial. Add one, such as {example}")
    if "earlyStopping" in report.spec and not template.get("retain"):
        message = "Katib can stall on an early-stopped trial whose Job it has deleted. Set retain: true."
        report.warn((*_TEMPLATE, "retain"), message, katib_only=True)

    listed = _check_references(report, template.get("trialParameters", []), trial)
    if trial is not None:
        _check_identity(report, trial)
        _check_placeholders(report, template.get("trialParameters", []), trial)
        _check_containers(report, template, trial, listed)


def _check_references(
    report: Report, trial_parameters: list[dict[str, str]], trial: dict[str, Any] | None
) -> dict[str, list[str]]:
    """Give the list entries that each trial parameter can stand for."""
    declared = {each.get("name", ""): each for each in report.spec.get("parameters", [])}
    listed: dict[str, list[str]] = {}
    references = set()
    for index, parameter in enumerate(trial_parameters):
        path: Path = (*_TEMPLATE, "trialParameters", index)
        name, reference = parameter.get("name", ""), parameter.get("reference", "")
        if "{" in name or "}" in name or name in listed:
            report.error((*path, "name"), f"{shown(name)} is used twice, or has a brace. Rename it.")
        if reference in references:
            message = (
                f"{shown(reference)} is referenced twice. Use the first one's placeholder in both places."
            )
            report.error((*path, "reference"), message)
        elif own := TRIAL_REFERENCE.fullmatch(reference):
            if own[2] and trial and own[3] not in trial.get("metadata", {}).get(own[2].lower(), {}):
                message = f"Katib would stall: trialSpec.metadata.{own[2].lower()} lacks {own[3]!r}. Add it."
                report.error((*path, "reference"), message)
        elif declared and reference not in declared:
            hint = did_you_mean(reference, declared) or f" Use one of: {', '.join(declared)}."
            report.error((*path, "reference"), f"{shown(reference)} is not a parameter.{hint}")
        references.add(reference)
        listed[name] = declared.get(reference, {}).get("feasibleSpace", {}).get("list", [])

    for index, parameter in enumerate(report.spec.get("parameters", [])):
        path = ("spec", "parameters", index)
        if trial_parameters and parameter.get("name", "") not in references:
            report.error(
                (*path, "name"),
                f"no trialParameter references {shown(parameter.get('name'))}, so Katib would start no "
                "trial. Reference it, or remove it.",
            )
        for position, entry in enumerate(parameter.get("feasibleSpace", {}).get("list", [])):
            if trial is not None and not _survives_json(entry):
                report.error(
                    (*path, "feasibleSpace", "list", position),
                    f"Katib pastes {shown(entry)} into JSON unescaped, and stalls. Use entries without "
                    "double quotes, backslashes and line breaks.",
                    katib_only=True,
                )
    return listed


def _check_identity(report: Report, trial: dict[str, Any]) -> None:
    for key, example in (("apiVersion", "batch/v1"), ("kind", "Job")):
        if not trial.get(key):
            report.error((*_TRIAL, key), f"is required. Add it, such as {key}: {example}.")
    if (
        str(trial.get("kind")).lower() == "job"
        and not is_job(trial)
        and "." not in trial.get("apiVersion", "")
    ):
        report.error((*_TRIAL, "apiVersion"), "a Job is apiVersion: batch/v1 and kind: Job. Write those.")
    for key in ("name", "namespace"):
        if key in trial.get("metadata", {}):
            report.error((*_TRIAL, "metadata", key), "is set by Katib for each trial. Remove it.")


def _check_placeholders(
    report: Report, trial_parameters: list[dict[str, str]], trial: dict[str, Any]
) -> None:
    names = [parameter.get("name", "") for parameter in trial_parameters]
    used = set()
    for path, value in walk(trial, _TRIAL):
        text = f"{path[-1]} {value if isinstance(value, str) else ''}"
        for name in PLACEHOLDER.findall(text):
            used.add(name)
            if names and name not in names:
                hint = did_you_mean(name, names) or " Add it there."
                report.error(path, f"${{trialParameters.{name}}} is not in trialParameters.{hint}")
        if "${trialSpec." in text:
            message = "Katib does not fill ${trialSpec.*} in here. Make it the reference of a trialParameter."
            report.error(path, message)
    for index, name in enumerate(names):
        if name not in used:
            message = f"trialSpec never uses ${{trialParameters.{name}}}. Use it, or remove the parameter."
            report.error((*_TEMPLATE, "trialParameters", index, "name"), message)


def _check_containers(
    report: Report, template: dict[str, Any], trial: dict[str, Any], listed: dict[str, list[str]]
) -> None:
    pods = [
        (path, pod)
        for path, pod in walk(trial, _TRIAL)
        if isinstance(pod, dict) and isinstance(pod.get("containers"), list)
    ]
    if is_job(trial) and pods:
        _check_pod(report, *pods[0])
    primary = template.get("primaryContainerName")
    if not primary or trial.get("kind") == "TrainJob":  # Its containers are its runtime's.
        return
    names = [[c.get("name") if isinstance(c, dict) else None for c in pod["containers"]] for _, pod in pods]
    if pods and not any(primary in each for each in names):
        known = ", ".join(str(name) for each in names for name in each)
        message = f"{shown(primary)} matches no container, so no trial would get a pod. Use one of: {known}."
        report.error((*_TEMPLATE, "primaryContainerName"), message)
        return
    for (path, pod), each in zip(pods, names, strict=True):
        if primary not in each:
            message = f"Katib refuses any pod of a trial that lacks the container {primary!r}. Rename one."
            report.warn((*path, "containers"), message)
        elif collector_kind(report.spec) in SHELL_COLLECTORS:
            index = each.index(primary)
            where, container = (*path, "containers", index), pod["containers"][index]
            check_command(report, where, container, listed)
            check_toy(report, where, container)


def _check_pod(report: Report, path: Path, pod: dict[str, Any]) -> None:
    """What the API server would refuse, which Katib retries for ever."""
    if pod.get("restartPolicy") not in ("Never", "OnFailure"):
        message = "must be Never or OnFailure, or Kubernetes refuses the Job. Set restartPolicy: Never."
        report.error((*path, "restartPolicy"), message, katib_only=True)
    for index, container in enumerate(pod["containers"]):
        where = (*path, "containers", index)
        if "image" not in container:
            report.error((*where, "image"), "is required on a cluster. Add it.", katib_only=True)
        if not DNS_LABEL.fullmatch(PLACEHOLDER.sub("x", container.get("name", ""))):
            message = "cannot name a container. Use lower-case letters, digits and '-'."
            report.error((*where, "name"), message, katib_only=True)


def _survives_json(text: str) -> bool:
    try:
        json.loads(f'"{text}"')
    except ValueError:
        return False
    return True
