"""Reads `name=value` metrics from a stream of bytes, in bounded memory."""

import itertools
import json
import math
import re
from collections.abc import Iterator, Mapping

from tuneline.records import Collector, Objective, Series, StopRule

MAX_NAMES = 100
MAX_LINE = 1 << 16  # A longer line is read in pieces, cut between words.
_FILTER_REACH = 1000
_MAX_POINTS = 512
_EXACT_STEPS = 100  # Early stopping averages the first reports, so thinning spares them.

# The look-behinds and possessive quantifiers keep a megabyte-long word from taking quadratic time.
_WIDE = re.compile(
    r"(?<![\w./|-])([^\W\d][\w./|-]{0,127}+)[ \t]*+=[ \t]*+"
    r"([+-]?(?:(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:e[+-]?[0-9]++)?|nan|inf(?:inity)?))(?!\w|\.\d)",
    re.IGNORECASE,
)
_KATIB = re.compile(r"(?<![\w|-])([\w|-]++)[ \t]*+=[ \t]*+([+-]?\d*+(?:\.\d++)?(?:[Ee][+-]?\d++)?)", re.ASCII)
_ESCAPES = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]")


def plain(data: bytes) -> str:
    """A piece of a log as text, without colours, and with each redraw of a progress bar on its own line."""
    text = _ESCAPES.sub("", data.decode(errors="replace"))
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\b", "").replace("\0", "")


def metric_names(text: str) -> list[str]:
    """The names of the metrics in some text, for a message about one that is missing."""
    return sorted({match[1] for match in _WIDE.finditer(text)})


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
        self._collector, self._objective, self._stop_rule = collector, objective, stop_rule
        self._filters = [re.compile(pattern) for pattern in collector.filters]
        self._pending = b""

    def feed(self, data: bytes) -> None:
        data = self._pending + data
        cut = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        if len(data) - cut > MAX_LINE:
            cut = data.rfind(b" ", len(data) - MAX_LINE) + 1 or len(data)
        self._pending = data[cut:]
        self._read(data[:cut])

    def finish(self) -> None:
        """Read a last line that has no line end."""
        self._read(self._pending)
        self._pending = b""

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

    def _read(self, data: bytes) -> None:
        names = self._collector.names
        for name, text in self._pairs(data):
            if not names or name in names:
                try:
                    self.add(name, float(text))
                except ValueError:
                    self.add(name, math.nan)

    def _pairs(self, data: bytes) -> Iterator[tuple[str, str]]:
        if self._collector.json_lines:
            for line in plain(data).split("\n"):
                yield from _json_pairs(line)
        elif self._filters:
            for line in plain(data).split("\n"):
                for piece, pattern in itertools.product(_near(line, self._collector.names), self._filters):
                    yield from (((m[1] or "").strip(), m[2] or "") for m in pattern.finditer(piece))
        elif b"=" in data:
            yield from (_KATIB if self._collector.katib else _WIDE).findall(plain(data))


def _near(line: str, names: list[str]) -> Iterator[str]:
    """The parts of a line around these names. A filter may take quadratic time on all of a long one."""
    found = [match.start() for match in re.finditer("|".join(map(re.escape, names)), line)]
    start = end = 0
    for position in found:
        if position - _FILTER_REACH > end:
            yield line[start:end]
            start = position - _FILTER_REACH
        end = position + _FILTER_REACH
    yield line[start:end]


def _json_pairs(line: str) -> Iterator[tuple[str, str]]:
    try:
        entry = json.loads(line)
    except (ValueError, RecursionError):
        return
    if isinstance(entry, dict):
        yield from ((name, str(value)) for name, value in entry.items())


def _extend_curve(series: Series) -> None:
    stride = 1 << (series.count // _MAX_POINTS).bit_length()
    if series.count % stride == 0:
        series.curve.append((series.count, series.latest))
        if len(series.curve) > _MAX_POINTS + _EXACT_STEPS:
            series.curve = [p for p in series.curve if p[0] <= _EXACT_STEPS or p[0] % stride == 0]
