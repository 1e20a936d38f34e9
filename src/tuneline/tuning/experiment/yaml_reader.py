"""Reading YAML into plain values that remember their line and, if unquoted, their spelling."""

import contextlib
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import yaml

from tuneline.errors import InputError
from tuneline.text import NUMBER
from tuneline.tuning.experiment.json_text import json_as_yaml

MAX_DEPTH = 60
MAX_VALUES = 100_000
MAX_CHARACTERS = 2 << 20
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)

NULLS = ("", "~", "null", "Null", "NULL")
BOOLEANS = {
    spelling: meaning
    for meaning, words in ((True, "y yes on true"), (False, "n no off false"))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
}
# In the indentation, or after a key: YAML would take it for part of a word.
_FALSE_SPACE = re.compile(r"^ *(- +)?([\w./-]+:|-)?[\xa0\u2007\u202f\u3000]", re.MULTILINE)

Path = tuple[str | int, ...]


class Bare(str):
    """An unquoted scalar, as typed. The field that it is in decides whether it is text."""

    def resolve(self) -> Any:
        """What kubectl makes of it: `no` is false, `010` is 8, `1e-5` is a number and a date is text."""
        if self in NULLS or self in BOOLEANS:
            return BOOLEANS.get(self)
        digits = self.replace("_", "")
        if self.isascii() and self[0] in "+-.0123456789":
            with contextlib.suppress(ValueError):
                return int(digits, 8 if re.fullmatch(r"[-+]?0[0-7]+", digits) else 0)
            if NUMBER.fullmatch(digits) and math.isfinite(float(digits)):
                return float(digits)
        return str(self)


@dataclass(frozen=True)
class Origin:
    """Where a document came from. `warnings` are those of the template that made it."""

    file: str | None = None
    lines: dict[Path, int] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()

    def line(self, path: Path) -> int | None:
        """The line of a value or, if it is absent, of the nearest one around it."""
        around = (path[:length] for length in range(len(path), -1, -1))
        return next((self.lines[each] for each in around if each in self.lines), None)

    def below(self, *prefix: str | int) -> "Origin":
        size = len(prefix)
        return replace(
            self, lines={path[size:]: n for path, n in self.lines.items() if path[:size] == prefix}
        )


@dataclass(frozen=True)
class Document:
    value: Any
    origin: Origin = field(default_factory=Origin)


def walk(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """A value and all those within it, each with its path, in the order in which they were written."""
    yield path, value
    if isinstance(value, dict | list):
        for key, entry in value.items() if isinstance(value, dict) else enumerate(value):
            yield from walk(entry, (*path, key))


def read_documents(
    text: str,
    file: str,
    fill: Callable[[str], Any] = lambda scalar: scalar,
    source_line: Callable[[int], int] = lambda line: line,
) -> list[Document]:
    """The documents that are not empty. A template passes `fill` and `source_line` to undo its own work."""
    text = json_as_yaml(text)
    if found := _FALSE_SPACE.search(text):
        line = source_line(text.count("\n", 0, found.end()) + 1)
        raise InputError(
            f"{file}:{line}: this line has a no-break space, as pasted text may. Type a plain one."
        )
    try:
        return _Reader(yaml.parse(text, _Loader), file, fill, source_line).documents()
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        line = mark.line + 1 if mark else 1
        shown = "".join(text.split("\n")[line - 1 : line])
        hint = "Check the indentation, and quote text that holds ': ' or starts with a symbol."
        if re.match(r" *\t", shown):
            hint = "Indent with spaces, not tabs."
        elif shown.startswith("```"):
            hint = "Remove Markdown's ``` lines."
        elif "Unicode character escape" in str(error.problem):
            hint = r"Type the character itself, or one escape for all of it, such as \U0001F680."
        elif "{{" in shown:
            hint = "To have {{ }} filled in, end the file's name in .j2; to keep it, quote the value."
        elif error.context_mark and error.context_mark.line + 1 < line:
            hint += f" The fault may be in what starts on line {source_line(error.context_mark.line + 1)}."
        problem = f"{file}:{source_line(line)}: this is not valid YAML: {error.problem}. {hint}"
    except (yaml.YAMLError, UnicodeError):
        found = yaml.reader.Reader.NON_PRINTABLE.search(text)
        line = source_line(text.count("\n", 0, found.start() if found else 0) + 1)
        problem = f"{file}:{line}: YAML cannot hold the control character in this line. Remove it."
    raise InputError(problem)


class _Reader:
    """Builds values from events, where PyYAML's own loader would drop spellings and expand without end."""

    def __init__(
        self,
        events: Iterator[yaml.Event],
        file: str,
        fill: Callable[[str], Any],
        source_line: Callable[[int], int],
    ) -> None:
        self.events, self.file, self.fill, self.source_line = events, file, fill, source_line
        self.anchors: dict[str, tuple[Any, int, int, int]] = {}
        self.lines: dict[Path, int] = {}
        self.line = self.values = self.characters = self.deepest = 0

    def documents(self) -> list[Document]:
        found = []
        for event in self.events:
            if isinstance(event, yaml.NodeEvent):
                self.lines = {}
                value = self.node(event, ())
                if not (isinstance(value, Bare) and value in NULLS):
                    found.append(Document(value, Origin(self.file, self.lines)))
        return found

    def fault(self, message: str, reason: str | None = None) -> InputError:
        return InputError(f"{self.file}:{self.line}: {message}", reason=reason)

    def grow(self, values: int, characters: int, depth: int) -> None:
        self.values += values
        self.characters += characters
        self.deepest = max(self.deepest, depth)
        if depth > MAX_DEPTH:
            raise self.fault(f"values are nested more than {MAX_DEPTH} deep. Flatten them.", "TooLarge")
        if self.values > MAX_VALUES or self.characters > MAX_CHARACTERS:
            raise self.fault(
                f"this is too large: with its aliases expanded it has over {MAX_VALUES:,} values or 2 MiB. "
                "Repeat less.",
                "TooLarge",
            )

    def node(self, event: Any, path: Path) -> Any:
        self.line = self.source_line(event.start_mark.line + 1)
        self.lines.setdefault(path, self.line)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise self.fault(
                    f"no finished anchor &{event.anchor} comes before this alias. Define it first."
                )
            value, values, characters, height = self.anchors[event.anchor]
            self.grow(values, characters, len(path) + height)
            return value
        tag = (event.tag or "").removeprefix("tag:yaml.org,2002:")
        if tag not in ("", "!", "str", "int", "float", "bool", "null", "map", "seq"):
            raise self.fault(f"the tag {event.tag} is not supported. Write a plain value.")

        values, characters, deepest, self.deepest = self.values, self.characters, self.deepest, 0
        self.grow(1, len(getattr(event, "value", "")), len(path))
        if isinstance(event, yaml.ScalarEvent):
            if event.style == "|":  # Its lines are the file's, starting with the next.
                self.lines[(*path, 0)] = self.line + 1
            bare = tag not in ("!", "str") and (tag or not event.style)
            try:
                value = self.fill(Bare(event.value) if bare else event.value)
            except InputError as error:
                raise self.fault(str(error)) from None
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self.node(child, (*path, index)) for index, child in enumerate(self.children())]
        else:
            value = self.mapping(path)
        if event.anchor:
            size = (self.values - values, self.characters - characters, self.deepest - len(path))
            self.anchors[event.anchor] = (value, *size)
        self.deepest = max(self.deepest, deepest)
        return value

    def children(self) -> Iterator[yaml.Event]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def mapping(self, path: Path) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for event in self.children():
            key = self.node(event, (*path, "?"))
            if isinstance(key, dict | list):
                raise self.fault(
                    "this is an unfilled {{ placeholder }}, or a key that is not text. To have it filled in, "
                    "end the file's name in .j2; to keep it, quote the value."
                )
            merges, key = isinstance(key, Bare) and key == "<<", str(key)
            if key in own:
                raise self.fault(
                    f"{key} is already set on line {self.lines[(*path, key)]}. Keep one of them."
                )
            self.lines[(*path, key)] = self.line
            value = self.node(next(self.events), (*path, key))
            if not merges:
                own[key] = value
                continue
            for source in value if isinstance(value, list) else [value]:
                if not isinstance(source, dict):
                    raise self.fault("<< merges mappings only. Point it at an anchor of one.")
                merged = source | merged
        return merged | own
