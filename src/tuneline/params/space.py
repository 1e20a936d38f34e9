"""Between Katib's parameters, where everything is text, and typed values."""

import json
import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tuneline.errors import InputError, SetupError
from tuneline.params.binding import whole_number
from tuneline.params.dimensions import Choice, Dimension, Float, Int, from_json, grid_point, to_json

ANNOTATION = "tuneline.dev/space"
_VERSION = 1

_INTEGER = re.compile(r"[+-]?[0-9]+")
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,300}")
_PLAIN_FLOAT = re.compile(r"-?(0|[1-9][0-9]*)(\.(0|[0-9]*[1-9]))?([eE][+-]?[0-9]+)?")
# No comma: it would shift the columns of the Katib UI.
_PLAIN_TEXT = re.compile(r"[\w.+:/@%=-]{1,100}", re.ASCII)
_UNSAFE = re.compile(r"[^\w.+:/@%=()\[\]{}'|;*!?~^-]+")  # To Katib's JSON, to the kubelet or to the UI.
_LONGEST_LABEL = 80


@dataclass(frozen=True)
class Parameter:
    """A dimension under its Katib name. For a Choice, `texts` stand for its values, in order."""

    name: str
    dimension: Dimension
    texts: tuple[str, ...] = ()
    labelled: bool = False  # They only resemble the values.

    @classmethod
    def declared(cls, spec: Mapping[str, Any]) -> "Parameter":
        """Infer the type from an entry of `spec.parameters`."""
        name, kind, space = spec["name"], spec["parameterType"], spec["feasibleSpace"]
        if kind in ("int", "double"):
            number: Any = whole_number if kind == "int" else float
            bounds = {"low": space["min"], "high": space["max"], "step": space.get("step")}
            given = {key: number(text) for key, text in bounds.items() if text}
            word = space.get("distribution", "").lower()
            shape = {"log": word.startswith("log"), "normal": word.endswith("normal")}
            return cls(name, (Int if kind == "int" else Float)(**given, **shape))
        texts = list(dict.fromkeys(space["list"]))
        values = _discrete(texts) if kind == "discrete" else _categorical(texts)
        first = dict(zip(reversed(values), reversed(texts), strict=True))
        choice = Choice(values)
        return cls(name, choice, tuple(first[value] for value in choice.values))

    @classmethod
    def exact(cls, name: str, dimension: Dimension) -> "Parameter":
        """Spell a Choice's values as themselves if Katib leaves them so, and else as nearly as it does."""
        if not isinstance(dimension, Choice):
            return cls(name, dimension)
        texts = [value if isinstance(value, str) else json.dumps(value) for value in dimension.values]
        if len(set(texts)) == len(texts) and all(map(_PLAIN_TEXT.fullmatch, texts)):
            return cls(name, dimension, tuple(texts))
        return cls(name, dimension, _labels(dimension.values), labelled=True)

    def value(self, text: str) -> Any:
        """The typed value of an assignment."""
        dimension = self.dimension
        try:
            if isinstance(dimension, Int):
                return whole_number(text)
            if isinstance(dimension, Float):
                return _without_noise(float(text), dimension)
            if text in self.texts:
                return dimension.values[self.texts.index(text)]
            if self.labelled and text.isdecimal() and int(text) < len(self.texts):
                return dimension.values[int(text)]  # As earlier releases sent it.
            if not self.labelled and all(type(value) is str for value in dimension.values):
                return text  # Someone has added it in the UI's form.
            # Hyperband reprints discrete entries, and sets its resource whatever the list holds.
            if all(type(value) is float for value in dimension.values):
                return float(text)
            if all(type(value) is int for value in dimension.values):
                return whole_number(text)
        except (ValueError, OverflowError):
            pass
        raise InputError(f"The parameter {self.name} is declared as {dimension}, but was given {text!r}.")

    def text(self, value: Any) -> str:
        """The assignment that stands for a typed value."""
        try:
            if isinstance(self.dimension, Choice):
                return self.texts[self.dimension.index(value)]
            return str(whole_number(value) if isinstance(self.dimension, Int) else float(value))
        except (ValueError, TypeError):
            raise InputError(f"The parameter {self.name} is {self.dimension}; {value!r} is not.") from None


def read_parameters(manifest: Mapping[str, Any]) -> dict[str, Parameter]:
    """An Experiment's parameters by name: those of its annotation if it has one, else the declared ones."""
    annotation = manifest["metadata"].get("annotations", {}).get(ANNOTATION)
    if annotation is not None:
        return {name: Parameter.exact(name, each) for name, each in _read_annotation(annotation).items()}
    return {spec["name"]: Parameter.declared(spec) for spec in manifest["spec"].get("parameters", [])}


def listed_value(text: str) -> Any:
    """The typed value of a categorical list's only entry."""
    return _categorical([text])[0]


def write_annotation(space: Mapping[str, Dimension]) -> str:
    described = {name: to_json(each) for name, each in space.items()}
    return json.dumps({"version": _VERSION, "space": described}, separators=(",", ":"))


def _read_annotation(text: str) -> dict[str, Dimension]:
    try:
        document = json.loads(text)
        if document["version"] <= _VERSION:
            return {name: from_json(each) for name, each in document["space"].items()}
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise InputError(f"The annotation {ANNOTATION} is damaged. Generate the Experiment again.") from None
    raise SetupError(
        f"The annotation {ANNOTATION} was written by a newer tuneline. Upgrade tuneline.",
        reason="NewerFormat",
    )


def _labels(values: list[Any]) -> tuple[str, ...]:
    """Such as `[64 32]`. One that could be taken for another, or for another's index, gets its own index."""
    texts = [each if isinstance(each, str) else json.dumps(each, ensure_ascii=False) for each in values]
    labels = [_UNSAFE.sub(" ", text.replace('"', "'"))[:_LONGEST_LABEL].strip() for text in texts]
    taken = Counter([*labels, *map(str, range(len(labels))), ""])
    return tuple(each if taken[each] == 1 else f"{each} #{n}".lstrip() for n, each in enumerate(labels))


def _discrete(texts: list[str]) -> list[Any]:
    return list(map(int if all(map(_INTEGER.fullmatch, texts)) else float, texts))


def _categorical(texts: list[str]) -> list[Any]:
    values: list[Any] = texts
    if all(map(_PLAIN_INTEGER.fullmatch, texts)):
        values = [int(text) for text in texts]
    elif all(_PLAIN_FLOAT.fullmatch(text) and math.isfinite(float(text)) for text in texts):
        values = [float(text) for text in texts]
    elif all(text.lower() in ("true", "false") for text in texts):
        values = [text.lower() == "true" for text in texts]
    return values if len(set(values)) == len(texts) else texts


def _without_noise(value: float, dimension: Float) -> float:
    """Katib adds steps in binary, and so assigns 0.30000000000000004 for the point 0.3."""
    if not math.isfinite(value):
        raise ValueError(value)
    if dimension.step is None:
        return value
    point = grid_point(dimension, round((value - dimension.low) / dimension.step))
    return point if abs(point - value) <= 1e-9 * dimension.step else value
