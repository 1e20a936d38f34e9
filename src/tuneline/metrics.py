"""A task's metrics, gathered from what it returns, reports and prints, in bounded memory."""

import math
from collections import Counter
from collections.abc import Collection, Mapping
from itertools import product

from tuneline.printed import Printed
from tuneline.records import Rank, Series, Strategy

MAX_NAMES = 100  # Of each rank, so that a printed configuration cannot crowd out what is reported.
_MAX_POINTS = 512
_EXACT_POINTS = 100  # Early stopping looks at the first reports, so thinning spares them.


class Metrics:
    """Each metric's `series`, going on from those of an earlier attempt. `others` are never crowded out."""

    def __init__(
        self, objective: str | None, earlier: Mapping[str, Series] | None = None, others: Collection[str] = ()
    ) -> None:
        self.series = {name: series.model_copy(deep=True) for name, series in (earlier or {}).items()}
        self.came_back_at: float | None = None
        """The step of the objective's first report here, if an earlier attempt had got that far."""
        self._objective, self._wanted = objective, {objective, *others}
        self._names = Counter(series.rank for series in self.series.values())
        self._inherited = set(self.series)
        self._steps = 0.0
        self._pairing = _Pairing(objective, self.series) if objective and others else None

    @property
    def objective(self) -> Series | None:
        return self.series.get(self._objective or "")

    @property
    def steps(self) -> int:
        """How many steps have been run here, going by the objective's reports."""
        return math.ceil(self._steps)

    def add_printed(self, found: Printed, time: float | None) -> None:
        rank = Rank.LOOSE if found.loose else Rank.PRINTED
        self.add(found.name, found.value, rank, time, distance=found.distance, line=found.line)

    def add(
        self,
        name: str,
        value: float,
        rank: Rank,
        time: float | None,
        step: float | None = None,
        distance: int = 0,
        line: int = 0,
    ) -> None:
        """Without a `step`, a value follows on from the last."""
        series = self.series.get(name)
        if series is None or (-series.distance, series.rank) < (-distance, rank):
            if series is None and self._names[rank] >= MAX_NAMES and name not in self._wanted:
                return
            self._names[rank] += 1
            series = self.series[name] = Series(rank=rank, distance=distance)
            self._steps = 0 if name == self._objective else self._steps
        elif (series.distance, series.rank) != (distance, rank):
            return

        if name in self._inherited:
            self._inherited.remove(name)
            if step is not None and series.points and step <= series.step:
                _cut_back(series, step)
                self.came_back_at = step if name == self._objective else self.came_back_at
        if self._pairing and name in self._wanted:
            self._pairing.note(name, value, (line, time if not line and step is None else step))
        last = series.step
        step = last + 1 if step is None else step
        if name == self._objective and (step != last or not series.points):
            self._steps += step - last if step > last else 1
        _append(series, step, value if math.isfinite(value) else None, time)

    def add_returned(self, name: str, value: float, time: float) -> None:
        """The function's own result. What it reported or printed on the way stays, as the curve."""
        series = self.series.setdefault(name, Series(rank=Rank.REPORTED))
        number = value if math.isfinite(value) else None
        if not series.points:
            _append(series, 1, number, time)
        series.latest, series.returned = number, True


class _Pairing:
    """Keeps the values that come together with the objective's best: in one line, one report or one step."""

    def __init__(self, objective: str, series: Mapping[str, Series]) -> None:
        self._objective, self._series = objective, series
        self._moment: object = None
        self._together: dict[str, float | None] = {}
        self._records: list[Strategy] = []  # Those that the objective has set at this moment.

    def note(self, name: str, value: float, moment: object) -> None:
        """Call it before the value is added to its series."""
        if moment != self._moment:
            self._moment, self._together, self._records = moment, {}, []
        if name == self._objective:
            low, high = self._series[name].min, self._series[name].max
            broken: dict[Strategy, bool] = {
                "min": low is None or value < low,
                "max": high is None or value > high,
            }
            self._records = [record for record in broken if broken[record] and math.isfinite(value)]
            for series, record in product(self._series.values(), self._records):
                series.beside.pop(record, None)
        else:
            self._together[name] = value if math.isfinite(value) else None
        for other, record in product(self._together, self._records):
            self._series[other].beside[record] = self._together[other]


def _append(series: Series, step: float, value: float | None, time: float | None) -> None:
    count, points = series.count, series.points
    fields = vars(series)  # A model's own setting of a field would take most of a report's time here.
    if value is not None:
        fields["total"] += value
        fields["finite"] += 1
        if series.min is None or value < series.min:
            fields["min"] = value
        if series.max is None or value > series.max:
            fields["max"] = value
    fields["count"], fields["latest"] = count + 1, value
    # The latest point is always there. It stays only if its number is a multiple of the stride.
    if count % (1 << (count // _MAX_POINTS).bit_length()) and points:
        points.pop()
    points.append((step, value, time))
    if len(points) > _MAX_POINTS + _EXACT_POINTS:
        del points[-2 : _EXACT_POINTS - 1 : -2]


def _cut_back(series: Series, step: float) -> None:
    """Drop the points that are about to be run again.

    The best value stays, since this training reached it; but not if the training has started anew.
    """
    while series.points and series.step >= step:
        _, value, _ = series.points.pop()
        series.count -= 1
        if value is not None:
            series.total -= value
            series.finite -= 1
    if not series.points:
        series.min = series.max = None
        series.count, series.total, series.finite = 0, 0.0, 0  # Thinned points were not subtracted.
