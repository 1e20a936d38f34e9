"""Reading the files that people write."""

import json
import os
import re
import sys
import unicodedata
from pathlib import Path

from tuneline.errors import InputError

MAX_FILE_BYTES = 1 << 20
NUMBER = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
# What a word processor or a web page adds: spaces that are not spaces, and curly quotes.
_PASTED = re.compile("[\u00a0\u00ad\u2000-\u200b\u202f\u2060\u3000\ufeff\u201c-\u201e]")


def read_text(path: str | os.PathLike[str]) -> str:
    """Read a UTF-8, UTF-16 or UTF-32 file of at most 1 MiB, with `\\n` line ends. `-` is standard input."""
    try:
        if path == "-":
            data = sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
        else:
            with Path(path).open("rb") as file:
                data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except (TypeError, ValueError):
        raise InputError(f"{path!r} cannot be the name of a file.") from None
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than 1 MiB. Keep data in a file of its own.", reason="TooLarge")
    try:
        return re.sub(r"\r\n?", "\n", data.decode(json.detect_encoding(data)))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: this is not UTF-8 or UTF-16 text. Save it as UTF-8.") from None


def pasted_character(text: str) -> str | None:
    """The name of the first character that looks like a space, a `"` or nothing, and is not."""
    found = _PASTED.search(text)
    return f"{unicodedata.name(found[0]).lower()} (U+{ord(found[0]):04X})" if found else None
