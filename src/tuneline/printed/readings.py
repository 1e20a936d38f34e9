"""Which printed numbers a metric's name means, and the doubts where there was a choice."""

import functools
import re
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from tuneline.printed.pairs import Pair
from tuneline.printed.screen import Line, quoted

_MAX_SOURCES = 16
_ADVICE = "Name the metric in full, print it under a name of its own, or give metric_pattern."


class Place(IntEnum):
    """Where a number stands, from the surest place to the least."""

    REPORT = 0  # The line that `report()` prints.
    LINE = 1
    BAR = 2
    SETTINGS = 3


class Naming(IntEnum):
    """How a number is labelled, from the closest to a metric's name to the furthest."""

    EXACT = 0
    RESPELLED = 1  # `Val Loss` for val_loss.
    VALIDATION = 2  # `val loss` for loss.
    TEST = 3
    OTHER = 4  # `baseline loss`.
    TRAINING = 5


class Printed(NamedTuple):
    """One value of a metric. Only the values with the least `distance` count."""

    name: str
    value: float
    loose: bool = False  # `name: number` or a JSON line, which ranks below `name=number`.
    distance: int = 0
    line: int = 0  # Values with the same number were printed together.


def distance(place: Place, loose: bool = False, naming: Naming = Naming.EXACT) -> int:
    """One number that orders readings by their place, then their form, then their label."""
    return (2 * place + loose) * len(Naming) + naming


def is_provisional(far: int) -> bool:
    """Whether values at this distance are likely to give way to nearer ones that are printed later."""
    return far >= distance(Place.BAR) or far % len(Naming) == Naming.TRAINING


def place_of(pair: Pair, line: Line) -> Place:
    return Place.SETTINGS if pair.scope.settings else Place.BAR if line.redrawn else Place.LINE


def own_names(pair: Pair) -> dict[str, Naming]:
    """The names under which a number is kept when nobody has asked for it."""
    if not pair.names_its_split:
        return {pair.name: _qualified(pair)}
    full = {f"{pair.scope.split}_{pair.name.lower()}": Naming.RESPELLED}
    return full if pair.loose else full | {pair.name: _qualified(pair)}


@functools.lru_cache(maxsize=1024)
def spelling(name: str) -> str:
    """A name without its case and punctuation."""
    return " ".join(re.findall(r"[^\W_]+", name.lower().replace("'s ", " ")))


def _qualified(pair: Pair) -> Naming:
    split = pair.scope.split
    if not split or pair.qualifier.endswith(" best"):
        return Naming.OTHER if pair.qualifier else Naming.EXACT
    if split.startswith("train"):
        return Naming.TRAINING
    return Naming.TEST if split.startswith("test") else Naming.VALIDATION


@dataclass
class _Source:
    """The lines that give a metric in one way."""

    place: Place
    distance: int
    qualifier: str
    quote: str
    first: float
    says_training: bool
    count: int = 0
    line: Line | None = None  # The latest,
    value: float = 0.0  # and what it gave.


class Wanted:
    """A metric that the run is judged by. It is found under other spellings too, and its doubts are kept."""

    def __init__(self, name: str) -> None:
        self.name, self._spelling = name, spelling(name)
        self._sources: dict[object, _Source] = {}
        self._remarks: dict[str, str] = {}

    def take(self, pair: Pair, line: Line) -> Naming | None:
        """How near a pair is to this metric, or None if it is another."""
        if not (fit := self._fit(pair)):
            return None
        (naming, qualifier), numeral, place = fit, pair.numeral, place_of(pair, line)
        quote = functools.partial(quoted, line.text, pair.start)
        if numeral is None:
            if place is Place.LINE:
                self.remark("unread", f"is not one plain number in {quote()}, so that line was left out.")
            return None
        if place is Place.LINE and numeral.unsure:
            self.remark("unsure", f"was read as {numeral.value:g} from {quote()}, which may mean another.")
        far = distance(place, pair.loose, naming)
        key = (far, qualifier, numeral.percent)
        if key not in self._sources and len(self._sources) < _MAX_SOURCES:
            training = naming is Naming.TRAINING and pair.names_its_split
            self._sources[key] = _Source(place, far, qualifier, quote(), numeral.value, training)
        if source := self._sources.get(key):
            if place is Place.LINE and source.line is line and source.value != numeral.value:
                self.remark("twice", f"stands twice in {quote()}, and both values were counted.")
            source.count, source.line, source.value = source.count + 1, line, numeral.value
        return naming

    def remark(self, kind: str, text: str) -> None:
        """Keep the first doubt of each kind."""
        self._remarks.setdefault(kind, f"{self.name} {text} Print one plain number, or give metric_pattern.")

    @property
    def doubts(self) -> list[str]:
        choice = self._choice() if self._sources else None
        return [*([f"{self.name} {choice} {_ADVICE}"] if choice else []), *self._remarks.values()]

    def _choice(self) -> str | None:
        sources = list(self._sources.values())
        best, *others = sorted(sources, key=lambda source: source.distance)
        if best.place is Place.SETTINGS:
            return f"was read from {best.quote}, which looks like the program's settings."
        for other in others:
            if other.place is Place.SETTINGS or other.qualifier == f"{best.qualifier} best".strip():
                continue  # The best so far adds nothing to the values themselves.
            if other.quote == best.quote and other.distance != best.distance:
                return f"has several labels in {best.quote}, and was read as {best.first:g}."
            if other.distance == best.distance:
                return f"was read both from lines like {best.quote} and from lines like {other.quote}."
            # One early line that outranks a whole series may be a setting, or a value before training.
            early = best is sources[0] and best.count == 1 < other.count and other.place is best.place
            if early or other.qualifier != best.qualifier:
                return f"was read from lines like {best.quote}, and not from lines like {other.quote}."
        if best.place is Place.BAR:
            return f"was read from the last state of the progress bar {best.quote}, which may be one batch's."
        return f"was read from lines like {best.quote}, a figure of training." if best.says_training else None

    def _fit(self, pair: Pair) -> tuple[Naming, str] | None:
        """How near a pair's label is to this name, and the qualifier that the name leaves over."""
        name, wanted, scope = spelling(pair.name), self._spelling, pair.scope
        if name == wanted:
            respelled = Naming.EXACT if pair.name == self.name else Naming.RESPELLED
            return max(_qualified(pair), respelled), pair.qualifier
        if not wanted.endswith(f" {name}"):
            return None
        for cut in range(len(pair.words), -1, -1):
            label, left = spelling(" ".join([*pair.words[cut:], pair.name])), scope
            if wanted == f"{spelling(scope.split)} {label}":
                left = scope._replace(split="")
            elif wanted == f"{spelling(scope.key)} {label}":
                left = scope._replace(key="")
            elif wanted != label:
                continue
            rest = pair._replace(words=pair.words[:cut], scope=left)
            return max(_qualified(rest), Naming.RESPELLED), rest.qualifier
        return None
