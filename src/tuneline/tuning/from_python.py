"""Reading the arguments of `tune` into a `SearchSpec`. Every fault is told in Python's terms."""

import math
import re
from collections.abc import Mapping
from typing import Any

from tuneline.errors import InputError, did_you_mean
from tuneline.jobs.request import objective_of
from tuneline.options import SubmitOptions, TuneAsyncOptions
from tuneline.params import Choice, Dimension, Int, grid_points
from tuneline.params.binding import whole_number
from tuneline.params.conditions import settled
from tuneline.params.dimensions import Domain
from tuneline.tuning.algorithms.axes import middle
from tuneline.tuning.catalogue import EMBEDDED, KATIB, LENIENT, MEDIAN_STOP, SEED, Rules
from tuneline.tuning.goals import read_objectives, with_goals
from tuneline.tuning.spec import MedianStop, Point, SearchSpec, Setting

Space = Mapping[str, Domain]

_NAME = re.compile(r"-{0,2}\w[\w.-]*")
_PBT = {"suggestion_trial_dir": "/mnt/pbt", "n_population": 5, "truncation_threshold": 0.2}
_LIMITS = ("trial_steps", "min_trial_steps", "max_total_steps", "max_duration", "finish_running")


def read_search(
    space: Space | None, options: TuneAsyncOptions, default_algorithm: str
) -> tuple[SearchSpec, list[str]]:
    """The search, still without its limits, and warnings about it."""
    objective = objective_of(options) or next(iter(read_objectives(options.get("objectives"))), None)
    if objective is None:
        raise InputError('Name the objective: minimize="val_loss", or maximize="accuracy".')
    algorithm, sampler = options.get("algorithm") or default_algorithm, None
    if isinstance(algorithm, str | tuple):
        name, given = (algorithm, {}) if isinstance(algorithm, str) else algorithm
        settings, warnings = _settings(name, {**(_PBT if name == "pbt" else {}), **given}, _rules(name))
    else:
        from tuneline.tuning.algorithms.optuna_pickles import pack  # Only such a search needs it.

        name, settings, warnings, sampler = "optuna", {}, [], pack(algorithm)
    if resource := settings.get("resource_name"):
        settings["resource_name"] = str(resource).lstrip("-")
    seed, rule, median_stop = settings.pop(SEED, options.get("seed")), options.get("early_stopping"), None
    if rule is not None and rule is not False:
        stated, _ = _settings("early_stopping", rule if isinstance(rule, Mapping) else {}, MEDIAN_STOP)
        median_stop = MedianStop.model_validate(stated)
    spec = SearchSpec(
        space=_dimensions(space),
        objective=objective,
        goal=options.get("goal"),
        algorithm=name,
        settings=settings,
        sampler=sampler,
        seed=None if seed is None else int(seed),
        median_stop=median_stop,
        max_trials=options.get("max_trials"),
        max_failed_trials=options.get("max_failed_trials"),
    )
    if name == "grid":
        for dimension in spec.space.values():
            grid_points(dimension)  # Refuses one that has no step, or too many points.
        size = spec.size or 1
        spec = spec.model_copy(update={"max_trials": min(spec.max_trials or size, size)})
    return spec, warnings


def with_limits(spec: SearchSpec, options: SubmitOptions) -> SearchSpec:
    """Add what may be said beside an Experiment too."""
    limits = {name: value for name, value in options.items() if name in _LIMITS}
    points: Any = options.get("initial") or []
    spec = with_goals(spec, options.get("objectives"), options.get("constraints") or [])
    return spec.model_copy(update=limits | {"initial": [_point(spec, point) for point in points]})


def outside_space(spec: SearchSpec) -> list[str]:
    """Warnings about first points that the search itself would never try."""
    return [
        f"The initial {name}={value} is outside {dimension}. It is tried all the same, and may win."
        for point in spec.initial
        for name, value in point.items()
        if not isinstance(dimension := spec.space[name], Choice)
        and not dimension.low <= value <= dimension.high
    ]


def _dimensions(space: Space | None) -> dict[str, Dimension]:
    if not isinstance(space, Mapping) or not space:
        raise InputError('The space must name at least one parameter: {"lr": tuneline.Float(1e-4, 1e-1)}.')
    dimensions, faults = {}, []
    for name, dimension in space.items():
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            faults.append(f"{name!r} cannot name a parameter. Use letters, digits, '_', '-' and '.'.")
        elif name.lstrip("-") in dimensions:
            faults.append(f"{name.lstrip('-')} is declared twice in the space. Remove one.")
        elif isinstance(dimension, Dimension):
            dimensions[name.lstrip("-")] = dimension
        else:
            faults.append(
                f"The space gives {name} as {dimension!r}. Use tuneline.Float, Int or Choice; "
                "a constant belongs in fixed=."
            )
    if faults:
        raise InputError("\n".join(faults))
    return settled(dimensions)


def _rules(name: str) -> Rules:
    if name not in (known := EMBEDDED | KATIB):
        hint = did_you_mean(next((each for each in known if each.startswith(name.lower()[:5])), name), known)
        raise InputError(
            f"The algorithm {name!r} is unknown.{hint} There are: {', '.join(EMBEDDED)}. "
            "From Python, an Optuna sampler object also serves."
        )
    return known[name] or {}


def _settings(owner: str, given: Mapping[str, Any], rules: Rules) -> tuple[dict[str, Setting], list[str]]:
    settings, faults, warnings = {}, list[str](), list[str]()
    for name, value in given.items():
        if name not in rules:
            hint = did_you_mean(name, rules) or f" It has: {', '.join(rules)}."
            (warnings if owner in LENIENT else faults).append(f"{owner} has no setting {name!r}.{hint}")
        elif (setting := rules[name].read(str(value))) is None:
            faults.append(f"{owner}'s {name} is {value!r}. Make it {rules[name].wanted}.")
        else:
            settings[name] = setting
    if missing := [
        f"{name}, {rule.wanted}" for name, rule in rules.items() if rule.required and name not in given
    ]:
        faults.append(f'{owner} needs more settings. Give ("{owner}", {{...}}) with: {"; ".join(missing)}.')
    if faults:
        raise InputError("\n".join(faults))
    return settings, warnings


def _point(spec: SearchSpec, given: Mapping[str, Any]) -> Point:
    values = {name.lstrip("-"): value for name, value in given.items()}
    for name in values.keys() - spec.space.keys():
        raise InputError(f"In initial: the search has no parameter {name!r}.{did_you_mean(name, spec.space)}")
    point = {name: _value(name, each, values[name]) for name, each in spec.space.items() if name in values}
    for name in point.keys() - middle(spec.space, point).keys():
        raise InputError(
            f"In initial: {name} is active only when {spec.space[name].when}, which is not so in {point}. "
            "Leave it out, or give those values too."
        )
    return point


def _value(name: str, dimension: Dimension, value: Any) -> Any:
    try:
        if isinstance(dimension, Choice):
            return dimension.values[dimension.index(value)]
        if math.isfinite(number := whole_number(value) if isinstance(dimension, Int) else float(value)):
            return number
    except (ValueError, TypeError, OverflowError):
        pass
    raise InputError(f"The parameter {name} is {dimension}; the initial {value!r} is not.")
