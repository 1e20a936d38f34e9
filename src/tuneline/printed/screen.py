"""Cuts a stream of bytes into lines, and tells those that stay on a terminal from those drawn over."""

import re
from collections.abc import Iterator
from typing import NamedTuple

MAX_LINE = 1 << 16  # A longer line is read in pieces, cut between words.
OWN_MARK = "[tuneline] "

_ESCAPES = re.compile(r"\x1b(?:\[[0-9;:?]{0,40}[A-Za-z]|\(B)")
_BACK = re.compile(r"[\r\x08]++|\x1b\[\d{0,4}[AFG]")  # The cursor returns to text that it has written.
_TQDM_CLOCK = re.compile(r"\[\d[\d:]++(?:<[\d:?]++)?, ++[\d.?]++ ?[^\s,\]/]*+/[^\s,\]]++((?:, [^\]]*+)?)\]")
_TQDM_METER = re.compile(r"(?<![\d.])(?:(\d++)%(?:\|[^|]*+\|)? ++\S++|\d\S{0,20}+) $")
_KERAS = re.compile(r" *+(\d++)/(\d++|Unknown) (?:━|\[[=>.]++\]|- \d++s|\d++s )")
_NOT_LETTERS = re.compile(r"[\W\d]+|(?<=\d)e")


class Line(NamedTuple):
    text: str
    redrawn: bool = False  # One state of a progress bar.
    ends_bar: bool = False  # The bar is complete, and stays as it is.
    keras: bool = False


def plain(data: bytes) -> str:
    """A piece of a log as text, without colours, and with each redraw of a progress bar on its own line."""
    text = _ESCAPES.sub("", data.decode(errors="replace"))
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\b", "").replace("\0", "")


def quoted(line: str, position: int = 0) -> str:
    """A line for a message: the part around `position`, if it is long."""
    start = max(0, min(position - 60, len(line) - 140))
    shown = " ".join(line[start : start + 140].split())
    return f'"{"…" if start else ""}{shown}{"…" if start + 140 < len(line) else ""}"'


class WholeLines:
    """Holds back the end of a stream until its line is complete, in bounded memory."""

    def __init__(self) -> None:
        self._pending = b""

    def feed(self, data: bytes) -> bytes:
        data = self._pending + data
        # A carriage return at the very end may be half of a Windows line end.
        cut = max(data.rfind(b"\n"), data.rstrip(b"\r").rfind(b"\r")) + 1
        if len(data) - cut > MAX_LINE:
            cut = data.rfind(b" ", len(data) - MAX_LINE) + 1 or len(data)
        self._pending = data[cut:]
        return data[:cut]

    def finish(self) -> bytes:
        data, self._pending = self._pending, b""
        return data


class Screen:
    """Follows the cursor far enough to know which text is a state of a progress bar."""

    def __init__(self) -> None:
        self._covered = ""  # The hand-made progress line that the next text is written over.

    def lines(self, data: bytes) -> Iterator[Line]:
        *ended, rest = data.decode(errors="replace").split("\n")
        for row in ended:
            yield from self._row(row.rstrip("\r"))
            self._covered = ""
        yield from self._row(rest)

    def _row(self, row: str) -> Iterator[Line]:
        if row.startswith(OWN_MARK) and row.isprintable():  # Reports may come by the thousand.
            yield Line(row)
            return
        states = _BACK.split(row)
        for number, state in enumerate(states, 1):
            text, mark, own = _ESCAPES.sub("", state).replace("\0", "").partition(OWN_MARK)
            if text.strip():
                yield from self._state(text, stays=number == len(states))
            elif text:
                self._covered = ""
            if mark:
                yield Line(mark + own)

    def _state(self, text: str, stays: bool) -> Iterator[Line]:
        if clock := _TQDM_CLOCK.search(text):
            # tqdm leaves the cursor after its bar, so the program's next line begins there.
            head, after = text[: clock.start()], text[clock.end() :]
            meter = _TQDM_METER.search(head)
            bar = f"{head[: meter.start()] if meter else head}[…{clock[1]}]"
            yield Line(bar, True, stays and not (meter and meter[1] not in (None, "100")))
            if after.strip():
                yield Line(after, not stays)
        elif steps := _KERAS.match(text):
            # Keras's last state is the summary of an epoch, and no batch's figure.
            yield Line(text, not (stays and steps[1] == steps[2]), keras=True)
        elif not stays:
            self._covered = text
            yield Line(text, True)
        else:
            again = bool(self._covered) and _NOT_LETTERS.sub("", text) == _NOT_LETTERS.sub("", self._covered)
            yield Line(text, again, again)
