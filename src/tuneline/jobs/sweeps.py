"""The command line's way to give values: `COMMAND... ::: NAME=V1,V2 ::: ...`."""

import json
import math
import re
from collections.abc import Sequence
from typing import Any

from tuneline.errors import InputError
from tuneline.params.placeholders import REST, placeholders, takes_file

SEPARATOR = ":::"
_NAME = re.compile(r"[^\W\d][\w.-]*")
_COMMA = re.compile(r"(?<!\\),")
_CONSTANTS = {"true": True, "false": False, "none": None, "null": None}
_NUMBER = re.compile(
    r"[-+]?(?:(?P<whole>0|[1-9][0-9]*)|(?:[0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=e))(?:e[-+]?[0-9]+)?)", re.I
)


def parse_sweep(words: Sequence[str]) -> tuple[list[str], dict[str, list[Any]]]:
    """Part the words into the command and its values. `\\,` is a comma.

    A value for a `{name}` stays text. One for `{*}` or for a file is read as what it looks like.
    """
    split = words.index(SEPARATOR) if SEPARATOR in words else len(words)
    command, values = list(words[:split]), dict[str, list[Any]]()
    for word in words[split:]:
        if word == SEPARATOR:
            continue
        name, equals, listed = word.partition("=")
        if not equals or not _NAME.fullmatch(name) or not listed:
            raise InputError(f"After :::, {word!r} is not NAME=V1,V2. Quote a list that holds spaces.")
        if name in values:
            raise InputError(f"{name} is given twice after :::. Join its values with commas.")
        texts = [text.replace("\\,", ",") for text in _COMMA.split(listed)]
        if takes_file(command) or (REST in command and name not in placeholders(command)):
            values[name] = _typed(name, texts, numbers=takes_file(command))
        else:
            values[name] = texts
    if split < len(words) and not values:
        raise InputError("Nothing follows :::. Give values, as in ::: lr=0.01,0.001")
    return command, values


def _typed(name: str, texts: list[str], *, numbers: bool) -> list[Any]:
    values, pieces = [], iter(texts)
    for text in pieces:
        if not text.startswith(("[", "{", '"')):
            values.append(_scalar(text, numbers))
            continue
        while True:  # JSON has commas of its own, so it takes pieces until it is whole.
            try:
                values.append(json.loads(text))
                break
            except (ValueError, RecursionError):
                if (piece := next(pieces, None)) is None:
                    raise InputError(
                        f"After :::, {name} has {text!r}, which starts as JSON but is not. "
                        f"""Write lists as '{name}=[1,2],["a"]', and such text as '{name}="[a]"'."""
                    ) from None
                text += f",{piece}"
    return values


def _scalar(text: str, numbers: bool) -> Any:
    """A flag's number stays as it was typed, since 3.10 may be a version."""
    if numbers and (match := _NUMBER.fullmatch(text)) and math.isfinite(float(text)):
        return int(text) if match["whole"] else float(text)
    return _CONSTANTS.get(text.lower(), text)
