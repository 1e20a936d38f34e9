"""Rules for algorithms. Katib's webhook leaves their settings to services that fail late, or stall."""

import math
from collections.abc import Mapping
from typing import Any

from tuneline.errors import did_you_mean
from tuneline.params import Choice, Dimension, Float, Int, grid_size
from tuneline.tuning.catalogue import EMBEDDED, IGNORE_DISTRIBUTIONS, KATIB, LENIENT, MEDIAN_STOP, Rules
from tuneline.tuning.experiment.lint.findings import Report, shown
from tuneline.tuning.experiment.manifest import DEFAULT_PARALLEL_TRIALS, settings_of
from tuneline.tuning.experiment.yaml_reader import Path

_LONGEST_PBT_NAME = 26  # A trial's name adds a UUID to it, and must fit a label.
_ALGORITHM = ("spec", "algorithm")
_KNOWN = EMBEDDED | KATIB


def check_algorithms(report: Report, dimensions: dict[int, Dimension]) -> None:
    _check_settings(report, "earlyStopping", {"medianstop": MEDIAN_STOP})
    name = _check_settings(report, "algorithm", _KNOWN)
    if name is None:
        return
    parameters = report.spec.get("parameters", [])
    if (_KNOWN[name] is None) != ("nasConfig" in report.spec) and report.is_sound(("spec", "parameters")):
        needs = "a nasConfig" if _KNOWN[name] is None else "parameters"
        report.error((*_ALGORITHM, "algorithmName"), f"{name} needs {needs}. Choose another algorithm.")
    if name not in KATIB:
        message = f"Katib has no algorithm {name}. Use the embedded engine, or an algorithm such as tpe."
        report.error((*_ALGORITHM, "algorithmName"), message, katib_only=True)
    for index, dimension in dimensions.items():
        _check_dimension(report, name, ("spec", "parameters", index, "feasibleSpace"), dimension)

    complete = bool(parameters) and len(dimensions) == len(parameters)
    if name == "grid" and complete:
        _check_grid(report, dimensions)
    if name == "cmaes" and complete and sum(not isinstance(d, Choice) for d in dimensions.values()) < 2:
        message = "Katib's cmaes needs two int or double parameters. Add one, or use tpe."
        report.error((*_ALGORITHM, "algorithmName"), message, katib_only=True)
    if name == "hyperband" and report.is_sound(_ALGORITHM):
        _check_hyperband(report, parameters)
    if name == "pbt":
        _check_pbt(report, dimensions)


def _check_settings(report: Report, key: str, known: Mapping[str, Rules | None]) -> str | None:
    """Give the algorithm's name, if it is a known one."""
    path, algorithm = ("spec", key), report.spec.get(key, {})
    name: str | None = algorithm.get("algorithmName")
    if name is None:
        return None
    if name not in known:
        on_katib = KATIB if key == "algorithm" else known
        starts = [each for each in on_katib if each.startswith(name.lower()[:5])]
        hint = did_you_mean(starts[0] if starts else name, on_katib)
        message = f"{shown(name)} is unknown.{hint} Katib has: {', '.join(on_katib)}."
        report.error((*path, "algorithmName"), message)
        return None
    rules = known[name]
    if rules is None:
        return name
    for index, setting in enumerate(algorithm.get("algorithmSettings", [])):
        where, label, value = (
            (*path, "algorithmSettings", index),
            setting.get("name"),
            setting.get("value", ""),
        )
        if label and label not in rules:
            hint = did_you_mean(label, rules) or f" It has: {', '.join(rules)}."
            say = report.warn if name in LENIENT else report.error
            say((*where, "name"), f"{name} has no setting {shown(label)}.{hint}")
        elif label and rules[label].read(value) is None:
            report.error((*where, "value"), f"{label} is {shown(value)}. Make it {rules[label].wanted}.")
    missing = [
        label for label, rule in rules.items() if rule.required and label not in settings_of(algorithm)
    ]
    if missing:
        wanted = "; ".join(f"{label}, {rules[label].wanted}" for label in missing)
        report.error((*path, "algorithmSettings"), f"{name} needs more settings. Add: {wanted}.")
    return name


def _check_dimension(report: Report, algorithm: str, path: Path, dimension: Dimension) -> None:
    if isinstance(dimension, Choice):
        return
    is_float = isinstance(dimension, Float)
    if algorithm in ("grid", "pbt") and dimension.step is None:
        report.error((*path, "step"), f"is required for a double under {algorithm}. Add it, or use a list.")
    if algorithm == "bayesianoptimization" and is_float and dimension.low <= 0:
        message = (
            "Katib's bayesianoptimization puts every double on a log scale. Raise min above 0, or use tpe."
        )
        report.error((*path, "min"), message, katib_only=True)
    if algorithm in ("grid", "multivariate-tpe") and dimension.normal:
        message = f"Katib's {algorithm} drops a {dimension.distribution} parameter and stalls. Use tpe."
        report.error((*path, "distribution"), message, katib_only=True)
    honoured = algorithm == "bayesianoptimization" and is_float and dimension.distribution == "logUniform"
    if algorithm in IGNORE_DISTRIBUTIONS and dimension.distribution != "uniform" and not honoured:
        message = f"Katib's {algorithm} ignores {dimension.distribution}. To have it honoured, use tpe."
        report.warn((*path, "distribution"), message, katib_only=True)


def _check_grid(report: Report, dimensions: dict[int, Dimension]) -> None:
    size = size_on_katib = 1
    for index, dimension in dimensions.items():
        points = grid_size(dimension)
        if points is None:
            return
        on_katib = katib_points(dimension) if isinstance(dimension, Float) and points < 2**31 else points
        if on_katib < points:
            report.warn(
                ("spec", "parameters", index, "feasibleSpace", "step"),
                "Katib adds this step in binary and loses the last point. List the points, as discrete.",
                katib_only=True,
            )
        size, size_on_katib = size * points, size_on_katib * on_katib
    budget = report.spec.get("maxTrialCount", 0)
    if budget > (points := size if budget > size else size_on_katib):
        report.error(
            ("spec", "maxTrialCount"),
            f"is {budget}, but Katib's grid has only {points} points, and would fail. Lower it to that.",
            katib_only=budget <= size,
        )


def katib_points(dimension: Float) -> int:
    """The length of NumPy's `arange(min, max + step, step)`, less a last point above max."""
    low, high, step = dimension.low, dimension.high, dimension.step or 1
    count = math.ceil(min((high + step - low) / step, 2**31))
    return count - (low + (count - 1) * (low + step - low) > high)


def _check_pbt(report: Report, dimensions: dict[int, Dimension]) -> None:
    if report.spec.get("resumePolicy") != "FromVolume":
        message = "pbt's trials mount a volume that Katib makes only for FromVolume. Set it to that."
        report.error(("spec", "resumePolicy"), message, katib_only=True)
    if len(report.manifest.get("metadata", {}).get("name", "")) > _LONGEST_PBT_NAME:
        message = f"pbt's trials get names too long for a Job. Shorten the name to {_LONGEST_PBT_NAME}."
        report.error(("metadata", "name"), message, katib_only=True)
    for index in (index for index, each in dimensions.items() if isinstance(each, Int)):
        message = "Katib's pbt writes an int at its bound as 3.0, and later fails on it. List the values."
        report.warn(("spec", "parameters", index, "parameterType"), message, katib_only=True)


def _check_hyperband(report: Report, parameters: list[dict[str, Any]]) -> None:
    settings = settings_of(report.spec["algorithm"])
    names = [parameter.get("name", "") for parameter in parameters]
    if (resource := settings["resource_name"]) not in names:
        hint = did_you_mean(resource, names) or " Declare it, as an int."
        where = (*_ALGORITHM, "algorithmSettings", list(settings).index("resource_name"), "value")
        report.error(where, f"resource_name is {shown(resource)}, which is not a parameter.{hint}")
    for index, parameter in enumerate(parameters):
        entries = parameter.get("feasibleSpace", {}).get("list", [])
        if parameter.get("parameterType") == "discrete" and not all(
            e.lstrip("+-").isdigit() for e in entries
        ):
            message = "Katib's hyperband reads discrete entries as integers. Use the type categorical."
            report.error(("spec", "parameters", index, "parameterType"), message, katib_only=True)

    eta = int(float(settings.get("eta", 0)))
    eta = eta if eta > 0 else 3
    first_rung = eta ** int(math.log(float(settings["r_l"])) / math.log(eta))
    parallel = report.spec.get("parallelTrialCount", DEFAULT_PARALLEL_TRIALS)
    if parallel < first_rung:
        message = f"Katib's hyperband runs its first rung at once. Raise this to {first_rung}, or lower r_l."
        report.error(("spec", "parallelTrialCount"), message, katib_only=True)
    elif report.spec.get("maxTrialCount", math.inf) > (most := parallel + (first_rung > 1)):
        report.warn(
            ("spec", "maxTrialCount"),
            "Katib's hyperband stalls after its first rung, having promoted one trial at most. "
            f"Lower this to {most}, or use the embedded engine.",
            katib_only=True,
        )
