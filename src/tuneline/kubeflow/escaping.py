"""Text that arrives at a step as it was written, although KFP rewrites parameters on the way."""

import re

from tuneline.params import decode, encode

_PREFIX = "tuneline-text:"
_REWRITTEN = re.compile(rf"\$[$(]|\{{\{{|\[\[|python3|/kfp-workspace|[\0\ud800-\udfff]|^{_PREFIX}")


def protect(text: str) -> str:
    """Escape text that KFP would change, and leave any other readable. `restore` undoes it."""
    return escape(text) if _REWRITTEN.search(text) else text


def escape(text: str) -> str:
    return _PREFIX + encode(text)


def restore(text: str) -> str:
    return str(decode(text.removeprefix(_PREFIX))) if text.startswith(_PREFIX) else text
