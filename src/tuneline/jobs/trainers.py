"""What a trainer can be: a function, a `module:function`, or a command with placeholders."""

import math
import os
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from typing import Any

from tuneline.errors import InputError
from tuneline.jobs.pickling import shown

CommandLine = str | Sequence[str | os.PathLike[str]]
Trainer = Callable[..., Any] | CommandLine

_TARGET = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*")
_SHELL_WORDS = {"|", "||", "&&", ";", ">", ">>", "<", "2>&1", "&"}


def is_function(trainer: Trainer) -> bool:
    return callable(trainer) or (isinstance(trainer, str) and bool(_TARGET.fullmatch(trainer)))


def split_command(command: Trainer) -> list[str]:
    """A command's words. Text is split as a shell would split it, but no shell runs it."""
    if isinstance(command, str):
        try:
            words = shlex.split(command)
        except ValueError as error:
            raise InputError(
                f"Cannot split the command {command!r}: {error}. Give a list of words."
            ) from None
        if operators := _SHELL_WORDS.intersection(command.split()).intersection(words):
            raise InputError(
                f"The command holds {min(operators)!r}, but no shell runs it. Put it in a script, or give a "
                "list of words if that is meant as an argument."
            )
    elif isinstance(command, Sequence) and not isinstance(command, bytes):
        words = [os.fspath(word) if isinstance(word, os.PathLike) else str(word) for word in command]
    else:
        raise InputError(f"{command!r} is not a function, a 'module:function' or a command.")
    if not words:
        raise InputError("The command is empty. Give a program and its arguments.")
    return words


def command_values(values: Mapping[str, Any]) -> dict[str, Any]:
    """Values that JSON can hold and that can be an argument."""
    plain = {name: shown(value, whole=True) for name, value in values.items()}
    for name, value in plain.items():
        if "\0" in str(value) or len(str(value)) > 100_000:
            raise InputError(
                f"The value of {name} holds a NUL or is over 100,000 characters. Pass it as Data."
            )
    return plain


def beyond_json(value: Any) -> str | None:
    """The first thing in it that YAML can hold and JSON cannot: a key that is no text, a date, infinity."""
    if isinstance(value, Mapping):
        key = next((f"the key {key!r}" for key in value if not isinstance(key, str)), None)
        return key or beyond_json(list(value.values()))
    if isinstance(value, list | tuple):
        return next(filter(None, map(beyond_json, value)), None)
    odd = isinstance(value, date) or (isinstance(value, float) and not math.isfinite(value))
    return str(value) if odd else None


def exact_values(values: Mapping[str, Any]) -> str | None:
    """Those values that `command_values` would change, as YAML."""
    if not (odd := {name: value for name, value in values.items() if beyond_json(value)}):
        return None
    import yaml  # Slow to load, and seldom needed.

    try:
        return yaml.safe_dump(odd, sort_keys=False)
    except yaml.YAMLError:
        raise InputError(
            f"{', '.join(odd)} cannot be written to a file of parameters. Give plain values."
        ) from None
