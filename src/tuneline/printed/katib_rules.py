"""Reads a hand-written trial's metrics as Katib's collector does, so that both engines agree."""

import json
import math
import re
from collections.abc import Iterator
from itertools import count

from tuneline.printed.numerals import is_cut_short
from tuneline.printed.readings import Printed
from tuneline.printed.screen import plain, quoted
from tuneline.records import Collector

_FILTER_REACH = 1000
# The look-behind and possessive quantifiers keep a megabyte-long word from taking quadratic time.
_DEFAULT = re.compile(r"(?<![\w|-])([\w|-]++)[ \t]*+=[ \t]*+([+-]?\d*+(?:\.\d++)?(?:[Ee][+-]?\d++)?)", re.A)
_LONGER_NAME = re.compile(r"(?<=\w[/.])")


class KatibRules:
    """Katib's filters take whatever they match. Where that is not what was printed, `doubts` says so."""

    def __init__(self, collector: Collector) -> None:
        self.doubts: dict[str, list[str]] = {}
        self._names, self._json_lines = collector.names, collector.json_lines
        self._filters = [re.compile(pattern) for pattern in collector.filters]
        self._numbers = count(1)

    def read(self, data: bytes) -> Iterator[Printed]:
        for line, number in zip(plain(data).split("\n"), self._numbers, strict=False):
            for name, text in _json_pairs(line) if self._json_lines else self._pairs(line):
                if not self._names or name in self._names:
                    yield Printed(name, _number(text), line=number)

    def finish(self) -> Iterator[Printed]:
        return iter(())

    def _pairs(self, line: str) -> Iterator[tuple[str, str]]:
        if self._filters:
            pieces = _near(line, self._names)
            matches = (match for piece in pieces for each in self._filters for match in each.finditer(piece))
        else:
            matches = (match for match in _DEFAULT.finditer(line if "=" in line else ""))
        for match in matches:
            name = (match[1] or "").strip()
            if name in self._names and name not in self.doubts:
                self._check(name, match)
            yield name, match[2] or ""

    def _check(self, name: str, match: re.Match[str]) -> None:
        if is_cut_short(match, 2):
            fault = "cuts the number short"
        elif not self._filters and _LONGER_NAME.match(match.string, match.start()):
            fault = "takes the end of a longer name"
        else:
            return
        line = quoted(match.string, match.start())
        self.doubts[name] = [
            f"{name} was read as {match[2]} from {line}: Katib's filter {fault}. "
            "Print it another way, or change metricsCollectorSpec.source.filter.metricsFormat."
        ]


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
