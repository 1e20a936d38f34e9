"""Values as a KFP server hands them on. It holds every number as a double, and no order of keys."""

import json
import math
from decimal import Decimal
from typing import Any

from tuneline.errors import TunelineError
from tuneline.kubeflow.compile.pipeline_spec import Node

_TYPES: dict[str, tuple[type, ...]] = {  # The first is the type that was declared.
    "NUMBER_INTEGER": (int, float),
    "NUMBER_DOUBLE": (float, int),
    "BOOLEAN": (bool,),
    "LIST": (list,),
    "STRUCT": (dict,),
}


def carried(value: Any, what: str) -> Any:
    """A JSON value after its way through the server: `2.0` is `2`, and a very long integer is rounded."""
    match value:
        case dict():
            return {key: carried(value[key], f"{what}[{key!r}]") for key in sorted(value)}
        case list():
            return [carried(item, f"{what}[{index}]") for index, item in enumerate(value)]
        case int() | float() if not isinstance(value, bool):
            if not math.isfinite(number := float(Decimal(value))):
                raise TunelineError(f"{what} is {number}, which KFP cannot hold. Leave it out, or send text.")
            return int(Decimal(repr(number))) if number.is_integer() and abs(number) < 1e21 else number
    return value


def as_text(value: Any) -> str:
    """What stands for a value in an f-string, or in a parameter that is declared as `str`."""
    if isinstance(value, str):
        return value
    if isinstance(value := carried(value, "A value"), float):
        return format(Decimal(repr(value)), "f")
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def as_declared(value: Any, declared: Node, what: str) -> Any:
    """The value for a parameter of this declaration. Only text is converted to, as on a server."""
    kind = declared.get("parameterType", "STRING")
    value = as_text(value) if kind == "STRING" else carried(value, what)
    if kind in _TYPES and type(value) not in _TYPES[kind]:
        raise TunelineError(f"{what} is {value!r:.200}, but is declared as {_TYPES[kind][0].__name__}.")
    if value not in declared.get("literals", [value]):
        raise TunelineError(f"{what} is {value!r:.200}, which is none of {declared['literals']}.")
    # A server would give 2 for 2.0 here too, but a `float` that is an int is no behaviour to rely on.
    return float(value) if kind == "NUMBER_DOUBLE" else value
