"""Validating a value against a model, and saying pydantic's errors in lint's words."""

import math
import re
from typing import Any, Literal, get_args, get_origin

from pydantic import ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from tuneline.errors import did_you_mean
from tuneline.tuning.experiment.lint.field_types import Struct, Unfilled, UnknownKey, lone_key
from tuneline.tuning.experiment.lint.findings import Report, shown
from tuneline.tuning.experiment.yaml_reader import Path, walk

_UNFILLED = re.compile(r"(?<![${])\{\{? *[A-Za-z_][\w.-]* *\}\}?")
# Braces are at home in these.
_FREE_TEXT = {"command", "args", "env", "annotations", "description", "metricsFormat", "list", "rawTemplate"}


def read_fields(report: Report, model: type[Struct], value: Any) -> Any:
    """Report every unknown key and wrong type, and give the sound values in their proper types."""
    value = _mark_unfilled(value, ())
    try:
        sound = model.read(value)
    except ValidationError as error:
        _report(report, error.errors(), value)
        sound = model.read(value, lenient=True)
    for path, entry in walk(sound):
        if isinstance(entry, float) and not math.isfinite(entry):
            report.error(path, f"JSON cannot hold {entry}. Write a finite number.")
    return sound


def _mark_unfilled(value: Any, path: Path) -> Any:
    if isinstance(value, list):
        return [_mark_unfilled(entry, path) for entry in value]
    if isinstance(value, dict):
        return {key: _mark_unfilled(entry, (*path, key)) for key, entry in value.items()}
    if isinstance(value, str) and _FREE_TEXT.isdisjoint(path) and _UNFILLED.search(value):
        return Unfilled(value)
    return value


def _report(report: Report, faults: list[ErrorDetails], value: Any) -> None:
    """Report each fault under the keys that were written, and in their order."""
    slips = {
        (*fault["loc"][:-1], fault["input"].meant): fault
        for fault in faults
        if isinstance(fault["input"], UnknownKey)
    }
    order = {path: position for position, (path, _) in enumerate(walk(value))}

    def written(fault: ErrorDetails) -> Path:
        around = (fault["loc"][: depth + 1] for depth in range(len(fault["loc"])))
        return tuple((slips[loc]["loc"] if loc in slips else loc)[-1] for loc in around)

    def position(fault: ErrorDetails) -> tuple[list[float], bool]:
        path = written(fault)
        places = [order.get(path[: depth + 1], math.inf) for depth in range(len(path))]
        return places, not isinstance(fault["input"], UnknownKey)

    for fault in sorted(faults, key=position):
        path, key = written(fault), fault["loc"][-1:]
        report.error(path, _message(fault))
        if fault["type"] not in ("required", "extra_forbidden"):
            report.give_up(path)
        if (slip := slips.get(fault["loc"])) and (field := slip["input"].free[key[0]]).is_required():
            report.error(path[:-1] + key, _required(field))


def _message(fault: ErrorDetails) -> str:
    value, context = fault["input"], fault.get("ctx", {})
    match fault["type"]:
        case "extra_forbidden":
            fate = "refuse" if "trialSpec" in fault["loc"][:-1] else "silently drop"
            fix = f"Check its indentation, or use one of: {', '.join(value.free)}."
            fix = f"Did you mean {value.meant!r}?" if value.meant else fix
            return f"is an unknown key, which Katib would {fate}. {fix}"
        case "required":
            return _required(context["field"])
        case _ if name := _placeholder(value):
            return (
                f"{name} is an unfilled placeholder. Write the value; or write "
                f"{{{{ {name.strip('{} ')} }}}}, end the file's name in .j2 and pass --set."
            )
        case "list_type":
            return f"must be a list, not {shown(value)}. Start each entry with '- '."
        case "mapping" | "dict_type":
            return f"must be a mapping, not {shown(value)}. Write 'key: value' lines below it."
        case "literal_error":
            choices = re.findall(r"'(\w+)'", context["expected"])
            fix = did_you_mean(str(value), choices) or " Change it."
            return f"must be {_either(choices)}, not {shown(value)}.{fix}"
    wanted = context.get("wanted", "text")
    if wanted == "text":
        fix = "Quote it if it holds ': ' or starts with a bracket."
    elif "${trialParameters." in str(value):
        fix = "Katib checks a Job before it fills placeholders in, so they fit only text fields."
    else:
        fix = "Write one."
    return f"must be {wanted}, not {shown(value)}. {fix}"


def _required(field: FieldInfo) -> str:
    if get_origin(field.annotation) is Literal:
        return f"is required. Add it, as {_either(list(get_args(field.annotation)))}."
    return "is required. Add it."


def _placeholder(value: Any) -> str | None:
    if isinstance(value, Unfilled):
        return str(_UNFILLED.findall(value)[0])
    return None if (name := lone_key(value)) is None else f"{{{name}}}"


def _either(choices: list[str]) -> str:
    *others, last = choices
    return f"{', '.join(others)} or {last}" if others else last
