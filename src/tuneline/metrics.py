"""Reads `name=value` metrics from a stream of bytes, in bounded memory."""

import math
from collections.abc import Mapping

from tuneline.printed import LogScanner, Printed
from tuneline.records import Collector, Objective, Series, StopRule

MAX_NAMES = 100
_MAX_POINTS = 512
_EXACT_STEPS = 100  # Early stopping averages the first reports, so thinning spares them.


class MetricReader:
    """Feed it a log; `series` sums up each metric, and `should_stop` applies an early-stopping rule."""

    def __init__(
        self,
        collector: Collector,
        earlier: Mapping[str, Series] | None = None,
        *,
        objective: Objective | None = None,
        stop_rule: StopRule | None = None,
    ) -> None:
        self.series = {name: series.model_copy(deep=True) for name, series in (earlier or {}).items()}
        self.should_stop = False
        self._nearest: dict[str, tuple[int, bool]] = {}
        self._objective, self._stop_rule = objective, stop_rule
        self._scanner = LogScanner(collector, objective.name if objective else None)

    def feed(self, data: bytes) -> None:
        self._add_printed(self._scanner.feed(data))

    def finish(self) -> None:
        """Read a last line that has no line end."""
        self._add_printed(self._scanner.finish())

    def _add_printed(self, found: list[Printed]) -> None:
        for each in found:
            order = (each.distance, each.loose)
            if order < self._nearest.get(each.name, order):
                del self.series[each.name]
            if order <= self._nearest.get(each.name, order):
                self.add(each.name, each.value)
                self._nearest |= {each.name: order} if each.name in self.series else {}

    def add(self, name: str, value: float, *, returned: bool = False) -> None:
        is_objective = self._objective is not None and name == self._objective.name
        if name not in self.series:
            if len(self.series) >= MAX_NAMES and not is_objective:
                return
            self.series[name] = Series()
        series = self.series[name]
        series.count += 1
        series.returned = returned
        series.latest = value if math.isfinite(value) else None
        if series.latest is not None:
            series.min = value if series.min is None else min(series.min, value)
            series.max = value if series.max is None else max(series.max, value)
        if not returned or not series.curve:
            _extend_curve(series)
        if is_objective and not returned and self._stop_rule and series.count == self._stop_rule.step:
            self.should_stop = self._is_worse(series, self._stop_rule.threshold)

    def _is_worse(self, series: Series, threshold: float) -> bool:
        if series.min is None or series.max is None:
            return True
        minimizing = self._objective is not None and self._objective.direction == "minimize"
        return series.min > threshold if minimizing else series.max < threshold


def _extend_curve(series: Series) -> None:
    stride = 1 << (series.count // _MAX_POINTS).bit_length()
    if series.count % stride == 0:
        series.curve.append((series.count, series.latest))
        if len(series.curve) > _MAX_POINTS + _EXACT_STEPS:
            series.curve = [p for p in series.curve if p[0] <= _EXACT_STEPS or p[0] % stride == 0]
