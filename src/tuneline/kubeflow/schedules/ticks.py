"""Schedules kept in the store, and the record of each time that one fired (a tick).

Ticks are numbered and created only if absent, and tick n + 1 only once tick n has a result. So however
many servers look at a store, a due time runs once, and two runs of one schedule never overlap.
"""

from typing import Any

from pydantic import Field

from tuneline.errors import NotFound
from tuneline.kubeflow.client.cron import Timetable
from tuneline.records import Marker, Record, State
from tuneline.settings import Settings
from tuneline.store import Store, safe_name

KEPT_TICKS = 100
MAX_ATTEMPTS = 3
MARK_VARIABLE = "TUNELINE_TICK"


class StoredSchedule(Record):
    name: str
    pipeline: str
    spec: str  # The compiled pipeline.
    parameters: dict[str, Any]
    timetable: Timetable
    settings: Settings
    cwd: str
    created: float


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
        return [cls(store, name) for name in store.children("schedules") if not name.startswith(".")]

    def tick_prefix(self, number: int) -> str:
        return f"{self.prefix}/ticks/{number:09}"

    def schedule(self) -> StoredSchedule | None:
        return StoredSchedule.read(self.store, self._key)

    def existing(self) -> StoredSchedule:
        if schedule := self.schedule():
            return schedule
        raise NotFound(
            f"No schedule {self.name!r} is in {self.store.url}. See them with: tuneline schedule list"
        )

    def save(self, schedule: StoredSchedule) -> None:
        schedule.write(self.store, self._key)
        self.resume()

    def paused(self) -> bool:
        return self.store.exists(self._paused_key)

    def pause(self, now: float) -> None:
        Marker(time=now).write(self.store, self._paused_key)

    def resume(self) -> None:
        self.store.delete(self._paused_key)

    def delete(self) -> None:
        self.store.delete(self._key)
        self.tidy()

    def last_tick(self) -> Tick | None:
        # A folder with no record is left by a process that was killed as it claimed.
        found = (Tick.read(self.store, f"{self.tick_prefix(n)}/tick.json") for n in reversed(self._numbers()))
        return next(filter(None, found), None)

    def claim(self, tick: Tick) -> bool:
        return tick.create(self.store, f"{self.tick_prefix(tick.number)}/tick.json")

    def beat(self, tick: Tick, now: float) -> None:
        Marker(time=now).write(self.store, f"{self.tick_prefix(tick.number)}/alive.json")

    def last_beat(self, tick: Tick) -> float:
        marker = Marker.read(self.store, f"{self.tick_prefix(tick.number)}/alive.json")
        return marker.time if marker else tick.started

    def result(self, tick: Tick) -> TickResult | None:
        return TickResult.read(self.store, f"{self.tick_prefix(tick.number)}/result.json")

    def commit(self, tick: Tick, result: TickResult) -> bool:
        return result.create(self.store, f"{self.tick_prefix(tick.number)}/result.json")

    def tidy(self) -> None:
        """Remove old ticks. A deleted schedule's stay while one runs, so that no namesake overlaps it."""
        last = self.last_tick()
        if not self.store.exists(self._key) and (last is None or self.result(last)):
            self.store.delete_tree(self.prefix)
        for number in self._numbers()[:-KEPT_TICKS]:
            self.store.delete_tree(self.tick_prefix(number))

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
