"""A stored trainer's metrics, on their way to Katib's collector.

The collector reads a file that only this module writes, so nothing the trainer prints can confuse it.
"""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import psutil

from tuneline.printed import is_provisional
from tuneline.records import Rank, Run, Series
from tuneline.runtime.reporting import stamp

METRICS_FILE = "/var/log/katib/metrics.json"
COLLECTOR_FLAG = "-s-db"  # Among the collector's arguments, whatever its image calls the program.
COLLECTOR_PATIENCE = 300  # Its image may have to be pulled.
_COLLECTOR_SETTLES = 2.0  # From its start until it has found this process.

_Point = tuple[float | None, float | None]  # A value and its time.


@dataclass(frozen=True)
class Sidecar:
    """What Katib's collector reads. `names` start with the objective; without any, it is sent all."""

    path: str
    format: str
    stops_early: bool
    names: Sequence[str] = ()
    direction: str = ""

    @classmethod
    def of(cls, arguments: Sequence[str]) -> "Sidecar":
        """A trial that tuneline did not submit learns of its Experiment only from these."""
        flags = dict(pairwise(arguments))
        names, direction = flags.get("-m", "").split(";"), flags.get("-o-type", "")
        return cls(flags.get("-path", ""), flags.get("-format", ""), "-stop-rule" in flags, names, direction)


def await_collector(given_up: Callable[[], bool]) -> Sidecar | None:
    """Katib fails a trial that is gone when its collector starts."""
    deadline = time.monotonic() + COLLECTOR_PATIENCE
    while not given_up() and time.monotonic() < deadline:
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if COLLECTOR_FLAG in (arguments := process.cmdline()):
                    age = max(time.time() - process.create_time(), 0)
                    time.sleep(max(_COLLECTOR_SETTLES - age, 0))
                    return Sidecar.of(arguments)
        time.sleep(0.2)
    return None


class KatibFeed:
    """Passes metrics on: as they come if Katib is to stop the trial early, and otherwise at the end.

    `strategy` says which of the objective's values Katib takes, which must be the trial's score.
    """

    def __init__(self, run: Run, sidecar: Sidecar, strategy: str | None = None) -> None:
        self._run, self._sidecar, self._strategy = run, sidecar, strategy
        self._sent: dict[tuple[str, Rank, int], int] = {}
        self._stamped: dict[str, float] = {}
        self.folder = Path(sidecar.path).parent
        Path(sidecar.path).touch()  # The collector spins until it exists.

    def update(self, metrics: Mapping[str, Series]) -> None:
        if self._sidecar.stops_early:
            for name, series in metrics.items():
                if not is_provisional(series.distance):  # Katib cannot be made to forget a value.
                    self._write(name, self._unsent(name, series))

    def finish(self, metrics: Mapping[str, Series]) -> None:
        for name, series in metrics.items():
            # Without a score it diverged, and its earlier values must not draw the search towards it.
            if (score := series.value(self._run.strategy(name))) is not None:
                self._write(name, self._with_score(name, series, score))
        if self._sidecar.stops_early:
            time.sleep(1)  # A collector that decides to stop a trial that has gone crashes, and fails it.

    def explain(self, failure: str) -> None:
        """With the default collector, the UI shows this file as the trial's log."""
        if self._sidecar.format == "TEXT":
            self._append([f"{line.replace('=', ': ')}\n" for line in failure.splitlines()])

    def _with_score(self, name: str, series: Series, score: float) -> list[_Point]:
        """What is still to send, so that Katib takes the score. A curve that would beat it is withheld."""
        objective = self._run.objective
        is_objective = objective and name == objective.name
        read = (self._strategy or objective.best) if objective and is_objective else self._run.strategy(name)
        points, values = self._unsent(name, series), [each for _, each in series.curve if each is not None]
        if values and _taken(values, read) == score:
            return points
        beaten = is_objective and _taken([*values, score], read) != score
        return [*([] if beaten else points), (score, None)]

    def _unsent(self, name: str, series: Series) -> list[_Point]:
        new = series.count - self._sent.get((name, series.rank, series.distance), 0)
        self._sent[name, series.rank, series.distance] = series.count
        return [(value, moment) for _, value, moment in series.points[-new:]] if new > 0 else []

    def _write(self, name: str, points: Sequence[_Point]) -> None:
        if self._sidecar.names and name not in self._sidecar.names:
            return  # Katib's filter would take val/loss for loss.
        lines = []
        for value, moment in (point for point in points if point[0] is not None):
            # Katib orders values by their time alone, and its UI draws one a second.
            self._stamped[name] = max(moment or time.time(), self._stamped.get(name, 0) + 1)
            when = stamp(round(self._stamped[name] * 1e6))
            fields = json.dumps({"timestamp": when, name: repr(value)})
            lines.append(f"{fields}\n" if self._sidecar.format == "JSON" else f"{when} {name}={value!r}\n")
        self._append(lines)

    def _append(self, lines: list[str]) -> None:
        if lines:
            with open(self._sidecar.path, "a") as file:
                file.writelines(lines)


def _taken(values: Sequence[float], strategy: str) -> float:
    return min(values) if strategy == "min" else max(values) if strategy == "max" else values[-1]
