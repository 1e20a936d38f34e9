"""Katib's metrics filters: Go's regular expressions, whose two groups are a metric's name and its value."""

import re
import warnings

# Each way to print a number that a filter can get wrong. None can read 1,234.5, so only a log can show that.
NUMBERS = ("0.25", "12.5", "-0.25", "1e-05", "2.5e-05", "1.5e+03")
ANY_NUMBER = r"([-+]?[0-9.]+(?:[eE][-+]?[0-9]+)?)"

_NAMED_CLASSES = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "blank": r" \t",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": r"!-/:-@\[-`{-~",
    "space": r"\s",
    "upper": "A-Z",
    "word": r"\w",
    "xdigit": "0-9A-Fa-f",
}
_GO_SPELLING = re.compile(r"\\.|\[:(\w+):\]|\(\?<(?=\w)", re.DOTALL)
_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\(\?P<\w+>|\(\?|.", re.DOTALL)


def in_python(pattern: str) -> str:
    """A filter with Go's `[[:digit:]]`, `(?<name>...)` and `\\z` as Python spells them."""
    spellings = {"(?<": "(?P<", r"\z": r"\Z"}
    return _GO_SPELLING.sub(lambda m: _NAMED_CLASSES.get(m[1]) or spellings.get(m[0], m[0]), pattern)


def misread_numbers(pattern: str) -> dict[str, str | None]:
    """The `NUMBERS` that a filter gets wrong, each with what it reads instead, or None if it misses it."""
    pattern = in_python(pattern)
    try:
        with warnings.catch_warnings(action="ignore"):
            flags = re.compile(pattern).flags
            lead, value, ends_filter = _value_group(pattern)
            probe = re.compile(lead + value, flags)
    except re.error:  # Only Go can read it.
        return {}
    # What follows the group in a filter decides where a number ends. If nothing does, the group decides.
    read = probe.match if ends_filter else probe.fullmatch
    found = {number: match[1] or None if (match := read(number)) else None for number in NUMBERS}
    if not any(probe.fullmatch(digits) for digits in ("1", *NUMBERS)):  # It is a filter for text.
        return {}
    return {number: text for number, text in found.items() if text != number}


def _value_group(pattern: str) -> tuple[str, str, bool]:
    """A repetition before the second group, which may eat into it; the group; and whether it comes last."""
    tokens = _TOKEN.findall(pattern)
    start = [n for n, token in enumerate(tokens) if token == "(" or token.startswith("(?P<")][1]
    end, depth = start + 1, 1
    while depth:
        depth += tokens[end].startswith("(") - (tokens[end] == ")")
        end += 1
    lazy = "?" if tokens[start - 1] == "?" else ""
    repeated, times = ["", "", *tokens[: start - len(lazy)]][-2:]
    lead = f"{repeated}*{lazy}" if times in ("*", "+") and repeated != ")" else ""
    return lead, "".join(tokens[start:end]), end == len(tokens)
