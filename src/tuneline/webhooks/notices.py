"""What a notice holds, and handing it to a courier."""

import atexit
import html
import json
import os
import re
import stat
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from tuneline.credentials import masked, without_credentials
from tuneline.errors import SetupError
from tuneline.files import warn

_MOST_CHARACTERS = 2000
_MARKUP = re.compile(r"(?<=@)(?=all|channel|everyone|here)|(?<=\])(?=[(:])", re.IGNORECASE)


def post(url: str | None, event: str, text: str, /, *, patience: float = 10, **facts: Any) -> None:
    """Start the delivery, and return. A pod's end would end it, so there an exit waits `patience` seconds."""
    if not url:
        return
    in_pod = "KUBERNETES_SERVICE_HOST" in os.environ
    # Whoever reads a pipe would wait for the courier to let go of it.
    errors = None if in_pod or _errors_are_kept() else subprocess.DEVNULL
    # Without tuneline's marks, it is not ended with the run that it tells of.
    variables = {name: value for name, value in os.environ.items() if not name.startswith("TUNELINE_")}
    try:
        with tempfile.TemporaryFile() as letter:
            letter.write(url.encode() + b"\n" + _body(event, text, facts))
            letter.seek(0)
            courier = subprocess.Popen(
                [sys.executable, "-I", "-S", Path(__file__).with_name("courier.py")],
                stdin=letter,
                stdout=subprocess.DEVNULL,
                stderr=errors,
                env=variables,
                cwd="/",
                start_new_session=True,
            )
    except OSError as error:
        warn(f"The webhook is not told of this {event}: {error.strerror}.")
    else:
        atexit.register(_await, courier, patience if in_pod else 0)


def post_and_wait(url: str, event: str, text: str) -> None:
    """Try once, and raise `SetupError` if that fails."""
    from tuneline.webhooks.courier import deliver

    if fault := deliver(url, _body(event, text, {}), pauses=()):
        raise SetupError(f"The webhook did not take a notice: {fault}. Check its URL, in TUNELINE_NOTIFY.")


def _errors_are_kept() -> bool:
    """Whether standard error is a terminal, a log file or systemd's journal."""
    with suppress(OSError):
        found = os.fstat(2)
        in_journal = os.environ.get("JOURNAL_STREAM") == f"{found.st_dev}:{found.st_ino}"
        return os.isatty(2) or stat.S_ISREG(found.st_mode) or in_journal
    return False


def _body(event: str, text: str, facts: dict[str, Any]) -> bytes:
    message = masked(text)[:_MOST_CHARACTERS]
    # So that a user's words are no link, format or call to a whole channel.
    shown = _MARKUP.sub("\N{ZERO WIDTH SPACE}", html.escape(message, quote=False))
    notice = {"text": shown, "mrkdwn": False, "event": event, "message": message, "time": time.time()}
    return json.dumps(notice | without_credentials(facts)).encode()


def _await(courier: "subprocess.Popen[bytes]", seconds: float) -> None:
    with suppress(subprocess.TimeoutExpired):
        courier.wait(seconds)
