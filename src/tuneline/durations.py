"""Lengths of time as people type and read them."""

import math
import re
from datetime import timedelta

from tuneline.errors import InputError

Duration = float | str | timedelta

_UNITS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
_NUMBER = r"(?:[0-9]{1,12}(?:\.[0-9]{1,12})?|\.[0-9]{1,12})"
_PART = re.compile(rf"({_NUMBER}) ?(ms|[wdhms]) ?")
_LONGEST = 100 * 365 * 86400


def seconds(value: Duration, what: str = "duration") -> float:
    """Read `90`, `"90s"`, `"1h30m"` or a timedelta as a positive number of seconds."""
    total = math.nan
    if isinstance(value, timedelta):
        total = value.total_seconds()
    elif isinstance(value, str):
        text = value.strip().lower()
        if re.fullmatch(_NUMBER, text):
            total = float(text)
        elif not _PART.sub("", text):
            total = sum(float(number) * _UNITS[unit] for number, unit in _PART.findall(text))
    elif isinstance(value, int | float) and not isinstance(value, bool):
        total = value
    if not 0 < total <= _LONGEST:
        raise InputError(f"{what} is {value!r}. Give a positive time, such as 90, 90s, 15m, 1h30m or 2d.")
    return float(total)


def spell(total: float) -> str:
    """Write seconds in their two largest units: `42s`, `3m05s`, `1h30m`."""
    if total < 60:
        return f"{total:.2g}s" if total < 10 else f"{total:.0f}s"
    minutes, rest = divmod(round(total), 60)
    return f"{minutes}m{rest:02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"
