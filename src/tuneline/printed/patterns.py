"""The user's own `metric_pattern`."""

import re
from collections.abc import Iterator

from tuneline.errors import InputError


def check_pattern(pattern: str, objective: str | None) -> str:
    """Return a `metric_pattern` that can give the objective, or raise InputError."""
    example = "such as r'loss is (\\S+)'"
    if not isinstance(pattern, str):
        raise InputError(f"metric_pattern must be a string, {example}, not {type(pattern).__name__}.")
    try:
        compiled = re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise InputError(f"metric_pattern {pattern!r} is not a regular expression: {error}.") from None
    if not compiled.groupindex and compiled.groups not in (1, 2):
        raise InputError(f"metric_pattern {pattern!r} needs one group around the number, {example}.")
    if not compiled.groupindex and compiled.groups == 1 and objective is None:
        raise InputError(f"metric_pattern {pattern!r} names no metric. Give minimize or maximize too.")
    return pattern


def pattern_groups(
    pattern: re.Pattern[str], line: str, objective: str | None
) -> Iterator[tuple[str, re.Match[str], int | str]]:
    """Each metric that the pattern finds: its name, and the match and the group that hold its number."""
    for match in pattern.finditer(line):
        if pattern.groupindex:
            yield from ((name, match, name) for name in pattern.groupindex if match[name] is not None)
        elif pattern.groups == 2:
            yield (match[1] or "").strip(), match, 2
        elif objective is not None:
            yield objective, match, 1
