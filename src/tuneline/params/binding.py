"""Fitting hyperparameters to a dataclass or a function, whose annotations win."""

import contextlib
import dataclasses
import inspect
import json
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal, InvalidOperation
from enum import Enum
from pathlib import PurePath
from types import NoneType, SimpleNamespace, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from tuneline.errors import InputError, did_you_mean

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def bind(params: Mapping[str, Any], target: Callable[..., Any]) -> Any:
    """Give a dataclass's instance, or a function's keyword arguments, converted to their annotations.

    `--learning-rate` matches `learning_rate`. A value that does not fit, a name that the target does not
    take and a dataclass field left without a value raise one `InputError` that lists them all.
    """
    title = getattr(target, "__name__", repr(target))
    declared = inspect.signature(target).parameters.values()
    named = {p.name: p for p in declared if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    takes_any = any(p.kind is p.VAR_KEYWORD for p in declared)
    bound: dict[str, Any] = {}
    faults = []
    for given, value in params.items():
        name = _identifier(given)
        if name not in named:
            bound[given.lstrip("-")] = value
            if not takes_any:
                known = did_you_mean(name, named) or f" It takes: {', '.join(named) or 'nothing'}."
                faults.append(f"{title} takes no {given!r}.{known}")
            continue
        if name in bound:
            faults.append(f"Two parameters match {name} of {title}. Rename {given!r}.")
        bound[name] = value
        if value is None and named[name].default is None:
            continue
        hint = _hint(named[name], target)
        try:
            bound[name] = _convert(value, hint)
        except (ValueError, TypeError, OverflowError):
            wanted = inspect.formatannotation(hint)
            faults.append(f"{given} is {value!r}, but {title} takes {wanted}. Change one to fit the other.")

    builds = isinstance(target, type) and dataclasses.is_dataclass(target)
    if builds:
        missing = [name for name, p in named.items() if p.default is p.empty and name not in bound]
        faults += [f"{title} needs {name!r}. Pass a value, or give it a default." for name in missing]
    if faults:
        raise InputError("\n".join(faults))
    return target(**bound) if builds else bound


def takes(target: Callable[..., Any], name: str) -> bool:
    """Whether a function declares a parameter that `bind` would match to this name."""
    return _identifier(name) in inspect.signature(target).parameters


def _identifier(name: str) -> str:
    return name.lstrip("-").replace("-", "_").replace(".", "_")


def whole_number(value: Any) -> int:
    """Read `3`, `3.0` or `"3e2"` exactly. Anything else, `3.5` too, is a ValueError."""
    with contextlib.suppress(InvalidOperation):
        number = Decimal(str(value))
        if number.is_finite() and number.adjusted() < 400 and number == number.to_integral_value():
            return int(number)
    raise ValueError(value)


def _hint(parameter: inspect.Parameter, target: Callable[..., Any]) -> Any:
    # One at a time, so that a name imported only for type checkers spoils no other annotation.
    module = getattr(sys.modules.get(getattr(target, "__module__", "")), "__dict__", {})
    scope = getattr(inspect.unwrap(target), "__globals__", module)
    try:
        return get_type_hints(SimpleNamespace(__annotations__={"it": parameter.annotation}), scope)["it"]
    except (NameError, AttributeError, SyntaxError, TypeError):
        return Any


def _convert(value: Any, hint: Any) -> Any:
    kind, arguments = get_origin(hint) or hint, get_args(hint)
    if kind in (Union, UnionType):
        return _first_fit(value, sorted(arguments, key=lambda member: member is not type(value)))
    if kind is Literal:
        return _pick(value, [(option, option) for option in arguments])
    if kind in (list, tuple, Sequence):
        return _sequence(value, kind, arguments)
    if not isinstance(kind, type):
        return value
    if issubclass(kind, Enum) and not isinstance(value, kind):
        return _pick(value, [(key, member) for member in kind for key in (member.value, member.name)])
    if issubclass(kind, PurePath):
        return kind(value)
    if dataclasses.is_dataclass(kind) and isinstance(value, dict):
        return bind(value, kind)
    return _scalar(value, kind)


def _scalar(value: Any, kind: type) -> Any:
    if kind is int:
        return whole_number(value)
    if kind is float:
        return float(str(value))
    if kind is str:
        return os.fspath(value) if isinstance(value, str | PurePath) else json.dumps(value)
    if kind is bool:
        return _pick(str(value).lower(), list(_BOOLEANS.items()))
    if kind is NoneType:
        return _pick(str(value).lower(), [("none", None), ("null", None)])
    return value


def _sequence(value: Any, kind: Any, arguments: tuple[Any, ...]) -> Any:
    entries = json.loads(value) if isinstance(value, str) else value
    if not isinstance(entries, list | tuple):
        raise TypeError(value)
    if kind is not tuple or not arguments or arguments[-1] is ...:
        arguments = (arguments[:1] or (Any,)) * len(entries)
    converted = [_convert(entry, hint) for entry, hint in zip(entries, arguments, strict=True)]
    return tuple(converted) if kind is tuple else converted


def _first_fit(value: Any, hints: list[Any]) -> Any:
    if value is None and NoneType in hints:
        return None
    for hint in hints:
        with contextlib.suppress(ValueError, TypeError):
            return _convert(value, hint)
    raise ValueError(value)


def _pick(value: Any, options: list[tuple[Any, Any]]) -> Any:
    for key, result in options:
        if key == value or str(key) == str(value):
            return result
    raise ValueError(value)
