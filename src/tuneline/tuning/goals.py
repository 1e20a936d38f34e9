"""Reading `objectives` and `constraints`. A constraint is parsed, and never evaluated as code."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from tuneline.errors import InputError
from tuneline.records import Constraint, Objective
from tuneline.runtime.reporting import check_metric_name
from tuneline.text import NUMBER
from tuneline.tuning.spec import SearchSpec

_RELATION = re.compile(r"\s*(<=|>=|<|>)\s*")
_MIRRORED = str.maketrans("<>", "><")


def read_objectives(given: Mapping[str, Any] | None) -> list[Objective]:
    return [Objective(name=check_metric_name(name), direction=way) for name, way in (given or {}).items()]


def with_goals(spec: SearchSpec, objectives: Mapping[str, str] | None, texts: Sequence[str]) -> SearchSpec:
    first, *others = read_objectives(objectives) or [spec.objective]
    if first != spec.objective:
        raise InputError(
            f"The objective is to {spec.objective.direction} {spec.objective.name}, but objectives begins "
            f"with {first.name!r}: {first.direction!r}. Put the same one first in both."
        )
    constraints = {str(each): each for text in texts for each in read_constraint(text)}
    for constraint in constraints.values():
        if constraint.name in spec.space:
            raise InputError(
                f"The constraint {constraint} names a parameter, and constraints are on metrics. "
                "Narrow its range in the space instead."
            )
    return spec.model_copy(update={"other_objectives": others, "constraints": list(constraints.values())})


def read_constraint(text: str) -> list[Constraint]:
    """`name <= 50`, `50 >= name`, or both bounds in `1 < name <= 50`."""
    parts = _RELATION.split(text.strip().replace("≤", "<=").replace("≥", ">="))
    found = [_comparison(*parts[start : start + 3]) for start in range(0, len(parts) - 2, 2)]
    constraints = list(filter(None, found))
    if not (0 < len(constraints) == len(found) <= 2) or len({each.name for each in constraints}) > 1:
        raise InputError(
            f"The constraint {text!r:.200} cannot be read. Compare one metric with a number by <=, <, >= or "
            '>, as in "megabytes <= 50". For anything more, have the trainer report it as a metric.'
        )
    return constraints


def _comparison(left: str, relation: str, right: str) -> Constraint | None:
    if NUMBER.fullmatch(left):
        left, relation, right = right, relation.translate(_MIRRORED), left
    if not (NUMBER.fullmatch(right := re.sub(r"(?<=\d)_(?=\d)", "", right)) and math.isfinite(float(right))):
        return None
    try:
        name = check_metric_name(left)
    except InputError:
        return None
    return Constraint.model_validate({"name": name, "relation": relation, "bound": float(right)})
