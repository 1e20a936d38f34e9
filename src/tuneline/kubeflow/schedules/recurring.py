"""Schedules on a Kubeflow Pipelines server, where each is a recurring run."""

import json
import os
from contextlib import suppress

from tuneline.damage import is_damage
from tuneline.errors import NotFound, SetupError, did_you_mean
from tuneline.files import warn
from tuneline.kubeflow.client.cron import Timetable, to_kfp
from tuneline.kubeflow.client.pipeline_status import PipelineStatus, Schedule
from tuneline.kubeflow.client.preparation import Launch
from tuneline.kubeflow.client.run_reader import RunReader
from tuneline.kubeflow.client.server import Json, Server, timestamp
from tuneline.kubeflow.client.step_pods import RunPods

# A recurring run is tuneline's if its description starts so. No other is listed, replaced or deleted.
_MARK = "tuneline schedule "


class RecurringRuns:
    def __init__(self, server: Server) -> None:
        self.server = server
        self.api = server.api.recurring_runs

    def create(self, name: str, launch: Launch, timetable: Timetable) -> None:
        """KFP cannot change a recurring run, so a new one is made before the old one is deleted."""
        notes = {"pipeline": launch.pipeline, **timetable.model_dump(exclude_none=True)}
        notes |= {"id": os.urandom(4).hex()} | ({"version": launch.version} if launch.version else {})
        description = _MARK + json.dumps(notes)
        trigger: Json = {"periodic_schedule": {"interval_second": str(timetable.every)}}
        if timetable.cron:
            trigger = {"cron_schedule": {"cron": to_kfp(timetable.cron)}}
        body = {
            "display_name": name,
            "description": description,
            "experiment_id": self.server.experiment(launch.pipeline),
            "trigger": trigger,
            "mode": "ENABLE",
            "no_catchup": True,
            "max_concurrency": "1",
            **launch.fields,
            **self.server.scope,
        }
        older = self._rows(name)

        def find() -> Json | None:
            return next((row for row in self._rows(name) if row["description"] == description), None)

        self.server.ensure(find, self.api.recurring_run_service_create_recurring_run, body)
        for row in older:
            self._delete(row)

    def get(self, name: str) -> Schedule:
        return self._describe(self._existing(name)[-1])

    def all(self) -> list[Schedule]:
        schedules = []
        for row in self._rows():
            try:
                schedules.append(self._describe(row))
            except SetupError as error:
                if not is_damage(error):
                    raise
                warn(str(error))
        return sorted(schedules, key=lambda schedule: schedule.name)

    def pause(self, name: str) -> None:
        for row in self._existing(name):
            self.server.call(self.api.recurring_run_service_disable_recurring_run, row["recurring_run_id"])

    def resume(self, name: str) -> None:
        newest = self._existing(name)[-1]
        self.server.call(self.api.recurring_run_service_enable_recurring_run, newest["recurring_run_id"])

    def delete(self, name: str) -> None:
        for row in self._existing(name):
            self._delete(row)

    def logs(self, name: str) -> str:
        if not (last := self._last_run(self._existing(name)[-1])[0]):
            raise NotFound(
                f"The schedule {name} has not run yet. See when it will with: tuneline schedule list"
            )
        instead = f"See {last.url or 'the run in the UI of Kubeflow Pipelines'}"
        if self.server.settings.backend != "kubernetes":
            raise SetupError(
                f"The logs are in the steps' pods. Add --backend kubernetes to read them. {instead}"
            )
        run = RunPods(self.server, str(last.id)).argo
        if last.state.final and not run.pods():
            raise NotFound(
                f"The namespace {run.cluster.namespace} has no pod of the last run any more. {instead}"
            )
        return run.logs()

    def _delete(self, row: Json) -> None:
        last, _ = self._last_run(row)
        if last and not last.state.final:
            warn(f"A run of {row['display_name']} goes on. To stop it: tuneline pipeline cancel {last.id}")
        # By default Kubernetes would delete the schedule's runs with it, the one in progress too.
        with suppress(NotFound):
            delete = self.api.recurring_run_service_delete_recurring_run
            self.server.call(delete, row["recurring_run_id"], propagation_policy="ORPHAN")

    def _rows(self, name: str | None = None) -> list[Json]:
        """Oldest first. Two share a name only if replacing one was interrupted."""
        method, where = self.api.recurring_run_service_list_recurring_runs, name and {"display_name": name}
        rows = self.server.rows(
            method, "recurringRuns", where or None, sort_by="created_at", **self.server.scope
        )
        return [row for row in rows if row.get("description", "").startswith(_MARK)]

    def _existing(self, name: str) -> list[Json]:
        if rows := self._rows(name):
            return rows
        hint = did_you_mean(name, (row["display_name"] for row in self._rows()))
        raise NotFound(
            f"No schedule {name!r} is on {self.server.host}.{hint} See them with: tuneline schedule list"
        )

    def _last_run(self, row: Json) -> tuple[PipelineStatus | None, float]:
        """The newest run, if any, and the moment from which KFP counts the next due time."""
        runs = self.server.rows(
            self.server.api.runs.run_service_list_runs,
            "runs",
            {"recurring_run_id": row["recurring_run_id"]},
            sort_by="created_at desc",
            page_size=1,
            **self.server.scope,
        )
        if run := next(runs, None):
            status = RunPods(self.server, run["run_id"]).explain(RunReader(self.server).read(run))
            return status, timestamp(run.get("scheduled_at") or run["created_at"])
        return None, timestamp(row["created_at"])

    def _describe(self, row: Json) -> Schedule:
        try:
            notes = json.loads(row["description"].removeprefix(_MARK))
            written, pipeline = Timetable.model_validate(notes), str(notes["pipeline"])
            timetable = Timetable.parse(written.cron, written.every, written.timezone)
        except (ValueError, KeyError):
            raise SetupError(
                f"The description of the recurring run {row['display_name']} on {self.server.host} is "
                "damaged. Create the schedule again, or delete it.",
                reason="DamagedRecord",
            ) from None
        last_run, since = self._last_run(row)
        return Schedule.of(
            timetable,
            since,
            name=row["display_name"],
            pipeline=pipeline,
            version=notes.get("version"),
            paused=row.get("status") == "DISABLED",
            last_run=last_run,
            url=self.server.link(f"recurringrun/details/{row['recurring_run_id']}"),
        )
