"""When a schedule is due, and how to say so to Kubeflow Pipelines."""

import re
from collections import deque
from collections.abc import Iterator
from datetime import UTC, datetime, tzinfo
from itertools import count, islice, pairwise, takewhile
from typing import Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from cronsim import CronSim, CronSimError

from tuneline.durations import Duration, seconds
from tuneline.errors import InputError, did_you_mean
from tuneline.records import Model

_SHORTHANDS = {
    "@HOURLY": "0 * * * *",
    "@DAILY": "0 0 * * *",
    "@MIDNIGHT": "0 0 * * *",
    "@WEEKLY": "0 0 * * 0",
    "@MONTHLY": "0 0 1 * *",
    "@YEARLY": "0 0 1 1 *",
    "@ANNUALLY": "0 0 1 1 *",
}
_FORM = 'Give five fields (minute, hour, day of month, month, day of week), such as "0 2 * * 1", or @daily.'


class Timetable(Model):
    """A five-field cron expression read in a time zone, or an interval in seconds."""

    cron: str | None = None
    every: int | None = None
    timezone: str = "UTC"

    @classmethod
    def parse(cls, cron: str | None, every: Duration | None, timezone: str) -> Self:
        _zone(timezone)
        if cron is not None and every is None:
            return cls(cron=_checked(cron), timezone=timezone)
        if cron is not None or every is None:
            raise InputError('Say when in one way: --cron "0 2 * * 1", or --every 6h.')
        interval = seconds(every, "every")
        if not interval.is_integer():
            raise InputError(f"every is {every!r}. Give a whole number of seconds, such as 90s or 6h.")
        return cls(every=int(interval), timezone=timezone)

    def after(self, last: float) -> Iterator[float]:
        """The due times that follow `last`: the time of the previous run, or of the schedule's creation."""
        if self.every:
            return (last + self.every * number for number in count(1))
        times = (moment.timestamp() for moment in CronSim(self.cron or "", self.local(last)))
        # In the hour that repeats when clocks go back, cronsim's next time can lie in the past.
        return (time for time in times if time > last)

    def latest_due(self, last: float, now: float) -> float | None:
        """The newest due time after `last` that has come. One run stands for all that were missed."""
        if self.every:
            missed = (now - last) // self.every
            return last + missed * self.every if missed >= 1 else None
        due = deque(takewhile(lambda time: time <= now, self.after(last)), maxlen=1)
        return due[0] if due else None

    def local(self, time: float) -> datetime:
        return datetime.fromtimestamp(time, _zone(self.timezone))

    def __str__(self) -> str:
        if self.cron:
            return self.cron
        parts, rest = [], self.every or 0
        for unit, size in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1)):
            number, rest = divmod(rest, size)
            parts.append(f"{number}{unit}" if number else "")
        return f"every {''.join(parts)}"


def to_kfp(cron: str) -> str:
    """The same times in KFP's dialect: seconds come first, and Sunday is only ever 0."""
    minute, hour, day, month, weekday = cron.split()
    if re.search("[L#]", day + weekday):
        raise InputError(f"Kubeflow Pipelines cannot read the L or # in {cron!r}. Name the days instead.")
    days = islice(CronSim(f"0 0 {day} {month} {weekday}", now := datetime.now(UTC)), 8)
    if any(later.year - earlier.year > 5 for earlier, later in pairwise([now, *days])):
        raise InputError(f"Kubeflow Pipelines looks five years ahead, and {cron!r} has longer gaps.")
    return " ".join(
        ("0", minute, hour, _spelt_out(day, weekdays=False), month, _spelt_out(weekday, weekdays=True))
    )


def _spelt_out(field: str, *, weekdays: bool) -> str:
    # A leading star stays: in both dialects it means that day of month and day of week must both match.
    # KFP would read that into a star further on too, which cron does not.
    terms = field.split(",")
    star = [terms.pop(0)] if field.startswith("*") else []
    days: set[int] = set()
    for term in terms:
        parsed = CronSim(f"0 0 * * {term}" if weekdays else f"0 0 {term} * *", datetime.now(UTC))
        days |= {day % 7 for day in parsed.weekdays if isinstance(day, int)} if weekdays else parsed.days
    return ",".join([*star, *map(str, sorted(days))])


def _checked(cron: str) -> str:
    fields = _SHORTHANDS.get(cron.strip().upper(), cron).upper().split()
    if len(fields) != 5:
        raise InputError(f"The cron expression {cron!r} has {len(fields)} field(s). {_FORM}")
    # A range that ends on Sunday, as in SAT-SUN, ends on day 7.
    fields[4] = re.sub(r"\b((?!SUN|0)\w+)-(SUN|0)\b", r"\1-7", fields[4])
    expression = " ".join(fields)
    try:
        next(CronSim(expression, datetime.now(UTC)))
    except StopIteration:
        raise InputError(f"The cron expression {cron!r} names a day that never comes.") from None
    except (CronSimError, AssertionError, TypeError, ValueError) as error:
        cause = str(error).lower() if isinstance(error, CronSimError) else "a bad field"
        raise InputError(f"The cron expression {cron!r} is not valid: {cause}. {_FORM}") from None
    return expression


def _zone(name: str) -> tzinfo:
    try:
        return UTC if name == "UTC" else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        hint = did_you_mean(name, available_timezones()) or " Use a name such as UTC or Europe/Berlin."
        raise InputError(f"No time zone is named {name!r}.{hint}") from None
