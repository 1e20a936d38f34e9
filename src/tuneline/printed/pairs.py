"""Finds the names and numbers in a line, with the words around them that say what they are."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tuneline.printed.numerals import Numeral, numeral_at
from tuneline.printed.screen import Line

_SPLIT = r"(?:train(?:ing)?|val(?:id|idation|idating)?|dev|eval(?:uation|uating)?|test(?:ing)?)(?:_\d+)?"
_SETTINGS = r"namespace|\w*(?:config(?:uration)?|args|arguments|params|parameters|options|settings)|cfg|flags"
_IS_SPLIT = re.compile(_SPLIT, re.IGNORECASE).fullmatch
_IS_SETTINGS = re.compile(_SETTINGS, re.IGNORECASE).fullmatch
_NAMED_SPLIT = re.compile(rf"""\b(?:split|phase|mode|stage|subset)["']? ?[=:] ?["']?({_SPLIT})\b""", re.I)
_LOG_LEVEL = re.compile(r"\b(?:DEBUG|INFO|WARN(?:ING)?|ERROR|CRITICAL)\b(?!=|: [\d.]+$)(?::[\w.]++:(?! ))?")
_HOLDS_PAIR = re.compile(r"=|[A-Za-z]: ?-?\d*\.\d")
_ENDED = re.compile(r" (?:is |has )?(?:done|finished|completed?|ended|took)\b", re.IGNORECASE)
_SIGN = re.compile(r"=|:(?<!\b\d\d:)")  # Not the colon of a time.
_QUOTES_SOURCE = re.compile(r'\S+:\d+: \w*Warning: | +File ".*", line \d')
_EPOCH = re.compile(r"Epoch \d+/\d+\s*$")
_FLAG = re.compile(r"""(?<=--)(?<![^\s"']--)""")
_OPENS = re.compile(r"[\w.]*[({]")
_NUMERIC = re.compile(r"(?:[\w.]++\()?[\[( ]*+[-+.]?[0-9](?![0-9.]*\.[a-z])")  # But no file's name.
# Every word is a token, so that a name is never entered half-way and a long one takes linear time.
_TOKEN = re.compile(
    r"""
    (?<!\w)(?P<name>[^\W\d]\w*+(?:[./@^-]\w++)*+)(?:'s\b)?
    (?:(?:\ ?[(\[](?P<note>[\w%]{1,20})[)\]])?[\\"'`*]{0,2}[ \t]*+(?P<sign>=(?!=)|:++)[ \t]*+)?
    | (?P<open>[({]) | [)}]
    """,
    re.VERBOSE,
)
_FILLERS = frozenset({"a", "and", "done", "final", "finished", "got", "is", "of", "the", "with"})
_MAX_DEPTH = 20


class Scope(NamedTuple):
    """What the text so far says of the numbers that follow."""

    split: str = ""  # train, val, test and the like, in lower case.
    settings: bool = False  # They are the program's own settings, echoed.
    key: str = ""  # They are nested under this key.


class Pair(NamedTuple):
    name: str
    numeral: Numeral | None  # None: it looks like a number, but cannot be read as one.
    loose: bool
    words: tuple[str, ...]  # Those straight before the name, as in `Mean squared error: 3`.
    scope: Scope
    start: int
    tight: bool = False  # A colon with no space after it, as in `cuda:0`.

    @property
    def qualifier(self) -> str:
        """The words that set it apart from others of its name."""
        words = (word.lower() for word in reversed(self.words) if not _IS_SPLIT(word))
        word = next(words, self.scope.key)
        return (
            self.scope.split if word in _FILLERS or _IS_SPLIT(word) else f"{self.scope.split} {word}".strip()
        )

    @property
    def names_its_split(self) -> bool:
        return bool(self.scope.split) and self.scope.split in [*map(str.lower, self.words), self.scope.key]


class PairReader:
    """Reads lines in order, since an indented line belongs to the heading above it."""

    def __init__(self) -> None:
        self._headings: list[tuple[int, Scope]] = []
        self._in_epoch: bool | None = None  # None until Keras starts to fit.
        self._source_follows = False

    def read(self, line: Line) -> list[Pair]:
        text = line.text
        indent = len(text) - len(text.lstrip())
        is_source, self._source_follows = self._source_follows, bool(_QUOTES_SOURCE.match(text))
        if is_source and indent:
            return []  # Python shows the code that warned or failed, such as `loss = 0.5 * error`.
        while self._headings and self._headings[-1][0] >= indent:
            self._headings.pop()
        scope = self._headings[-1][1] if self._headings else Scope()
        if line.keras:
            scope = Scope(split="evaluate" if self._in_epoch is False else "")
            self._in_epoch = self._in_epoch and line.redrawn
        elif _EPOCH.match(text):
            self._in_epoch = True
        is_heading = text.rstrip().endswith((":", "{", "("))
        if not (is_heading or _SIGN.search(text)):
            return []
        if named := _NAMED_SPLIT.search(text):
            scope = scope._replace(split=named[1].lower())
        scopes = [scope]
        pairs = list(_walk(text, scopes))
        if is_heading and len(self._headings) < _MAX_DEPTH:
            self._headings.append((indent, scopes[-1]))
        return pairs


def _walk(text: str, scopes: list[Scope]) -> Iterator[Pair]:
    """The pairs of one line. `scopes` gains an entry for each bracket that is open."""
    # What a logger puts before the level, such as its own name `train`, says nothing of the numbers.
    level = _LOG_LEVEL.search(text, 0, 200)
    position = level.end() if level and not _HOLDS_PAIR.search(text, 0, level.start()) else 0
    words: tuple[str, ...] = ()
    inner: Scope | None = None  # The scope of a bracket that is about to open.
    while token := _TOKEN.search(text, position):
        name, sign, scope = token["name"], token["sign"], scopes[-1]
        if text[position : token.start()] not in ("", " "):
            words = ()
        position = token.end()
        if not name:
            if token["open"]:
                scopes.append(inner or scope)
            elif len(scopes) > 1 and (closed := scopes.pop()).split and text[position - 2].isalpha():
                scopes[-1] = scopes[-1]._replace(split=closed.split)  # A heading such as `(val)`.
            words, inner = (), None
            continue
        if sign and ((numeral := numeral_at(text, position)) or _NUMERIC.match(text, position)):
            if _IS_SPLIT(note := token["note"] or ""):
                scope, words = scope._replace(split=note.lower()), (*words, note)
            elif note not in ("", "%"):
                words = (*words, note)
            if len(name) <= 128 and not _FLAG.match(text, token.start()):
                tight = text[position - 1] == ":" and text[position - 2] not in "\"'"
                yield Pair(name, numeral, sign != "=", words, scope, token.start(), tight)
            position, words = numeral.end if numeral else position, ()
            continue
        opens = text.startswith("(", position) or bool(sign and _OPENS.match(text, position))
        if _IS_SPLIT(name) and not _ENDED.match(text, position) and sign != "=":
            scope = scope._replace(split=name.lower())
        elif (opens or sign == ":") and _IS_SETTINGS(name):
            scope = scope._replace(settings=True)
        if opens:
            inner = scope._replace(key=name.lower()) if sign else scope._replace(key=(inner or scope).key)
        else:
            scopes[-1] = scope
        # A colon binds a split to its metric, as in `train: loss=1`. After other words it ends a heading.
        words = (*words[-3:], name) if not sign or _IS_SPLIT(name) else ()
