"""Running the part of Go's text/template that trial templates use, and knowing where each line came from."""

import json
import operator
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from tuneline.tuning.experiment.lint.findings import shown
from tuneline.tuning.experiment.yaml_reader import MAX_CHARACTERS, MAX_DEPTH, MAX_VALUES

# Stands for a value that only a trial will know. YAML takes it for a word, wherever it is put.
LATER = re.compile(r"_trial_value_(\d+)_")

_STRING = r'"(?:[^"\\\n]|\\.)*+"|`[^`]*`'
_ACTION = re.compile(rf"\{{\{{(-\s)?(/\*.*?\*/|(?:{_STRING}|[^{{\"`])*?)(\s-)?\}}\}}|\{{\{{", re.DOTALL)
_TOKEN = re.compile(rf"{_STRING}|:=|\)[.\w]*|[-$.\w]+|\S")
_BLOCKS = ("if", "with", "range")
_SPACE = " \t\r\n"


class TemplateFault(Exception):
    """What is wrong, and in which line of the template, counting from 0."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


class Pairs(list[dict[str, str]]):
    """The hyperparameters, each with a Name and a Value."""


@dataclass
class _Node:
    """An action, or plain text if it has no `words`."""

    line: int
    text: str
    words: list[str] = field(default_factory=list)
    body: list["_Node"] = field(default_factory=list)
    otherwise: list["_Node"] = field(default_factory=list)

    def fault(self, message: str) -> TemplateFault:
        return TemplateFault(self.line, f"{shown(self.text)} {message}")


class Expansion:
    """A template's output. `lines` has the template's line for each of its own, as do the `guesses`."""

    def __init__(self, template: str, data: dict[str, Any]) -> None:
        self.text, self.lines = "", [0]
        self.guesses: dict[int, str] = {}
        self._steps = 0
        nodes: list[_Node] = []
        if stray := _parse(_scan(template), nodes):
            raise stray.fault("has no if, with or range to belong to. Remove it.")
        self._run(nodes, {"$": data, ".": data})

    def _run(self, nodes: list[_Node], scope: dict[str, Any]) -> None:
        self._steps += 1 + len(nodes)
        for node in nodes:
            if not node.words:
                self._write(node.line, node.text)
                continue
            try:
                self._act(node, scope)
            except ValueError as error:
                raise node.fault(str(error)) from None

    def _act(self, node: _Node, scope: dict[str, Any]) -> None:
        if self._steps > MAX_VALUES or len(self.text) > MAX_CHARACTERS:
            raise ValueError("is repeated too often. Nest fewer ranges.")
        keyword = node.words[0] if node.words[0] in _BLOCKS else None
        words, names = node.words[bool(keyword) :], []
        if ":=" in words:
            names, words = words[: words.index(":=") : 2], words[words.index(":=") + 1 :]
        value = self._pipeline(node, iter([*words, ""]), scope)
        declared = dict.fromkeys(names, value)
        if keyword is None:
            scope |= declared
            self._write(node.line, "" if names else _printed(value))
        elif not _known(value):
            self._run(node.otherwise, scope | declared)
        elif keyword != "range":
            self._run(node.body, scope | declared | ({".": value} if keyword == "with" else {}))
        elif isinstance(value, Pairs):
            for index, pair in enumerate(value):
                declared = dict(zip(reversed(names), (pair, index), strict=False))
                self._run(node.body, scope | declared | {".": pair})
        else:
            raise ValueError("does not range over the hyperparameters. Write range .HyperParameters.")

    def _pipeline(self, node: _Node, words: Iterator[str], scope: dict[str, Any]) -> Any:
        """The value of the words up to the action's end, which is '', or to the bracket that closes them."""
        command: list[Any] = []
        piped: list[Any] = []
        for word in words:
            if word in _FUNCTIONS:
                command.append(_FUNCTIONS[word])
            elif word == "(":
                command.append(self._pipeline(node, words, scope))
            elif word == "|":
                command, piped = [], [self._call(node, [*command, *piped])]
            elif word[:1] in ("", ")"):
                return self._fields(node, self._call(node, [*command, *piped]), word[1:])
            elif word[0] in "$.":
                name = word.partition(".")[0] or "."
                if name not in scope:
                    raise ValueError(f"uses {name}, which is not set. Check its spelling.")
                command.append(self._fields(node, scope[name], word.removeprefix(name)))
            else:
                command.append(_literal(word))
        raise ValueError("has a bracket that is never closed. Close it.")

    def _call(self, node: _Node, command: list[Any]) -> Any:
        match command:
            case [function, Pairs() as pairs, str(name)] if function is _index:
                return self._field(node, pairs, name)
            case [function, *arguments] if callable(function):
                try:
                    return function(*arguments)
                except (TypeError, LookupError):
                    raise ValueError("gives a function the wrong arguments. Check them.") from None
            case [value]:
                return value
        raise ValueError("is neither one value nor a call. Write one, such as {{.Value}}.")

    def _fields(self, node: _Node, value: Any, chain: str) -> Any:
        for name in filter(None, chain.split(".")):
            value = self._field(node, value, name)
        return value

    def _field(self, node: _Node, value: Any, name: str) -> Any:
        if isinstance(value, Pairs):
            self.guesses[node.line] = (
                f"{shown(node.text)} never worked, since .HyperParameters was a list. "
                "It is taken for the value of that parameter."
            )
            value = {key: each["Value"] for each in value for key in (each["Name"].lstrip("-"), each["Name"])}
        if not isinstance(value, dict) or name not in value:
            fix = f"Use one of: {', '.join(value)}." if isinstance(value, dict) else "Remove it."
            raise ValueError(f"asks for {name}, which is unknown here. {fix}")
        return value[name]

    def _write(self, line: int, text: str) -> None:
        self.text += text
        self.lines += range(line + 1, line + 1 + text.count("\n"))


def _scan(template: str) -> Iterator[_Node]:
    position, line, trim = 0, 0, False
    for action in [*_ACTION.finditer(template), None]:
        before = template[position : action.start() if action else None]
        text = before.lstrip(_SPACE) if trim else before
        line += before.count("\n")
        yield _Node(line - text.count("\n"), text.rstrip(_SPACE) if action and action[1] else text)
        if action is None:
            return
        if not (action[2] or "").strip():
            raise TemplateFault(line, "this {{ is empty, or is never closed. Complete it.")
        if not action[2].startswith("/*"):
            node = _Node(line, action[0], _TOKEN.findall(action[2]))
            if node.words.count("(") > MAX_DEPTH:
                raise node.fault("has too many brackets. Simplify it.")
            yield node
        position, line, trim = action.end(), line + action[0].count("\n"), bool(action[3])


def _parse(nodes: Iterator[_Node], into: list[_Node], depth: int = 0) -> _Node | None:
    """Gather nodes up to an `else` or an `end`, and give that."""
    for node in nodes:
        if node.words[:1] in (["else"], ["end"]):
            return node
        into.append(node)
        if node.words and node.words[0] in _BLOCKS:
            _parse_block(nodes, node, depth + 1)
    return None


def _parse_block(nodes: Iterator[_Node], block: _Node, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise block.fault("is nested too deep. Flatten it.")
    last = _parse(nodes, block.body, depth)
    if last and last.words[:2] == ["else", "if"]:
        block.otherwise = [_Node(last.line, last.text, last.words[1:])]
        return _parse_block(nodes, block.otherwise[0], depth + 1)
    if last and last.words == ["else"]:
        last = _parse(nodes, block.otherwise, depth)
    if not last or last.words != ["end"]:
        raise block.fault("has no {{end}}. Add it.")


def _literal(word: str) -> Any:
    if len(word) > 1 and word[0] == "`":
        return word[1:-1]
    try:
        return json.loads(word)
    except ValueError:
        raise ValueError(f"uses {word}, which cannot be converted. Write out what it gives.") from None


def _known(value: Any) -> Any:
    if isinstance(value, str) and LATER.search(value):
        raise ValueError(
            "depends on a trial's value, and v1beta1 can only paste values in. "
            "Pass the value to the trial, and decide there."
        )
    return value


def _printed(value: Any) -> str:
    if not isinstance(value, str | int):
        raise ValueError("prints more than one value. Range over .HyperParameters for each .Name and .Value.")
    return value if isinstance(value, str) else json.dumps(value)


def _printf(pattern: str, *values: Any) -> str:
    verbs = re.findall("%.?", pattern)
    if len(verbs) != len(values) or not {"%s", "%v", "%d", "%q"}.issuperset(verbs):
        raise ValueError("formats a value, and v1beta1 can only paste values in. Use one %s for each.")
    texts = map(_printed, values)
    return re.sub("%.", lambda verb: json.dumps(next(texts)) if verb[0] == "%q" else next(texts), pattern)


def _index(pairs: Any, position: int) -> Any:
    return _known(pairs)[position]


def _of_known(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values: function(*map(_known, values))


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "and": lambda *values: next((each for each in values if not _known(each)), values[-1]),
    "or": lambda *values: next((each for each in values if _known(each)), values[-1]),
    "not": _of_known(operator.not_),
    "eq": lambda value, *others: _known(value) in map(_known, others),
    "ne": _of_known(operator.ne),
    "lt": _of_known(operator.lt),
    "gt": _of_known(operator.gt),
    "len": _of_known(len),
    "index": _index,
    "printf": _printf,
}
