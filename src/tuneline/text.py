"""Reading the files that people write, and keeping credentials out of what tuneline writes."""

import json
import os
import re
import sys
from pathlib import Path

from tuneline.errors import InputError

MAX_FILE_BYTES = 1 << 20
CREDENTIAL_NAME = re.compile(
    r"^(?!TUNELINE_STORE_SECRET$)(.*_)?(PASSWORD|PASSWD|SECRET|SECRET_KEY|API_KEY|ACCESS_KEY|ACCOUNT_KEY|COOKIES)$"
    r"|^(?!(PAD|EOS|BOS|UNK|SEP|CLS|MASK)_)(.*_)?TOKEN$",
    re.IGNORECASE,
)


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
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than 1 MiB. Keep data in a file of its own.", reason="TooLarge")
    try:
        return re.sub(r"\r\n?", "\n", data.decode(json.detect_encoding(data)))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: this is not UTF-8 or UTF-16 text. Save it as UTF-8.") from None


def credentials() -> list[str]:
    """The values of this process's variables that hold credentials, longest first."""
    found = {value for name, value in os.environ.items() if len(value) >= 8 and CREDENTIAL_NAME.search(name)}
    return sorted(found, key=len, reverse=True)


def redact(text: str) -> str:
    """Mask this process's credentials, and passwords in URLs."""
    for secret in credentials():
        text = text.replace(secret, "***")
    return re.sub(r"(://[^/\s:@]{0,200}):[^/\s@]{1,500}@", r"\1:***@", text)
