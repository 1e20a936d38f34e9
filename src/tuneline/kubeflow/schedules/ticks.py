"""Schedules kept in the store, and the record of each time that one fired (a tick).

Ticks are numbered and created only if absent, and tick n + 1 only once tick n has a result. So however
many servers look at a store, a due time runs once, and two runs of one schedule never overlap.
All but a heartbeat and the log is on the disk before its write returns.
"""

from typing import Any, TypeVar

from pydantic import Field, field_validator

from tuneline.damage import despite_damage, is_damage
from tuneline.errors import NotFound, SetupError
from tuneline.files import warn_once
from tuneline.kubeflow.client.cron import Timetable
from tuneline.kubeflow.verdicts import Verdict
from tuneline.records import Marker, Record, State
from tuneline.settings import Settings
from tuneline.store import Store, is_safe_name, safe_name
from tuneline.webhooks import post

KEPT_TICKS = 100
MAX_ATTEMPTS = 3
MARK_VARIABLE = "TUNELINE_TICK"
R = TypeVar("R", bound=Record)


class StoredSchedule(Record):
    name: str
    pipeline: str
    spec: str  # The compiled pipeline.
    parameters: dict[str, Any]
    timetable: Timetable
    settings: Settings
    cwd: str
    created: float

    @field_validator("timetable")
    @classmethod
    def _can_be_followed(cls, timetable: Timetable) -> Timetable:
        Timetable.parse(timetable.cron, timetable.every, timetable.timezone)
        return timetable


class Tick(Record):
    """One process's claim to run a schedule."""

    number: int
    due: float
    attempt: int = 1
    started: float
    host: str
    pid: int
    mark: str  # In the environment of the tick's processes: a pid alone may have been reused.


class TickResult(Record):
    state: State
    reason: str | None = None
    message: str = ""
    finished: float
    outputs: dict[str, Any] = Field(default_factory=dict)
    decisions: list[Verdict] = Field(default_factory=list)


class ScheduleFolder:
    """The keys of one schedule, and the records under them."""

    def __init__(self, store: Store, name: str) -> None:
        self.store = store
        self.name = safe_name(name, "schedule name")
        self.prefix = f"schedules/{name}"
        self._key = f"{self.prefix}/schedule.json"
        self._paused_key = f"{self.prefix}/paused.json"

    @classmethod
    def all(cls, store: Store) -> list["ScheduleFolder"]:
        names = [name for name in store.children("schedules") if not name.startswith(".")]
        for name in names:
            if not is_safe_name(name):
                warn_once(f"{store.uri('schedules')}/{name} is left out: no schedule can have that name.")
        return [cls(store, name) for name in names if is_safe_name(name)]

    def tick_prefix(self, number: int) -> str:
        return f"{self.prefix}/ticks/{number:09}"

    def schedule(self) -> StoredSchedule | None:
        try:
            return StoredSchedule.read(self.store, self._key)
        except SetupError as error:
            if not is_damage(error):
                raise
        raise SetupError(
            f"{self.store.uri(self._key)} is damaged. Create the schedule {self.name} again, or delete it.",
            reason="DamagedRecord",
        )

    def exists(self) -> bool:
        return self.store.exists(self._key)

    def existing(self) -> StoredSchedule:
        if schedule := self.schedule():
            return schedule
        raise self.not_found()

    def not_found(self) -> NotFound:
        return NotFound(
            f"No schedule {self.name!r} is in {self.store.url}. See them with: tuneline schedule list"
        )

    def save(self, schedule: StoredSchedule) -> None:
        schedule.write(self.store, self._key, durable=True)
        self.resume()

    def paused(self) -> bool:
        return self.store.exists(self._paused_key)

    def pause(self, now: float) -> None:
        Marker(time=now).write(self.store, self._paused_key, durable=True)

    def resume(self) -> None:
        self.store.delete(self._paused_key)
        self.store.sync(self._key)  # And with it, the folder that has lost a name.

    def delete(self) -> None:
        self.store.delete(self._key)
        self.store.sync(self.prefix)
        self.tidy()

    def last_tick(self) -> Tick | None:
        # A folder with no record is left by a process that was killed as it claimed.
        return next(filter(None, map(self._tick, reversed(self._numbers()))), None)

    def claim(self, tick: Tick) -> bool:
        return tick.create(self.store, f"{self.tick_prefix(tick.number)}/tick.json", durable=True)

    def beat(self, tick: Tick, now: float) -> None:
        Marker(time=now).write(self.store, f"{self.tick_prefix(tick.number)}/alive.json")

    def last_beat(self, tick: Tick) -> float:
        with despite_damage(self.store, lambda _: None):  # A power cut can empty it.
            if marker := Marker.read(self.store, f"{self.tick_prefix(tick.number)}/alive.json"):
                return marker.time
        return tick.started

    def result(self, tick: Tick) -> TickResult | None:
        message = "The record of how its last run ended is damaged."
        unknown = TickResult(
            state=State.FAILED, reason="DamagedRecord", message=message, finished=tick.started
        )
        return self._read_or(
            unknown, f"{self.tick_prefix(tick.number)}/result.json", "The run counts as failed"
        )

    def commit(self, tick: Tick, result: TickResult, webhook: str | None = None) -> bool:
        """Store how a run ended, unless another has. So only one tells the webhook of a failure."""
        key = f"{self.tick_prefix(tick.number)}/result.json"
        first = result.create(self.store, key, durable=True)
        if first and result.state is State.FAILED:
            text = f"Run {tick.number} of the schedule {self.name} has failed. {result.message}"
            facts: dict[str, Any] = {"schedule": self.name, "run": tick.number, "reason": result.reason}
            post(webhook, "schedule.failed", f"{text}\nSee: tuneline schedule logs {self.name}", **facts)
        return first

    def tidy(self) -> None:
        """Remove old ticks. A deleted schedule's stay while one runs, so that no namesake overlaps it."""
        last = self.last_tick()
        if not self.exists() and (last is None or self.result(last)):
            self.store.delete_tree(self.prefix)
        for number in self._numbers()[:-KEPT_TICKS]:
            self.store.delete_tree(self.tick_prefix(number))

    def _tick(self, number: int) -> Tick | None:
        unknown = Tick(number=number, due=0, started=0, host="an unknown machine", pid=0, mark="")
        return self._read_or(unknown, f"{self.tick_prefix(number)}/tick.json", "Its time may run again")

    def _read_or(self, unknown: R, key: str, consequence: str) -> R | None:
        """A damaged record of one run must not stop all the later ones."""
        try:
            return unknown.read(self.store, key)
        except SetupError as error:
            if not is_damage(error):
                raise
        warn_once(f"{self.store.uri(key)} is damaged. {consequence}.")
        return unknown

    def _numbers(self) -> list[int]:
        return [int(name) for name in self.store.children(f"{self.prefix}/ticks") if name.isdecimal()]


def last_due(schedule: StoredSchedule, last: Tick | None) -> float:
    """The moment from which a schedule's next due time is counted."""
    return max(schedule.created, last.due if last else 0)


def owed(folder: ScheduleFolder, now: float) -> dict[str, Any] | None:
    """The number, due time and attempt of the tick that should start now, if there is one."""
    schedule, last = folder.schedule(), folder.last_tick()
    result = last and folder.result(last)
    if schedule is None or (last and not result) or folder.paused():
        return None
    number = last.number + 1 if last else 1
    if due := schedule.timetable.latest_due(last_due(schedule, last), now):
        return {"number": number, "due": due, "attempt": 1}
    cut_short = result and result.reason in ("Lost", "ServerStopped")
    if last and cut_short and last.attempt < MAX_ATTEMPTS and last.due > schedule.created:
        return {"number": number, "due": last.due, "attempt": last.attempt + 1}
    return None
