"""Reads metrics from a stream of bytes, in bounded memory."""

from collections.abc import Iterable

from tuneline.printed.katib_rules import KatibRules
from tuneline.printed.own_rules import OwnRules
from tuneline.printed.readings import Printed
from tuneline.printed.screen import WholeLines
from tuneline.records import Collector


class LogScanner:
    """Feed it a log in pieces of any size. `others` are further metrics that the run is judged by."""

    def __init__(self, collector: Collector, objective: str | None, others: Iterable[str] = ()) -> None:
        self._lines = WholeLines()
        self._rules: KatibRules | OwnRules
        if not collector.pattern and (collector.katib or collector.filters or collector.json_lines):
            self._rules = KatibRules(collector)
        else:
            self._rules = OwnRules([objective, *others] if objective else others, collector.pattern)

    @property
    def doubts(self) -> dict[str, list[str]]:
        """Warnings, by metric, where it had to guess. Each quotes the line."""
        return self._rules.doubts

    def feed(self, data: bytes) -> list[Printed]:
        return list(self._rules.read(self._lines.feed(data)))

    def finish(self) -> list[Printed]:
        """Read a last line that has no line end, and the last state of a bar that was never completed."""
        return [*self._rules.read(self._lines.finish()), *self._rules.finish()]


def metric_names(text: str) -> list[str]:
    """The names of the metrics in some text, for a message about one that is missing."""
    scanner = LogScanner(Collector(), None)
    return sorted(
        {printed.name for printed in [*scanner.feed(text.encode(errors="replace")), *scanner.finish()]}
    )
