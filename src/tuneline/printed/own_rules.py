"""Reads metrics as people print them, or by the user's `metric_pattern`."""

import math
import re
from collections.abc import Iterable, Iterator
from itertools import count

from tuneline.printed.numerals import is_cut_short, numeral_at
from tuneline.printed.pairs import Pair, PairReader
from tuneline.printed.patterns import pattern_groups
from tuneline.printed.readings import Place, Printed, Wanted, distance, own_names, place_of, spelling
from tuneline.printed.screen import OWN_MARK, Line, Screen, quoted

_REPORTED = re.compile(r"(?<!\S)([^\s=]++)=(\S++)")
_OF_A_REPORT = distance(Place.REPORT)
_MAX_HELD = 200
_PROSE = {"is", "are", "was", "were", "be", "of", "to", "at", "in", "on", "for", "from", "with", "as", "by"}


class OwnRules:
    """`wanted` are the metrics that the run is judged by, with the objective first."""

    def __init__(self, wanted: Iterable[str], pattern: str | None) -> None:
        self._wanted = {name: Wanted(name) for name in wanted}
        self._pattern = re.compile(pattern) if pattern else None
        self._screen, self._pairs = Screen(), PairReader()
        self._held: dict[tuple[str, int], Printed] = {}  # The latest state of the bars that are not complete.
        self._reported: set[str] = set()
        self._numbers = count(1)

    @property
    def doubts(self) -> dict[str, list[str]]:
        unsure = (each for each in self._wanted.values() if each.name not in self._reported)
        return {each.name: doubts for each in unsure if (doubts := each.doubts)}

    def read(self, data: bytes) -> Iterator[Printed]:
        for line, number in zip(self._screen.lines(data), self._numbers, strict=False):
            if line.text.startswith(OWN_MARK):
                found = self._by_report(line)
            else:
                found = self._by_pattern(self._pattern, line) if self._pattern else self._by_name(line)
            for printed in (Printed(*each[:-1], number) for each in found):
                key = (printed.name, printed.distance)
                if not line.redrawn:
                    yield printed
                elif key in self._held or len(self._held) < _MAX_HELD or printed.name in self._wanted:
                    self._held[key] = printed
            if line.ends_bar:
                yield from self.finish()

    def finish(self) -> Iterator[Printed]:
        held, self._held = self._held, {}
        return iter(held.values())

    def _by_report(self, line: Line) -> Iterator[Printed]:
        for name, text in _REPORTED.findall(line.text):
            if numeral := numeral_at(text):
                if name in self._wanted:
                    self._reported.add(name)
                yield Printed(name, numeral.value, distance=_OF_A_REPORT)

    def _by_pattern(self, pattern: re.Pattern[str], line: Line) -> Iterator[Printed]:
        for name, match, group in pattern_groups(pattern, line.text, next(iter(self._wanted), None)):
            numeral = numeral_at(match[group] or "")
            if (wanted := self._wanted.get(name)) and (not numeral or is_cut_short(match, group)):
                fault = "only a part of the number" if numeral else "no number"
                where = quoted(line.text, match.start())
                wanted.remark("pattern", f"was read as {match[group]!r}, which is {fault}, from {where}.")
            place = Place.BAR if line.redrawn else Place.LINE
            yield Printed(name, numeral.value if numeral else math.nan, distance=distance(place))

    def _by_name(self, line: Line) -> Iterator[Printed]:
        for pair in self._pairs.read(line):
            fits = ((name, wanted.take(pair, line)) for name, wanted in self._wanted.items())
            names = {name: naming for name, naming in fits if naming is not None}
            if pair.numeral is None:
                continue
            if not _is_noise(pair):
                spelled = set(map(spelling, names))
                names |= {name: fit for name, fit in own_names(pair).items() if spelling(name) not in spelled}
            for name, naming in names.items():
                far = distance(place_of(pair, line), pair.loose, naming)
                yield Printed(name, pair.numeral.value, pair.loose, far)


def _is_noise(pair: Pair) -> bool:
    """Whether a colon is more likely that of `cuda:0`, `train.py:12`, `KeyError: 3` or a sentence."""
    if pair.loose and pair.name.lower() in _PROSE:
        return True
    whole = pair.numeral is not None and pair.numeral.value.is_integer()
    return pair.loose and whole and (pair.tight or pair.name.endswith(("Error", "Exception", "Warning")))
