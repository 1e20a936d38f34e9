"""Points as a model's inputs, many at a time."""

import numpy as np
from numpy.typing import NDArray

from tuneline.params import Choice, Dimension, grid_size
from tuneline.params.dimensions import grid_points
from tuneline.tuning.algorithms.axes import Space, position_of

Array = NDArray[np.float64]
_FINE = 100  # A grid with more points than this is as good as continuous.


class Features:
    """Positions that give the same value give the same inputs, so a model sees no gaps between values."""

    def __init__(self, space: Space) -> None:
        self._tables = [_table(dimension) for dimension in space.values()]
        widths = [table[1].shape[1] if table else 1 for table in self._tables]
        self.owners = np.repeat(np.arange(len(space)), widths)
        """For each column, the number of its parameter."""
        self.choices = np.array([isinstance(dimension, Choice) for dimension in space.values()])

    def __call__(self, positions: Array) -> Array:
        columns = zip(positions.T, self._tables, strict=True)
        return np.column_stack([table[1][table[0].searchsorted(x)] if table else x for x, table in columns])


def _table(dimension: Dimension) -> tuple[Array, Array] | None:
    """The positions at which one value gives way to the next, and each value's inputs."""
    if not isinstance(dimension, Choice) and (grid_size(dimension) or _FINE) >= _FINE:
        return None
    values = grid_points(dimension)
    centres = np.array([position_of(dimension, value) for value in values])
    borders = (centres[1:] + centres[:-1]) / 2
    if all(
        type(value) in (int, float) for value in values
    ):  # Numbers have an order, however they are listed.
        return borders, centres[np.argsort(np.argsort(values)), None]
    return borders, np.eye(len(values)) / 2
