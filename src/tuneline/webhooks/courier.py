"""The process that delivers one notice, and outlives its sender. It needs only the standard library.

It reads the URL and the body from standard input, so that no list of processes shows them.
"""

import http.client
import sys
import time
import urllib.error
import urllib.request
from collections.abc import Sequence

_PAUSES = (1, 2, 4, 8, 16, 32, 64)
_ANSWER_SECONDS = 10


class _StayPut(urllib.request.HTTPRedirectHandler):
    """A redirected POST would arrive as a GET, and seem to have been delivered."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


def deliver(url: str, body: bytes, pauses: Sequence[float] = _PAUSES) -> str | None:
    """Returns why it failed, if it did, in words that do not hold the URL."""
    headers = {"Content-Type": "application/json", "User-Agent": "tuneline"}
    for pause in (*pauses, None):
        try:
            request = urllib.request.Request(url, body, headers)
            urllib.request.build_opener(_StayPut).open(request, timeout=_ANSWER_SECONDS).close()
            return None
        except urllib.error.HTTPError as error:
            fault, passing = f"it answered {error.code}", error.code in (408, 429) or error.code >= 500
            asked = error.headers.get("Retry-After", "")
        except (OSError, http.client.HTTPException) as error:
            cause = getattr(error, "reason", error)
            fault, passing, asked = getattr(cause, "strerror", None) or type(cause).__name__, True, ""
        if pause is None or not passing:
            break
        time.sleep(min(int(asked), _PAUSES[-1]) if asked.isdecimal() else pause)
    return fault


if __name__ == "__main__":
    if failure := deliver(sys.stdin.buffer.readline().decode().strip(), sys.stdin.buffer.read()):
        sys.exit(f"tuneline: The webhook did not get a notice: {failure}. Check it with: tuneline doctor")
