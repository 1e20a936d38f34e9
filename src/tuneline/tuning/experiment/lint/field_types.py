"""What the models of a manifest are made of: scalars as people type them, and Go's idea of a struct."""

import contextlib
import math
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    ConfigDict,
    PlainValidator,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic.fields import FieldInfo
from pydantic_core import PydanticCustomError

from tuneline.errors import nearest
from tuneline.params.binding import whole_number
from tuneline.text import NUMBER
from tuneline.tuning.experiment.values import as_text
from tuneline.tuning.experiment.yaml_reader import BOOLEANS, NULLS, Bare, Path

_QUANTITY = re.compile(NUMBER.pattern + "([KMGTPE]i|[numkMGTPE])?")
# What is text in every kind of object, whose other fields are unknown.
_TEXT_ANYWHERE = {"image", "name", "command", "args", "labels", "annotations", "nodeSelector"}

Handler = Callable[[Any], Any]


class Unfilled(Bare):
    """Text that holds a `{placeholder}` where braces do not belong."""


@dataclass(frozen=True)
class UnknownKey:
    """Stands for the value of a key that a model lacks. `free` are the fields that it could have been."""

    free: dict[str, FieldInfo]
    meant: str | None


class Struct(BaseModel):
    """A mapping with known keys, which validates to a plain dict in the order in which it was written.

    As in Go, a value that equals its field's default is no value, and Katib refuses one in a Job. So
    `Int = 0` drops a zero, `Int | None = None` keeps it, and a required field must not be empty.
    """

    model_config = ConfigDict(defer_build=True, extra="forbid")

    @classmethod
    def read(cls, value: Any, lenient: bool | None = False) -> Any:
        """Validate. If `lenient`, leave out what is faulty, so that the rest can still be checked."""
        return cls.model_validate(value, context=lenient)

    @model_validator(mode="wrap")
    @classmethod
    def _read_keys(cls, value: Any, handler: Handler, info: ValidationInfo) -> Any:
        fields, stated, unknown = cls.model_fields, {}, {}
        for key, entry in mapping(value, fields).items():
            meant: str | None = key
            if key not in fields:  # Go on with the key that was meant, so that one slip is one fault.
                free = {name: field for name, field in fields.items() if name not in value}
                unknown[key] = UnknownKey(free, meant := nearest(key, free))
            if meant and not is_null(entry):
                stated[meant] = entry
        required = {key: None for key, field in fields.items() if field.is_required()}
        values = dict(handler(required | stated | ({} if info.context else unknown)))
        return {key: values[key] for key in stated if values[key] not in (None, fields[key].default)}

    @field_validator("*", mode="wrap")
    @classmethod
    def _read_field(cls, value: Any, handler: Handler, info: ValidationInfo) -> Any:
        if value is not None:
            value = _salvaged(value, handler) if info.context else handler(value)
        field = cls.model_fields[str(info.field_name)]
        if not field.is_required() or value not in (None, "", 0, []):
            return value
        if info.context:
            return None
        raise PydanticCustomError("required", "is required", {"field": field})


def _salvaged(value: Any, handler: Handler) -> Any:
    """A field's value, or None if it is faulty. A faulty entry is left blank, so that the others stay put."""
    try:
        return handler(value)
    except ValidationError as error:
        faults = [fault for fault in error.errors() if fault["loc"]]
    blanks: dict[Any, Any] = {fault["loc"][0]: {} if fault["type"] == "mapping" else "" for fault in faults}
    if not blanks:
        return None
    with contextlib.suppress(ValidationError):
        if isinstance(value, dict):
            return handler(value | blanks)
        return handler([blanks.get(index, entry) for index, entry in enumerate(value)])
    return None


def mapping(value: Any, keys: Collection[str] = ()) -> dict[str, Any]:
    """Refuse all but a mapping, and `{name}` too, which YAML reads as one, unless it is one of `keys`."""
    if not isinstance(value, dict) or ((name := lone_key(value)) is not None and name not in keys):
        raise PydanticCustomError("mapping", "a mapping")
    return value


def lone_key(value: Any) -> str | None:
    """The name in an unquoted `{name}`."""
    if isinstance(value, dict) and len(value) == 1 and is_null(*value.values()):
        return str(*value)
    return None


def is_null(value: Any) -> bool:
    return value is None or (isinstance(value, Bare) and value in NULLS)


def resolved(value: Any, path: Path = ()) -> Any:
    """What kubectl would make of a value whose type is unknown, except where it is surely text."""
    if isinstance(value, list):
        return [resolved(entry, (*path, index)) for index, entry in enumerate(value)]
    if isinstance(value, dict):
        return {key: resolved(entry, (*path, key)) for key, entry in value.items() if not is_null(entry)}
    if _TEXT_ANYWHERE.intersection(path) or path[-3::2] == ("env", "value"):
        return as_text(value)
    return _meant(value)


def _meant(value: Any) -> Any:
    return value.resolve() if isinstance(value, Bare) else value


def _text(value: Any) -> str:
    if isinstance(value, dict | list | Unfilled):
        raise ValueError(value)
    return as_text(value)


def _int(value: Any) -> int:
    if abs(number := whole_number(_meant(value))) >= 2**63:
        raise ValueError(value)
    return number


def _float(value: Any) -> float:
    if not math.isfinite(number := float(str(_meant(value)))):
        raise ValueError(value)
    return number


def _bool(value: Any) -> bool:
    if (text := _text(value)) not in BOOLEANS:
        raise ValueError(value)
    return BOOLEANS[text]


def _quantity(value: Any) -> int | str:
    if not _QUANTITY.fullmatch(text := _text(value)):
        raise ValueError(value)
    return number if type(number := _meant(value)) is int else text


def _port(value: Any) -> int | str:
    return _int(value) if (text := _text(value)).isdigit() else text


def _scalar(read: Handler, wanted: str) -> PlainValidator:
    def validate(value: Any) -> Any:
        try:
            return read(value)
        except ValueError:
            raise PydanticCustomError("scalar", "{wanted}", {"wanted": wanted}) from None

    return PlainValidator(validate)


Text = Annotated[str, _scalar(_text, "text")]
Int = Annotated[int, _scalar(_int, "a whole number")]
Float = Annotated[float, _scalar(_float, "a finite number")]
Bool = Annotated[bool, _scalar(_bool, "true or false")]
Quantity = Annotated[int | str, _scalar(_quantity, "a quantity such as 500m or 2Gi")]
Port = Annotated[int | str, _scalar(_port, "a port's number or name")]
Unchecked = Annotated[Any, PlainValidator(lambda value: resolved(value))]
