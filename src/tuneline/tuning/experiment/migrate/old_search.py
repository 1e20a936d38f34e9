"""The algorithm and the budget, where Katib has renamed them or reads them differently now."""

import math
from decimal import Decimal
from typing import Any

from tuneline.tuning.experiment.lint import Report
from tuneline.tuning.experiment.lint.search_rules import is_number
from tuneline.tuning.experiment.manifest import settings_of

_ALGORITHM = ("spec", "algorithm")
_ALGORITHMS = {
    "chocolate-grid": "grid",
    "hyperopt-random": "random",
    "hyperopt-tpe": "tpe",
    "skopt-bayesian-optimization": "bayesianoptimization",
}
_SETTINGS = {"resourceName": "resource_name", "burn_in": "n_initial_points"}
_MAX_POINTS = 1000


def convert_search(report: Report, version: str) -> None:
    _convert_algorithm(report, version)
    spec = report.spec
    if spec.pop("retainHistoricalData", None):
        message = "is left out: Katib now deletes an Experiment's metrics with it."
        report.warn(("spec", "retainHistoricalData"), message)
    if version == "v1alpha3":
        spec.setdefault("resumePolicy", "LongRunning")  # The default has become Never.
        if 0 < (failures := spec.get("maxFailedTrialCount", 0)) < spec.get("maxTrialCount", math.inf):
            spec["maxFailedTrialCount"] += 1
            message = f"becomes {failures + 1}: v1alpha3 failed above this count, and v1beta1 fails at it."
            report.warn(("spec", "maxFailedTrialCount"), message)


def _convert_algorithm(report: Report, version: str) -> None:
    algorithm, path = report.spec["algorithm"], (*_ALGORITHM, "algorithmName")
    name = _ALGORITHMS.get(algorithm["algorithmName"], algorithm["algorithmName"])
    algorithm["algorithmName"] = name
    if name == "nasrl":
        report.error(path, "nasrl has become enas, whose settings differ. Name that, and set them anew.")
    elif name == "grid" and version == "v1alpha2":
        _list_grid(report)
    elif name == "grid" and any("max" in each["feasibleSpace"] for each in report.spec.get("parameters", [])):
        report.warn(path, "grid used to stop short of a range's max, and now includes it.")
    for index, setting in enumerate(algorithm.get("algorithmSettings", [])):
        if renamed := _SETTINGS.get(setting.get("name")):
            setting["name"] = renamed
            report.warn((*_ALGORITHM, "algorithmSettings", index, "name"), f"becomes {renamed}.")
    if algorithm.pop("earlyStopping", None):
        message = "had no effect, and is left out. To stop trials early, add spec.earlyStopping."
        report.warn((*_ALGORITHM, "earlyStopping"), message)


def _list_grid(report: Report) -> None:
    """v1alpha2 spread a number of points over each range. It was a setting, under the parameter's name."""
    counts = settings_of(report.spec["algorithm"])
    report.spec["algorithm"].pop("algorithmSettings", None)
    used = {"DefaultGrid"}
    for index, parameter in enumerate(report.spec.get("parameters", [])):
        path, space = ("spec", "parameters", index), parameter["feasibleSpace"]
        bounds = [space.get("min", ""), space.get("max", "")]
        if parameter["parameterType"] not in ("int", "double") or not all(map(is_number, bounds)):
            continue
        used.add(parameter["name"])
        count = counts.get(parameter["name"], counts.get("DefaultGrid", "10"))
        if not (count.isdecimal() and 0 < float(count) <= _MAX_POINTS):
            report.error(path, f"is to have {count!r} points. Set a number from 1 to {_MAX_POINTS}.")
            continue
        points = _spread(parameter["parameterType"], Decimal(bounds[0]), Decimal(bounds[1]), int(count))
        parameter |= {"parameterType": "discrete", "feasibleSpace": {"list": points}}
        report.warn(path, f"becomes a list of the {len(points)} points that v1alpha2's grid gave it.")
    for index, name in enumerate(counts):
        if name not in used:
            message = "had no effect, since it names no int or double parameter. It is left out."
            report.warn((*_ALGORITHM, "algorithmSettings", index), message)


def _spread(kind: str, low: Decimal, high: Decimal, count: int) -> list[str]:
    number: Any = int if kind == "int" else float
    points = (low + (high - low) * index / max(count - 1, 1) for index in range(count))
    return list(dict.fromkeys(str(number(point)) for point in points))
