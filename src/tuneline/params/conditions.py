"""Conditional spaces: a parameter with `when` exists only in trials where its parents have such values."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

from tuneline.errors import InputError, did_you_mean
from tuneline.params.dimensions import MAX_GRID_POINTS, Choice, Dimension, grid_points, grid_size

Space = dict[str, Dimension]


def settled(space: Space) -> Space:
    """The space with each condition as a list of its parent's own values. Refuses one that cannot hold."""
    space = {
        name: replace(each, when={p: _allowed(space, name, p, given) for p, given in each.when.items()})
        if each.when
        else each
        for name, each in space.items()
    }
    try:
        parents_first(space)
    except CycleError as error:
        cycle = " depends on ".join(reversed(error.args[1]))
        raise InputError(f"The conditions form a cycle: {cycle}. Remove one of them.") from None
    for name in conditional(space):
        if not any(name in branch for branch in branches(_lineage(space, name))):
            raise InputError(f"{name} could never be active: its conditions exclude each other. Change one.")
    return space


def conditional(space: Space) -> list[str]:
    return [name for name, each in space.items() if each.when]


def parents_first(space: Space) -> list[str]:
    return list(TopologicalSorter({name: each.when or () for name, each in space.items()}).static_order())


def is_among(value: Any, allowed: list[Any]) -> bool:
    return any(value == each and type(value) is type(each) for each in allowed)


def is_active(dimension: Dimension, values: Mapping[str, Any]) -> bool:
    """`values` are those of the active parameters before it."""
    conditions = (dimension.when or {}).items()
    return all(parent in values and is_among(values[parent], allowed) for parent, allowed in conditions)


def active(space: Space, point: dict[str, Any]) -> dict[str, Any]:
    """A point that has a value for every parameter, without those that are inactive."""
    if not conditional(space):
        return point
    kept: dict[str, Any] = {}
    for name in parents_first(space):
        if is_active(space[name], kept):
            kept[name] = point[name]
    return {name: kept[name] for name in space if name in kept}


def branches(space: Space) -> list[Space]:
    """Spaces that share its points among them, and within each of which the same parameters are active."""
    found: list[Space] = [{}]
    for name in parents_first(space):
        parts = _parts(space, name)
        found = [
            grown
            for branch in found
            for grown in (
                [branch | {name: part} for part in parts] if _has(branch, space[name]) else [branch]
            )
        ]
    return [{name: branch[name] for name in space if name in branch} for branch in found]


def branch_size(branch: Space) -> int:
    """0 if a dimension is continuous."""
    return math.prod(grid_size(dimension) or 0 for dimension in branch.values())


def space_size(space: Space) -> int | None:
    """How many different points there are; None if a dimension is continuous."""
    return sum(map(branch_size, branches(space))) if branch_size(space) else None


def _parts(space: Space, name: str) -> list[Dimension]:
    """A parent's values, grouped by the conditions that they meet."""
    conditions = [each.when[name] for each in space.values() if each.when and name in each.when]
    if not conditions:
        return [space[name]]
    groups = defaultdict(list)
    for value in grid_points(space[name]):
        groups[tuple(is_among(value, allowed) for allowed in conditions)].append(value)
    return [Choice(values) for values in groups.values()]


def _has(branch: Space, dimension: Dimension) -> bool:
    parents = (parent for parent in dimension.when or () if parent in branch)
    return is_active(dimension, {parent: grid_points(branch[parent])[0] for parent in parents})


def _lineage(space: Space, name: str) -> Space:
    found = {name: space[name]}
    for parent in space[name].when or ():
        found |= _lineage(space, parent)
    return found


def _allowed(space: Space, name: str, parent: str, given: Any) -> list[Any]:
    if parent not in space:
        hint = did_you_mean(parent, space) or " A condition can name only a parameter that is searched."
        raise InputError(f"{name} depends on {parent!r}, which is not in the space.{hint}")
    if (grid_size(space[parent]) or math.inf) > MAX_GRID_POINTS:
        raise InputError(f"{name} depends on {parent}, whose values are too many to name. Give it a step.")
    choice = Choice(grid_points(space[parent]))
    # A list may also be one of the parent's values.
    listed = isinstance(given, list) and given not in choice.values
    values = given if listed else [given]
    if not values or any(value not in choice.values for value in values):
        raise InputError(
            f"{name} is active when {parent} is {given!r}, but {parent} is {space[parent]}. "
            "Give one of its values, or a list of them."
        )
    return [choice.values[choice.index(value)] for value in values]
