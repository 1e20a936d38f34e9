"""The conditions of `dsl.If`, `dsl.Elif` and `dsl.Else`: the part of CEL that KFP's compiler writes."""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from tuneline.errors import InputError, TunelineError

_OPERATORS: dict[type, Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.LtE: operator.le,
    ast.GtE: operator.ge,
    ast.Lt: operator.lt,
    ast.Gt: operator.gt,
}
# But for these words, such a condition is Python. Quoted text is matched so that it is passed over.
_IN_PYTHON = {"&&": "and", "!(": "not (", "true": "True", "false": "False"}
_WORD = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|&&|!\(|true|false""")


@dataclass(frozen=True)
class _Input:
    name: str
    whole: bool = False


@dataclass(frozen=True)
class Comparison:
    operands: tuple[Any, Any]  # Each is an `_Input` or a constant.
    compare: Callable[[Any, Any], bool]
    negated: bool

    @property
    def number_as_text(self) -> str | None:
        """The number, if it is ordered as text. KFP takes the items of an untyped list for text."""
        texts = [each for each in self.operands if isinstance(each, str) and re.fullmatch(r"-?[\d.]+", each)]
        return texts[0] if texts and self.compare not in (operator.eq, operator.ne) else None

    def holds(self, inputs: Mapping[str, Any]) -> bool:
        left, right = (_value(operand, inputs) for operand in self.operands)
        try:
            return self.compare(left, right) != self.negated
        except TypeError:
            raise TunelineError(f"Its condition cannot compare {left!r} with {right!r}.") from None


def comparisons(condition: str) -> list[Comparison]:
    """The parts of a condition, all of which must hold."""
    if not condition:
        return []
    try:
        tree = ast.parse(_WORD.sub(lambda word: _IN_PYTHON.get(word[0], word[0]), condition), mode="eval")
        match tree.body:
            case ast.BoolOp(ast.And(), parts):
                return [_comparison(part) for part in parts]
        return [_comparison(tree.body)]
    except (SyntaxError, ValueError):
        raise InputError(
            f"The condition {condition} cannot be read. Compare values of one type, and make text that "
            "holds a quote or a backslash a parameter of the pipeline."
        ) from None


def _comparison(node: ast.expr, negated: bool = False) -> Comparison:
    match node:
        case ast.UnaryOp(ast.Not(), inner):
            return _comparison(inner, not negated)
        case ast.Compare(left, [sign], [right]) if type(sign) in _OPERATORS:
            return Comparison((_operand(left), _operand(right)), _OPERATORS[type(sign)], negated)
    raise ValueError(node)


def _operand(node: ast.expr, whole: bool = False) -> Any:
    match node:
        case ast.Call(ast.Name("int" | "double" as cast), [inner]):
            return _operand(inner, cast == "int")
        case ast.Subscript(ast.Attribute(ast.Name("inputs"), "parameter_values"), ast.Constant(str(name))):
            return _Input(name, whole)
    return ast.literal_eval(node)


def _value(operand: Any, inputs: Mapping[str, Any]) -> Any:
    if not isinstance(operand, _Input):
        return operand
    if (value := inputs.get(operand.name)) is None:
        name = operand.name.removeprefix("pipelinechannel--")
        raise TunelineError(f"Its condition reads {name}, which is None. Give it a value.")
    return int(value) if operand.whole else value
