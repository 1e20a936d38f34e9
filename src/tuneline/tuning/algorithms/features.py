"""Points as a model's inputs, many at a time."""

import numpy as np
from numpy.typing import NDArray

from tuneline.params import Choice, Dimension, grid_size
from tuneline.params.conditions import Space, is_among, parents_first
from tuneline.params.dimensions import grid_points
from tuneline.tuning.algorithms.axes import position_of

Array = NDArray[np.float64]
_FINE = 100  # A grid with more points than this is as good as continuous.


class Features:
    """Positions that give the same trial give the same inputs, so a model sees no gaps between values."""

    def __init__(self, space: Space) -> None:
        parents = {parent for each in space.values() for parent in each.when or ()}
        self._columns = {name: column for column, name in enumerate(space)}
        self._tables = [_table(each, exact=name in parents) for name, each in space.items()]
        widths = [table[1].shape[1] if table else 1 for table in self._tables]
        self.owners = np.repeat(np.arange(len(space)), widths)
        """For each column, the number of its parameter."""
        self.choices = np.array([isinstance(dimension, Choice) for dimension in space.values()])
        self._conditions = [
            (name, parent, np.array([is_among(value, allowed) for value in grid_points(space[parent])]))
            for name in parents_first(space)
            for parent, allowed in (space[name].when or {}).items()
        ]

    def __call__(self, positions: Array) -> Array:
        columns = zip(self.settled(positions).T, self._tables, strict=True)
        return np.column_stack([table[1][table[0].searchsorted(x)] if table else x for x, table in columns])

    def settled(self, positions: Array) -> Array:
        """With each inactive parameter in the middle, where a trial has it."""
        active = np.ones(positions.shape, bool)
        for name, parent, allowed in self._conditions:
            table = self._tables[column := self._columns[parent]]
            assert table
            met = allowed[table[0].searchsorted(positions[:, column])]
            active[:, self._columns[name]] &= active[:, column] & met
        return np.where(active, positions, 0.5)


def _table(dimension: Dimension, *, exact: bool) -> tuple[Array, Array] | None:
    """The positions at which one value gives way to the next, and each value's inputs."""
    if not (exact or isinstance(dimension, Choice)) and (grid_size(dimension) or _FINE) >= _FINE:
        return None
    values = grid_points(dimension)
    centres = np.array([position_of(dimension, value) for value in values])
    borders = (centres[1:] + centres[:-1]) / 2
    # Numbers have an order, however they are listed.
    if all(type(value) in (int, float) for value in values):
        return borders, centres[np.argsort(np.argsort(values)), None]
    return borders, np.eye(len(values)) / 2
