"""Reads metrics from a stream of bytes, in bounded memory."""

import itertools
import json
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from tuneline.printed.patterns import pattern_pairs
from tuneline.records import Collector

MAX_LINE = 1 << 16  # A longer line is read in pieces, cut between words.
_FILTER_REACH = 1000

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


class Printed(NamedTuple):
    name: str
    value: float
    loose: bool  # `name: number` or a JSON line, which ranks below `name=number`.


class LogScanner:
    """Feed it a log in pieces of any size. `doubts` holds warnings, by metric, where it had to guess."""

    def __init__(self, collector: Collector, objective: str | None) -> None:
        self.doubts: dict[str, list[str]] = {}
        self._collector, self._objective = collector, objective
        self._filters = [re.compile(pattern) for pattern in collector.filters]
        self._pattern = re.compile(collector.pattern) if collector.pattern else None
        self._pending = b""

    def feed(self, data: bytes) -> list[Printed]:
        data = self._pending + data
        cut = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        if len(data) - cut > MAX_LINE:
            cut = data.rfind(b" ", len(data) - MAX_LINE) + 1 or len(data)
        self._pending = data[cut:]
        return self._read(data[:cut])

    def finish(self) -> list[Printed]:
        """Read a last line that has no line end."""
        data, self._pending = self._pending, b""
        return self._read(data)

    def _read(self, data: bytes) -> list[Printed]:
        names = self._collector.names
        return [
            Printed(name, _number(text), False)
            for name, text in self._pairs(data)
            if not names or name in names
        ]

    def _pairs(self, data: bytes) -> Iterator[tuple[str, str]]:
        if self._pattern:
            for line in plain(data).split("\n"):
                yield from pattern_pairs(self._pattern, line, self._objective)
        elif self._collector.json_lines:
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


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
