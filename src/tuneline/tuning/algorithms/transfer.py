"""What an earlier search's trials say about another search's space."""

import math
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from tuneline.params import Choice, Dimension
from tuneline.params.conditions import Space
from tuneline.tuning.algorithms.axes import position_of, positions_of, value_at
from tuneline.tuning.algorithms.base import Fate, Reading
from tuneline.tuning.algorithms.evidence import Evidence
from tuneline.tuning.algorithms.history import Progress, Trial
from tuneline.tuning.spec import Earlier, Point


class Tried(NamedTuple):
    point: Point
    fate: Fate
    reading: Reading


def transfer(name: str, tried: Iterable[Tried], stops: list[int], space: Space) -> Earlier | None:
    """`stops` are the earlier search's own. None if it has no sound trial within the space."""
    tried = list(tried)
    shared = {key: each for key, each in space.items() if any(key in one.point for one in tried)}
    trials: list[Trial] = []
    for point, fate, reading in tried if shared else ():
        with suppress(ValueError):
            own = {key: _within(shared[key], point[key]) for key in shared if key in point}
            trials.append(
                Trial(len(trials), own, positions_of(shared, own), {}, None, fate, Progress(reading))
            )
    if not (sound := [trial for trial in trials if math.isfinite(trial.loss)]):
        return None
    positions, heights, losses, _ = Evidence(trials, stops).rows()
    rows = zip(positions.round(6).tolist(), heights.tolist(), losses.tolist(), strict=True)
    return Earlier(
        id=name,
        shared=list(shared),
        rows=[(at, height, loss if math.isfinite(loss) else None) for at, height, loss in rows],
        best=min(sound, key=lambda trial: (trial.fate is not Fate.FINISHED, trial.loss)).point,
    )


def _within(dimension: Dimension, value: Any) -> Any:
    """The dimension's own value that is nearest. ValueError for one outside it."""
    if isinstance(dimension, Choice):
        return dimension.values[dimension.index(value)]
    if type(value) not in (int, float) or not dimension.low <= value <= dimension.high:
        raise ValueError(value)
    return float(value) if dimension.step is None else value_at(dimension, position_of(dimension, value))
