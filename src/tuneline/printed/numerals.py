"""Numbers as programs print them."""

import re
from typing import NamedTuple

_NUMBER = re.compile(
    r"""
    (?:<tf\.Tensor:[^>]{0,80}?numpy=)?
    (?:(?:\w{1,12}\.)?(?:\w{0,12}(?:tensor|array)|b?float\d*|u?int\d*|decimal)\()?
    (?P<open>[(\[]*+)\ *+['"$]?
    (?P<number>[-+\u2212]?(?:
        (?P<grouped>[1-9][0-9]{0,2}(?:[,_][0-9]{3})++(?![0-9])(?:\.[0-9]++)?)
        | (?P<comma>[0-9]++,[0-9]++(?![.,][0-9]))(?:e[-+]?[0-9]++)?
        | (?>[0-9]++(?:\.[0-9]++|\.(?=e[-+]?[0-9]))?|\.[0-9]++)(?:e[-+]?[0-9]++)?+
        | nan | inf(?:inity)?
    ))
    (?!\w | [-:][0-9] | \.(?-i:[a-z0-9]))  # A unit, a date, a time, a version or a file's name.
    """,
    re.VERBOSE | re.IGNORECASE,
)
_PLAIN = re.compile(r"-?[0-9]++\.[0-9]++(?:e[-+][0-9]++)?")
_CLOSED = re.compile(r"""\.?['"]? *+[)\]]""")
_SHARE = re.compile(r"/([1-9][0-9]*+) *+\([0-9.]++ ?%\)")
_PERCENT = re.compile(r" ?%")
_ANOTHER = re.compile(r",[0-9]| ?(?:/|->|→) ?-?\.?[0-9]| \([0-9.e-]++\)")
_GOES_ON = re.compile(r"[0-9]|\.[0-9]*[1-9]|\.?[0-9]*[eE][-+]?[0-9]|[,_][0-9]{3}(?![0-9])")


class Numeral(NamedTuple):
    value: float
    end: int
    percent: bool
    unsure: bool  # It could be read as another number.


def numeral_at(text: str, position: int = 0) -> Numeral | None:
    """The number that starts here, bare or wrapped as in `tensor([0.1])`. Several in a list are none."""
    if _PLAIN.fullmatch(text, position):  # As in each line of `report()`, which may come by the thousand.
        return Numeral(float(text[position:]), len(text), False, False)
    match = _NUMBER.match(text, position)
    if not match or (match["open"] and not _CLOSED.match(text, match.end())):
        return None
    end, grouped = match.end(), match["grouped"] or ""
    value = float(match["number"].replace("\u2212", "-").replace(",", "." if match["comma"] else ""))
    if share := _SHARE.match(text, end):
        return Numeral(value / float(share[1]), share.end(), False, False)
    one_comma = grouped.count(",") == 1 and "." not in grouped  # Much of the world reads 1,234 as 1.234.
    unsure = bool(one_comma or match["comma"] or _ANOTHER.match(text, end))
    return Numeral(value, end, bool(_PERCENT.match(text, end)), unsure)


def is_cut_short(match: re.Match[str], group: int | str) -> bool:
    """Whether a pattern's group took only a part of the number that stands there."""
    start, end = match.span(group)
    before = match.string[max(0, start - 2) : start]
    begins_earlier = re.search(r"(?:[0-9]|[0-9]\.|[0-9][eE]|[eE][-+]|[ =:]-)$", before)
    return start < end and bool(_GOES_ON.match(match.string, end) or begins_earlier)
