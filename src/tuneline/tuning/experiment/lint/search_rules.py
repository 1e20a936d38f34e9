"""Rules for the name, the budget, the objective and the parameters."""

import math
import re
from typing import Any

from tuneline.errors import TunelineError, did_you_mean
from tuneline.params import Dimension
from tuneline.params.space import ANNOTATION, Parameter
from tuneline.text import NUMBER
from tuneline.tuning.experiment.lint.findings import Report, shown
from tuneline.tuning.experiment.manifest import Experiment
from tuneline.tuning.experiment.yaml_reader import Path

MAX_NAME = 40
DNS_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_LABEL_VALUE = re.compile(r"([A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?)?", re.ASCII)


def check_search(report: Report) -> None:
    if "metadata" in report.manifest:
        _check_metadata(report, report.manifest["metadata"])
    _check_counts(report)
    _check_objective(report, report.spec.get("objective", {}))


def _check_metadata(report: Report, metadata: dict[str, Any]) -> None:
    key = "generateName" if "generateName" in metadata and "name" not in metadata else "name"
    name = metadata.get(key, "") + ("xxxxx" if key == "generateName" else "")
    if len(name) > MAX_NAME:
        report.error(("metadata", key), f"makes a name of {len(name)} characters. Shorten it to {MAX_NAME}.")
    elif name and not (DNS_LABEL.fullmatch(name) and name[0].isalpha()):
        report.error(
            ("metadata", key),
            f"{shown(metadata[key])} cannot name an Experiment. Use lower-case letters, digits and '-', "
            "starting with a letter and not ending in '-'.",
        )
    if not DNS_LABEL.fullmatch(namespace := metadata.get("namespace", "default")):
        fix = "Use lower-case letters, digits and '-'."
        report.error(("metadata", "namespace"), f"{shown(namespace)} cannot name a namespace. {fix}")
    for label, value in metadata.get("labels", {}).items():
        if not _LABEL_VALUE.fullmatch(value):
            report.error(
                ("metadata", "labels", label),
                f"{shown(value)} cannot be a label's value. Use up to 63 letters, digits, '-', '_' and '.', "
                "or make it an annotation.",
                katib_only=True,
            )


def _check_counts(report: Report) -> None:
    budget = report.spec.get("maxTrialCount")
    for key, least in (("maxTrialCount", 1), ("parallelTrialCount", 1), ("maxFailedTrialCount", 0)):
        count = report.spec.get(key, least)
        if not least <= count < 2**31:
            report.error(("spec", key), f"is {count}. Use a number from {least} to {2**31 - 1}.")
        elif budget is not None and 0 < budget < count:
            report.error(("spec", key), f"is {count}, above maxTrialCount. Lower it to {budget} or less.")
    bounded = "max_total_steps" in Experiment(report.manifest).extras
    if budget is None and not bounded and report.is_sound(("spec", "maxTrialCount")):
        report.warn(("spec",), "has no maxTrialCount, so the search may never end. Set it.")


def _check_objective(report: Report, objective: dict[str, Any]) -> None:
    path = ("spec", "objective")
    name, others = objective.get("objectiveMetricName"), objective.get("additionalMetricNames", [])
    if name in others:
        report.error(
            (*path, "additionalMetricNames"), f"repeats the objective {shown(name)}. Remove it here."
        )
    for index, strategy in enumerate(objective.get("metricStrategies", [])):
        if name and strategy.get("name", name) not in (name, *others):
            hint = did_you_mean(strategy["name"], [name, *others]) or " Add it to additionalMetricNames."
            message = f"{shown(strategy['name'])} is not a declared metric, so this has no effect.{hint}"
            report.warn((*path, "metricStrategies", index, "name"), message)


def check_parameters(report: Report) -> dict[int, Dimension]:
    """Give the dimensions of the sound parameters, by their position."""
    parameters = report.spec.get("parameters", [])
    if parameters and "nasConfig" in report.spec:
        report.error(("spec", "nasConfig"), "cannot go with parameters. Keep one of the two.")
    elif not parameters and "nasConfig" not in report.spec:
        report.error(("spec", "parameters"), "is required, unless there is a nasConfig. Add a parameter.")

    dimensions, seen = {}, set()
    for index, parameter in enumerate(parameters):
        path = ("spec", "parameters", index)
        name = parameter.get("name", "").lstrip("-")
        if name in seen:
            report.error((*path, "name"), f"{shown(name)} is declared twice. Rename or remove one.")
        seen.add(name)
        if "parameterType" in parameter and "feasibleSpace" in parameter:
            rule = _check_range if parameter["parameterType"] in ("int", "double") else _check_list
            rule(report, (*path, "feasibleSpace"), parameter["parameterType"], parameter["feasibleSpace"])
        # Below a misspelt key, what is missing was reported under another path.
        if report.is_sound(path) and parameter.keys() >= {"name", "parameterType", "feasibleSpace"}:
            dimensions[index] = Parameter.declared(parameter).dimension
    if report.generated and len(dimensions) == len(parameters):
        _check_annotation(report)
    return dimensions


def _check_range(report: Report, path: Path, kind: str, space: dict[str, Any]) -> None:
    if "list" in space:
        report.error((*path, "list"), f"does not go with {kind}. Use min and max, or the type discrete.")
    numbers = {}
    for key in ("min", "max", "step"):
        if key not in space:
            if key != "step" and "list" not in space:
                report.error((*path, key), f"is required for the type {kind}. Add it.")
        elif not is_number(space[key]):
            report.error(
                (*path, key), f"{shown(space[key])} is not a finite number. Write one, such as 0.01."
            )
        elif kind == "int" and not space[key].lstrip("-").isdigit():
            report.error(
                (*path, key), f"{space[key]} is not a whole number. Round it, or use the type double."
            )
        else:
            numbers[key] = (int if kind == "int" else float)(space[key])
    if numbers.get("min", -math.inf) > numbers.get("max", math.inf):
        report.error((*path, "min"), f"{space['min']} is above max, {space['max']}. Swap them.")
    if numbers.get("min", 1) <= 0 and space.get("distribution", "").startswith("log"):
        report.error(
            (*path, "distribution"), f"a log scale cannot start at {space['min']}. Raise min above 0."
        )
    if numbers.get("step", 1) <= 0:
        report.error((*path, "step"), f"is {space['step']}. Make it above 0.")


def _check_list(report: Report, path: Path, kind: str, space: dict[str, Any]) -> None:
    bounds = [key for key in ("min", "max", "step") if key in space]
    if bounds:
        report.error((*path, bounds[0]), f"does not go with {kind}. Use a list, or the type int or double.")
    elif "list" not in space:
        report.error((*path, "list"), f"needs at least one entry for the type {kind}. Add them.")
    seen = set()
    for index, entry in enumerate(space.get("list", [])):
        if kind == "discrete" and not is_number(entry):
            report.error((*path, "list", index), f"{shown(entry)} is not a number. Use the type categorical.")
        elif entry in seen:
            report.warn((*path, "list", index), f"{shown(entry)} is listed twice. Remove one.")
        seen.add(entry)


def _check_annotation(report: Report) -> None:
    path = ("metadata", "annotations", ANNOTATION)
    try:
        names = set(Experiment(report.manifest).space)
    except TunelineError as error:
        report.error(path, str(error))
        return
    if names != {parameter["name"] for parameter in report.spec.get("parameters", [])}:
        report.error(path, "names other parameters than the spec does. Generate the Experiment again.")


def is_number(text: str) -> bool:
    return bool(NUMBER.fullmatch(text)) and math.isfinite(float(text))
