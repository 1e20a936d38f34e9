"""The dimensions of a search space."""

import json
import math
from collections.abc import Iterable, Mapping, Set
from dataclasses import asdict, dataclass, field
from fractions import Fraction
from numbers import Integral, Real
from typing import Any

from tuneline.errors import InputError

MAX_GRID_POINTS = 100_000
When = Mapping[str, Any]


class Domain:
    """What `Float`, `Int` and `Choice` all are, so that a type checker accepts a dict that mixes them."""

    when: When | None

    def _settle_when(self) -> None:
        """Only its form: whether it fits the other parameters is for `conditions.settled`."""
        if self.when is None:
            return
        if not isinstance(self.when, Mapping) or not all(isinstance(name, str) for name in self.when):
            raise InputError(f'when is {self.when!r:.80}. Give a dict, such as {{"optimizer": "sgd"}}.')
        when = {
            name.lstrip("-"): _plain(sorted(value, key=repr) if isinstance(value, Set | range) else value)
            for name, value in self.when.items()
        }
        object.__setattr__(self, "when", when or None)


class _Range(Domain):
    low: float
    high: float
    log: bool
    step: float | None
    normal: bool

    @property
    def distribution(self) -> str:
        """Katib's word for how values are drawn."""
        if self.normal:
            return "logNormal" if self.log else "normal"
        return "logUniform" if self.log else "uniform"

    def _settle(self, kind: type[int] | type[float]) -> None:
        for name in ("low", "high", "step"):
            value = getattr(self, name)
            if value is None and name == "step" and kind is float:
                continue
            if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
                raise InputError(f"{self}: {name} must be a finite number.")
            if kind is int and not isinstance(value, Integral) and not float(value).is_integer():
                raise InputError(f"{self}: {name} must be a whole number. Use Float for fractions.")
            object.__setattr__(self, name, kind(getattr(self, name)))
        if not isinstance(self.log, bool):
            raise InputError(f"{self}: log must be True or False. Give a step by name: step={self.log}.")
        if self.low > self.high:
            raise InputError(f"{self}: low is above high. Swap them.")
        if self.log and self.low <= 0:
            raise InputError(f"{self}: a log scale cannot reach zero. Raise low above 0.")
        if self.step is not None and self.step <= 0:
            raise InputError(f"{self}: step must be above 0.")
        self._settle_when()


@dataclass(frozen=True)
class Float(_Range):
    """A real number from `low` to `high`, both included; with `step`, one of `low + n * step`.

    `log` draws evenly among orders of magnitude. `normal` favours the middle of the range. With
    `when={"optimizer": "sgd"}`, or a list of values, the parameter exists only in such trials.
    """

    low: float
    high: float
    log: bool = False
    step: float | None = None
    normal: bool = field(default=False, kw_only=True, repr=False)
    when: When | None = field(default=None, kw_only=True, repr=False, hash=False)

    def __post_init__(self) -> None:
        self._settle(float)


@dataclass(frozen=True)
class Int(_Range):
    """A whole number from `low` to `high`, both included. The options are those of `Float`."""

    low: int
    high: int
    log: bool = False
    step: int = 1
    normal: bool = field(default=False, kw_only=True, repr=False)
    when: When | None = field(default=None, kw_only=True, repr=False, hash=False)

    def __post_init__(self) -> None:
        self._settle(int)


@dataclass(frozen=True, init=False)
class Choice(Domain):
    """One of a list of JSON values. A tuple among them becomes a list, and a repeated value counts once."""

    values: list[Any]
    when: When | None = field(default=None, repr=False)

    def __init__(self, values: Iterable[Any], *, when: When | None = None) -> None:
        if isinstance(values, str | bytes | Mapping | Set) or not isinstance(values, Iterable):
            raise InputError(f"Choice takes a list of values, not {values!r}. Write Choice([...]).")
        distinct = {_identity(value): value for value in map(_plain, values)}
        if not distinct:
            raise InputError("Choice needs at least one value.")
        object.__setattr__(self, "values", list(distinct.values()))
        object.__setattr__(self, "when", when)
        self._settle_when()

    def index(self, value: Any) -> int:
        """A value's position. Unlike `list.index`, this tells 1 from 1.0 and True where the list does."""
        value = _plain(value)
        identities = [_identity(entry) for entry in self.values]
        if _identity(value) in identities:
            return identities.index(_identity(value))
        if value in self.values:
            return self.values.index(value)
        raise InputError(f"{value!r} is not one of {self.values}.")


Dimension = Float | Int | Choice
_KINDS: dict[str, type[Dimension]] = {"Float": Float, "Int": Int, "Choice": Choice}


def to_json(dimension: Dimension) -> dict[str, Any]:
    fields = {name: value for name, value in asdict(dimension).items() if name != "when" or value}
    return {"type": type(dimension).__name__, **fields}


def from_json(fields: Mapping[str, Any]) -> Dimension:
    return _KINDS[fields["type"]](**{name: value for name, value in fields.items() if name != "type"})


def grid_size(dimension: Dimension) -> int | None:
    """How many values a dimension has; None if it is continuous."""
    if isinstance(dimension, Choice):
        return len(dimension.values)
    if dimension.step is None:
        return 1 if dimension.low == dimension.high else None
    return (_exact(dimension.high) - _exact(dimension.low)) // _exact(dimension.step) + 1


def grid_points(dimension: Dimension) -> list[Any]:
    """Every value of a dimension, in order. Steps are added as decimals: 0.1 to 0.3 ends in 0.3."""
    if isinstance(dimension, Choice):
        return list(dimension.values)
    size = grid_size(dimension)
    if size is None or size > MAX_GRID_POINTS:
        raise InputError(f"{dimension} needs a step that gives at most {MAX_GRID_POINTS:,} grid points.")
    return [grid_point(dimension, position) for position in range(size)]


def grid_point(dimension: Float | Int, position: int) -> float:
    """`low + position * step`, without the noise of binary fractions."""
    point = _exact(dimension.low) + position * _exact(dimension.step or 0)
    return int(point) if isinstance(dimension, Int) else float(point)


def _exact(number: float) -> Fraction:
    return Fraction(repr(number))


def _identity(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist") and not isinstance(value, type):  # NumPy's and JAX's numbers.
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(entry) for entry in value]
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {key: _plain(entry) for key, entry in value.items()}
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    raise InputError(
        f"A Choice holds JSON values, and {value!r} is not one. Choose among names, and look the object up "
        "in the trainer."
    )
