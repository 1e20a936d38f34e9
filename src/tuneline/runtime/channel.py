"""The two pipes between `report()` and the runner. It imports little, since the user's process loads it.

They are named pipes, so any Python that the task starts can find them, through a shell or a launcher too.
"""

import json
import os
from collections.abc import Iterator
from typing import NamedTuple

VARIABLE = "TUNELINE_CHANNEL"
_REPLY_BYTES = 128  # A fixed size, so that each of several waiting processes reads exactly one.
_READ_BYTES = 1 << 16
_to_json = json.JSONEncoder(check_circular=False).encode


class Report(NamedTuple):
    step: float | None
    time: float
    values: dict[str, float]
    waits: bool = False
    position: int = 0  # Of its task, within a pack.
    late: bool = False  # The trainer has gone on though it was told to end.


class Reply(NamedTuple):
    """Whether to go on; and if so, the step or the number of the objective's reports until it next waits."""

    go_on: bool = True
    until: float | None = None
    reports: int | None = None


class Sender:
    """The task's end. `address` is the value of `VARIABLE`."""

    def __init__(self, address: str) -> None:
        self.address = address
        self._stem, self._objective, *terms = json.loads(address)
        self._terms = Reply(*terms)
        # Without a runner to read it, opening fails at once instead of waiting for one.
        self._reports = os.open(f"{self._stem}.reports", os.O_WRONLY | os.O_NONBLOCK)
        os.set_blocking(self._reports, True)

    @property
    def go_on(self) -> bool:
        """False once the trial has been paused or stopped."""
        return self._terms.go_on

    def waits_at(self, step: float | None) -> bool:
        """Whether the objective's next report, at this step, must wait for a reply."""
        _, until, reports = self._terms
        return reports == 1 or (step is not None and until is not None and step >= until)

    def may_pause_at(self, step: float | None) -> bool:
        """Whether the reply to a report that waits at this step may be a pause."""
        return step is None or (self._terms.until is not None and step >= self._terms.until)

    def must_wait(self, step: float | None, values: dict[str, float]) -> bool:
        return self._objective in values and self.waits_at(step)

    def send(self, report: Report) -> None:
        """Pass a report on, and return once it has its reply, if it waits for one."""
        data = f"{_to_json(report)}\n".encode()
        while data:
            data = data[os.write(self._reports, data) :]
        if report.waits:
            self._terms = self._await_reply()
        elif self._terms.reports and self._objective in report.values:
            self._terms = self._terms._replace(reports=self._terms.reports - 1)

    def close(self) -> None:
        os.close(self._reports)

    def _await_reply(self) -> Reply:
        replies = os.open(f"{self._stem}.replies", os.O_RDONLY | os.O_NONBLOCK)
        try:
            os.set_blocking(replies, True)
            data = os.read(replies, _REPLY_BYTES)
        finally:
            os.close(replies)
        return Reply(*json.loads(data)) if data else Reply(go_on=False)  # Or else the runner has died.


class Receiver:
    """The runner's end, for one child."""

    def __init__(self, parent: os.PathLike[str]) -> None:
        self._stem = os.path.join(parent, os.urandom(6).hex())
        self._reports, self._replies = (self._open(name) for name in ("reports", "replies"))
        self._unfinished = b""

    def fileno(self) -> int:
        return self._reports

    def address(self, objective: str | None, terms: Reply) -> str:
        return json.dumps([self._stem, objective, *terms])

    def read(self) -> Iterator[Report]:
        """The reports that have come, without waiting for more."""
        try:
            data = os.read(self._reports, _READ_BYTES)
        except BlockingIOError:
            return
        *lines, self._unfinished = (self._unfinished + data).split(b"\n")
        for line in lines:
            try:
                yield Report(*json.loads(line.decode()))
            except (ValueError, TypeError):
                continue  # Its process was killed half-way through the line.

    def reply(self, reply: Reply) -> None:
        os.write(self._replies, json.dumps(reply).encode().ljust(_REPLY_BYTES))

    def close(self) -> None:
        os.close(self._reports)
        os.close(self._replies)

    def _open(self, name: str) -> int:
        path = f"{self._stem}.{name}"
        os.mkfifo(path, 0o600)
        return os.open(path, os.O_RDWR | os.O_NONBLOCK)  # With both ends held, processes may come and go.
