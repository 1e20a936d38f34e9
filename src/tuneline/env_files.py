"""Reading `.env` files. They hold secrets, so no message shows any part of a line."""

import io
import os
import re
from collections.abc import Callable

from tuneline import files
from tuneline.errors import InputError
from tuneline.text import pasted_character, read_text

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]*")
_REFERENCE = re.compile(r"\$\{\w|\$[A-Z_]{2,}\b")
_CURLY_QUOTES = ("\u2018", "\u201c", "\u201e")


def read_env_file(path: str | os.PathLike[str], warn: Callable[[str], object] = files.warn) -> dict[str, str]:
    """The variables that a file sets, as text. Nothing is expanded, and the last of two settings counts."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"env_file is of type {type(path).__name__}. Give the path of a file.")
    from dotenv.parser import parse_stream  # Few runs have such a file.

    variables = {}
    # `dotenv_values` would skip a line that it cannot read.
    for name, value, (text, line), error in parse_stream(io.StringIO(read_text(path))):
        if name is None and not error:
            continue
        line += text.removesuffix(text.lstrip()).count("\n")  # The parser counts from the blank lines above.
        written = text.partition("=")[2].lstrip()
        if name is None or value is None or not _NAME.fullmatch(name) or "\0" in value:
            character = pasted_character(text)
            fix = f"Remove the {character}" if character else "Close any quotes, and start a comment with #"
            raise InputError(f"{path}:{line}: this is not NAME=value. {fix}.")
        if written.startswith(_CURLY_QUOTES):
            raise InputError(f"{path}:{line}: the value is in curly quotes. Put it in straight ones.")
        if _REFERENCE.search(value) and not written.startswith("'"):
            warn(f"{path}:{line}: $ is not expanded. Write the value out, or put it in single quotes.")
        if character := pasted_character(value):
            warn(f"{path}:{line}: the value has a {character}, which is passed on. If unmeant, retype it.")
        variables[name] = value
    if not variables:
        warn(f"{path} sets no variable.")
    return variables
