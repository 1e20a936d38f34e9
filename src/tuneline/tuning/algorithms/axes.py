"""A dimension as a map from the unit interval, so that every sampler honours its steps and distribution."""

import math
from bisect import bisect_right
from collections.abc import Iterable
from functools import lru_cache
from itertools import accumulate
from statistics import NormalDist
from typing import Any

from tuneline.params import Choice, Dimension, Float, Int, grid_size
from tuneline.params.conditions import Space, active, branch_size, branches
from tuneline.params.dimensions import grid_point
from tuneline.tuning.spec import Point

# As in Katib, the range spans six standard deviations. Unlike there, the tails are cut off.
_BELL = NormalDist(0.5, 1 / 6)
_TAIL = _BELL.cdf(0)


def value_at(dimension: Dimension, position: float) -> Any:
    """The value at a position in [0, 1]."""
    if isinstance(dimension, Choice):
        return dimension.values[min(int(position * len(dimension.values)), len(dimension.values) - 1)]
    if dimension.normal:
        position = _BELL.inv_cdf(_TAIL + position * (1 - 2 * _TAIL))
    start, end = _span(dimension)
    scaled = start + position * (end - start)
    value = math.exp(scaled) if dimension.log else scaled
    if dimension.step is None:
        return min(max(value, dimension.low), dimension.high)
    return _nearest_on_grid(dimension, round((value - dimension.low) / dimension.step))


def position_of(dimension: Dimension, value: Any) -> float:
    if isinstance(dimension, Choice):
        return (dimension.index(value) + 0.5) / len(dimension.values)
    start, end = _span(dimension)
    value = min(max(value, dimension.low), dimension.high)
    position = ((math.log(value) if dimension.log else value) - start) / (end - start) if end > start else 0.5
    if dimension.normal:
        position = (_BELL.cdf(position) - _TAIL) / (1 - 2 * _TAIL)
    return min(max(position, 0.0), 1.0)


def point_at(space: Space, positions: Iterable[float], given: Point | None = None) -> Point:
    """The values at these positions, but for those that are `given`. Inactive ones are left out."""
    pairs = zip(space.items(), positions, strict=True)
    point = {name: value_at(dimension, float(position)) for (name, dimension), position in pairs}
    return active(space, point | (given or {}))


def positions_of(space: Space, point: Point) -> list[float]:
    """A parameter that the point lacks is in the middle."""
    return [position_of(each, point[name]) if name in point else 0.5 for name, each in space.items()]


def middle(space: Space, given: Point | None = None) -> Point:
    """The middle of each range, and the first of each choice."""
    return point_at(space, (0 if isinstance(each, Choice) else 0.5 for each in space.values()), given)


class Numbered:
    """The points of a discrete space, each by its number, without listing the others."""

    def __init__(self, space: Space) -> None:
        self._branches = branches(space)
        self._starts = [0, *accumulate(map(branch_size, self._branches))]

    def __getitem__(self, number: int) -> Point:
        which = bisect_right(self._starts, number) - 1
        branch, number, point = self._branches[which], number - self._starts[which], {}
        for name, each in reversed(branch.items()):
            number, place = divmod(number, grid_size(each) or 1)
            point[name] = each.values[place] if isinstance(each, Choice) else grid_point(each, place)
        return {name: point[name] for name in branch}


# Grids are worked out in exact fractions, which is slow.
@lru_cache(maxsize=4096)
def _nearest_on_grid(dimension: Float | Int, steps: int) -> float:
    return grid_point(dimension, min(max(steps, 0), (grid_size(dimension) or 1) - 1))


@lru_cache
def _span(dimension: Float | Int) -> tuple[float, float]:
    low, high = float(dimension.low), float(dimension.high)
    if dimension.step is not None:  # Half a step beyond each end gives the ends their full share.
        high = grid_point(dimension, (grid_size(dimension) or 1) - 1) + dimension.step / 2
        low = max(low - dimension.step / 2, low / 2) if dimension.log else low - dimension.step / 2
    return (math.log(low), math.log(high)) if dimension.log else (low, high)
