"""Hyperband with Katib's settings: `r_l` is the largest budget, and `resource_name` receives it."""

import math
from collections import defaultdict
from itertools import islice
from typing import NamedTuple

from tuneline.params import Choice, Float
from tuneline.tuning.algorithms.history import History, Suggestion, Trial
from tuneline.tuning.spec import Point, SearchSpec

_REDRAWS = 100


class Rung(NamedTuple):
    budget: int
    trials: int


class Hyperband:
    """Brackets run from the widest to the narrowest. A later one fills the slots that are left."""

    def __init__(self, spec: SearchSpec) -> None:
        self._resource = str(spec.settings["resource_name"])
        self._kind = float if isinstance(spec.space[self._resource], Float) else int
        self._brackets = brackets(spec, _trials_allowed(spec))

    def suggest(self, history: History) -> Suggestion:
        members: dict[tuple[int, int], list[Trial]] = defaultdict(list)
        for trial in history.trials:
            if "bracket" in trial.notes:
                members[trial.notes["bracket"], trial.notes["rung"]].append(trial)
        for rungs in self._brackets:
            bracket = len(rungs) - 1
            for index, rung in enumerate(rungs):
                here = members[bracket, index]
                if len(here) < rung.trials and (
                    point := self._next(history, rung, members[bracket, index - 1] if index else None)
                ):
                    return Suggestion(point, {"bracket": bracket, "rung": index})
                if any(trial.running for trial in here):
                    break
        return Suggestion(None)

    def _next(self, history: History, rung: Rung, below: list[Trial] | None) -> Point | None:
        resource = {self._resource: self._kind(rung.budget)}
        if below is None:
            points = list(islice(history.random_points(), _REDRAWS))
        else:
            ranked = sorted((trial for trial in below if math.isfinite(trial.loss)), key=lambda t: t.loss)
            points = [trial.point for trial in ranked]
        return next(filter(history.is_new, (point | resource for point in points)), None)


def brackets(spec: SearchSpec, trials: float = math.inf) -> list[list[Rung]]:
    """The plan. A bracket that the trials do not cover is narrowed, so that it still reaches `r_l`."""
    largest, eta = float(spec.settings["r_l"]), float(spec.settings.get("eta", 0))
    eta = eta if eta > 1 else 3.0
    widest, plan = max(0, math.floor(math.log(largest, eta) + 1e-9)), []
    for bracket in range(widest, -1, -1):
        budgets = [max(1, int(largest / eta ** (bracket - rung) + 1e-9)) for rung in range(bracket + 1)]
        full = math.ceil((widest + 1) * eta**bracket / (bracket + 1))
        # With fewer than this, its last rungs would have nothing to choose between.
        least = math.floor(eta ** (bracket - 1)) + 1 if bracket else 1
        for width in range(int(min(full, trials)), least - 1, -1):
            rungs = [Rung(budget, math.ceil(width / eta**rung)) for rung, budget in enumerate(budgets)]
            if (needed := sum(rung.trials for rung in rungs)) <= trials:
                plan.append(rungs)
                trials -= needed
                break
    return plan


def _trials_allowed(spec: SearchSpec) -> float:
    return math.inf if spec.max_trials is None else max(spec.max_trials - len(spec.initial), 0)


def hyperband_faults(spec: SearchSpec) -> list[str]:
    found = []
    if (resource := spec.settings.get("resource_name")) not in spec.space:
        found.append(
            f"hyperband's resource_name is {resource!r}, which is not in the space. Add it, as an Int."
        )
    elif spec.space[str(resource)].when or any(resource in (each.when or ()) for each in spec.space.values()):
        found.append(
            f"hyperband sets {resource} in every trial, so no condition can involve it. Remove that."
        )
    if spec.trial_steps is not None:
        found.append("hyperband does its own halving. Leave out trial_steps, or choose another algorithm.")
    return found


def hyperband_notices(spec: SearchSpec) -> list[str]:
    found, whole, plan = [], brackets(spec), brackets(spec, _trials_allowed(spec))
    if plan != whole:
        needed = len(spec.initial) + sum(rung.trials for rungs in whole for rung in rungs)
        found.append(
            f"A whole pass of hyperband takes {needed} trials, and the budget is {spec.max_trials}. "
            "Its brackets are narrowed, so that the best trials still reach r_l."
        )
    name = str(spec.settings["resource_name"])
    declared, budgets = spec.space[name], sorted({rung.budget for rungs in plan for rung in rungs})
    if isinstance(declared, Choice):
        outside = any(budget not in declared.values for budget in budgets)
    else:  # A range of one value only holds the parameter's place.
        outside = declared.low < declared.high and any(
            not declared.low <= b <= declared.high for b in budgets
        )
    if outside:
        found.append(
            f"hyperband sets {name} to {', '.join(map(str, budgets))}, and does not keep to {declared}. "
            "Its budgets follow from r_l and eta."
        )
    return found
