"""The values that a template is rendered with. Whatever was typed is printed as it was typed."""

import json
import math
import os
import re
from collections.abc import Iterable, Mapping
from datetime import date
from enum import Enum
from typing import Any, Self

from tuneline.errors import InputError
from tuneline.files import warn
from tuneline.text import read_text
from tuneline.tuning.experiment.yaml_reader import BOOLEANS, MAX_DEPTH, NULLS, Bare, read_documents

_DECIMAL = re.compile(r"-?((0|[1-9][0-9]*)(\.[0-9]+)?|\.[0-9]+)([eE][-+]?[0-9]+)?")


class Spelled:
    """A number to arithmetic, and its spelling to the rest: `3.10`, `1e-5`, a commit id of digits."""

    spelling: str

    def spelt(self, spelling: str) -> Self:
        self.spelling = spelling
        return self

    def __str__(self) -> str:
        return self.spelling

    __repr__ = __str__

    def __getitem__(self, index: int | slice) -> str:
        return self.spelling[index]

    def __eq__(self, other: object) -> bool:
        return self.spelling == other if isinstance(other, str) else super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return self.spelling != other if isinstance(other, str) else super().__ne__(other)

    def __hash__(self) -> int:
        return super().__hash__()


class _Int(Spelled, int):
    pass


class _Float(Spelled, float):
    pass


class No(str):
    """`no`, `off` or `False`: text that `{% if %}` takes as false."""

    def __bool__(self) -> bool:
        return False


def typed_value(text: str) -> Any:
    """What a word on the command line, or an unquoted one in a values file, is to a template."""
    if text in ("true", "false"):
        return text == "true"
    if len(text) < 100 and _DECIMAL.fullmatch(text) and math.isfinite(float(text)):
        return (_Int(text) if text.lstrip("-").isdigit() else _Float(text)).spelt(str(text))
    return No(text) if len(text) > 1 and BOOLEANS.get(text) is False else str(text)


def load_values(
    assignments: Iterable[str] = (), file: str | os.PathLike[str] | None = None
) -> dict[str, Any]:
    """A YAML or JSON file's values, overridden by `KEY=VALUE` assignments."""
    values = {} if file is None else parse_values(read_text(file), os.fspath(file))
    if not isinstance(values, dict):
        raise InputError(f"{file} must map names to values, one a line, such as: image: trainer:1.4")
    if file is not None and not values:
        warn(f"{file} holds no values. Check that it was saved.")
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals or not key.strip():
            raise InputError(f"--set takes KEY=VALUE, not {assignment!r}.")
        values[key.strip()] = typed_value(text)
    return values


def parse_values(text: str, file: str) -> Any:
    documents = read_documents(text, file)
    if len(documents) > 1:
        raise InputError(f"{file}:{documents[1].origin.line(())}: values are one YAML document. Join them.")
    return _typed(documents[0].value) if documents else {}


def _typed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _typed(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return [_typed(entry) for entry in value]
    if isinstance(value, Bare):
        return None if value in NULLS else typed_value(value)
    return value


def plain(value: Any, depth: int = 0) -> Any:
    """A Python object as JSON values. Both of Katib's SDKs' models become what they would send."""
    if depth > MAX_DEPTH:
        raise InputError(f"A value is nested more than {MAX_DEPTH} deep, or holds itself. Flatten it.")
    if isinstance(value, Bare):  # Only the field that it is in can tell what it means.
        return value
    if isinstance(value, Spelled):
        number = json.loads(json.dumps(value))
        return number if repr(number) == value.spelling else value.spelling
    if isinstance(value, Enum):
        value = value.value
    elif hasattr(value, "attribute_map"):
        fields = {key: getattr(value, name) for name, key in value.attribute_map.items()}
        value = {key: entry for key, entry in fields.items() if entry is not None}
    elif hasattr(value, "to_dict"):
        value = value.to_dict()
    elif hasattr(value, "tolist"):
        value = value.tolist()

    if isinstance(value, str | os.PathLike | date):
        return str(value)
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, Mapping):
        return {str(key): plain(entry, depth + 1) for key, entry in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, bytes | set):
        return [plain(entry, depth + 1) for entry in value]
    raise InputError(f"YAML cannot hold a {type(value).__name__}. Give text, a number, a list or a dict.")


def as_text(value: Any) -> str:
    """A JSON value within a line of text."""
    return str(value) if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
