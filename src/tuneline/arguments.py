"""Refusing an argument of the wrong type, by the annotations of a public function."""

import functools
import inspect
from collections.abc import Callable
from numbers import Integral
from typing import Any, ParamSpec, TypeVar, get_type_hints

from pydantic import ConfigDict, InstanceOf, TypeAdapter, ValidationError

from tuneline.errors import InputError

P = ParamSpec("P")
R = TypeVar("R")

_STRICT = ConfigDict(strict=True, arbitrary_types_allowed=True)
_WANTED = {
    "bool_type": "True or False",
    "callable_type": "a function",
    "float_type": "a number",
    "int_type": "a whole number",
    "string_type": "text",
    "time_delta_type": "a timedelta",
    "Mapping": "a dict",
    "PathLike": "a path",
    "SupportsFloat": "a number",
}


def type_checked(function: Callable[P, R]) -> Callable[P, R]:
    """Raise one `InputError` for all arguments that do not fit. What `**` collects is not looked at."""
    signature = inspect.signature(function)

    @functools.cache
    def hints() -> dict[str, Any]:
        kinds = {name: each.kind for name, each in signature.parameters.items()}
        named = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
        return {name: hint for name, hint in get_type_hints(function).items() if kinds.get(name) in named}

    @functools.wraps(function)
    def checking(*args: P.args, **kwargs: P.kwargs) -> R:
        given = signature.bind(*args, **kwargs).arguments
        faults = [type_fault(name, given[name], hint) for name, hint in hints().items() if name in given]
        if any(faults):
            raise InputError("\n".join(filter(None, faults)))
        return function(*args, **kwargs)

    return checking


def type_fault(name: str, value: object, hint: Any) -> str | None:
    """What is wrong with a value's type, if anything. It does not show the value, which may be a secret."""
    if isinstance(value, Integral) and not isinstance(value, bool):
        value = int(value)  # NumPy's count too.
    try:
        _adapter(hint).validate_python(value)
    except ValidationError as error:
        faults = error.errors()
    else:
        return None
    culprit, place = faults[0]["input"], faults[0]["loc"]
    if culprit is not value:
        name = f"A key of {name}" if place[-1] == "[key]" else f"{name}[{place[-1]!r}]"
    wanted = (
        _WANTED.get(fault.get("ctx", {}).get("class", fault["type"]), fault["msg"].partition(" be ")[2])
        for fault in faults
        if fault["input"] is culprit
    )
    return f"{name} is of type {type(culprit).__name__}. Give {' or '.join(dict.fromkeys(wanted))}."


@functools.cache
def _adapter(hint: Any) -> TypeAdapter[Any]:
    if inspect.isclass(hint) and hasattr(hint, "model_config"):  # A model brings its own configuration.
        return TypeAdapter(InstanceOf[hint])
    return TypeAdapter(hint, config=_STRICT)
