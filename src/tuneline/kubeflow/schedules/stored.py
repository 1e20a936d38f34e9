"""Schedules in the store, for `tuneline schedule serve` to run."""

import os
import time
from typing import Any

from tuneline.damage import despite_damage
from tuneline.errors import NotFound
from tuneline.kubeflow.client.cron import Timetable
from tuneline.kubeflow.client.pipeline_status import PipelineStatus, Schedule
from tuneline.kubeflow.compile.pipeline_spec import Spec
from tuneline.kubeflow.schedules.ticks import ScheduleFolder, StoredSchedule, last_due
from tuneline.records import State
from tuneline.settings import Settings
from tuneline.store import Store


class StoredSchedules:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.store = Store.open(settings)

    def create(self, name: str, spec: Spec, parameters: dict[str, Any], timetable: Timetable) -> None:
        schedule = StoredSchedule(
            name=name,
            pipeline=spec.name,
            spec=spec.to_yaml(),
            parameters=parameters,
            timetable=timetable,
            settings=self.settings,
            cwd=os.getcwd(),
            created=time.time(),
        )
        ScheduleFolder(self.store, name).save(schedule)

    def get(self, name: str) -> Schedule:
        folder = ScheduleFolder(self.store, name)
        return _describe(folder, folder.existing())

    def all(self) -> list[Schedule]:
        schedules = []
        for folder in ScheduleFolder.all(self.store):
            with despite_damage(self.store):
                if found := folder.schedule():
                    schedules.append(_describe(folder, found))
        return schedules

    def pause(self, name: str) -> None:
        self._existing(name).pause(time.time())

    def resume(self, name: str) -> None:
        self._existing(name).resume()

    def delete(self, name: str) -> None:
        self._existing(name).delete()

    def logs(self, name: str) -> str:
        folder = self._existing(name)
        if (tick := folder.last_tick()) is None:
            raise NotFound(
                f"The schedule {name} has not run yet. Its runs are started by: tuneline schedule serve"
            )
        chunks = self.store.list(f"{folder.tick_prefix(tick.number)}/log")
        return b"".join(map(self.store.get, chunks)).decode(errors="replace")

    def _existing(self, name: str) -> ScheduleFolder:
        """A damaged schedule counts, so that it can be deleted and its log read."""
        folder = ScheduleFolder(self.store, name)
        if not folder.exists():
            raise folder.not_found()
        return folder


def _describe(folder: ScheduleFolder, schedule: StoredSchedule) -> Schedule:
    tick, last_run = folder.last_tick(), None
    if tick:
        result = folder.result(tick)
        outcome = result.model_dump(exclude={"format", "finished"}) if result else {"state": State.RUNNING}
        last_run = PipelineStatus(
            id=str(tick.number), pipeline=schedule.pipeline, created=tick.started, **outcome
        )
    return Schedule.of(
        schedule.timetable,
        last_due(schedule, tick),
        name=schedule.name,
        pipeline=schedule.pipeline,
        paused=folder.paused(),
        last_run=last_run,
    )
