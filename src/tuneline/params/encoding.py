"""JSON text that Kubeflow Pipelines hands from step to step unchanged.

KFP turns every number of a dict into a double, and rewrites `$$`, `$(NAME)`, `{{name}}`, `[[Name]]`,
`python3` and its workspace's path inside strings. It leaves JSON's own escapes alone.
"""

import json
import re
from typing import Any

from tuneline.errors import InputError

_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"')
_REWRITTEN = re.compile(r"[$\[{]|p(?=ython3)|/(?=kfp-workspace)")


def encode(value: Any) -> str:
    """Write a JSON value for a `str` parameter. Any JSON reader gives it back."""
    try:
        text = json.dumps(value)
    except (TypeError, ValueError) as error:
        raise InputError(f"Only JSON values can pass between steps: {error}.") from None
    text = _STRING.sub(lambda string: _REWRITTEN.sub(lambda c: f"\\u{ord(c[0]):04x}", string[0]), text)
    return re.sub(r"\[(?=\[)", "[ ", text)


def decode(text: str) -> Any:
    """Read what `encode` wrote, or any other JSON."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f'{text[:200]!r} is not JSON ({error}). Write it like {{"lr": 0.01}}.') from None
