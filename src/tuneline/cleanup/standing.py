"""What will run again by itself: schedules, the Katib UI's templates, and all that is on a KFP server."""

import json

from tuneline.cleanup.base import Survey
from tuneline.errors import TunelineError
from tuneline.holds import ENVIRONMENTS, PINS
from tuneline.kubeflow.schedules.ticks import ScheduleFolder
from tuneline.runtime.trial_terms import TemplateFolder
from tuneline.settings import Settings

_ENDED = ("SUCCEEDED", "FAILED", "SKIPPED", "CANCELED")


def survey_schedules(survey: Survey) -> None:
    for folder in ScheduleFolder.all(store := survey.store):
        try:
            schedule, last = folder.schedule(), folder.last_tick()
        except TunelineError as error:
            survey.lose_sight(str(error))
            continue
        if schedule:
            survey.need_all_in(schedule.to_bytes().decode())
            survey.needed |= {ENVIRONMENTS} if schedule.settings.backend != "local" else set()
        for number in store.children(f"{folder.prefix}/ticks") if last else ():
            prefix = f"{folder.prefix}/ticks/{number}"
            if (
                last
                and prefix < folder.tick_prefix(last.number)
                and survey.is_old(entries := store.entries(prefix))
            ):
                survey.offer("pipeline runs", prefix, prefix, entries)


def survey_templates(survey: Survey) -> None:
    for name in survey.store.children(TemplateFolder.ROOT):
        survey.need_all_in(survey.text_of(f"{TemplateFolder.ROOT}/{name}/run.json"))
        survey.needed.add(ENVIRONMENTS)


def survey_server(survey: Survey, settings: Settings) -> None:
    """What this tuneline sends to a server is pinned. What release 0.1.0 sent can only be seen there."""
    if pins := survey.store.list(PINS):
        survey.notes.append(
            f"{len(pins)} things are kept for compiled, uploaded or scheduled pipelines. To release one, "
            f"remove its file from {survey.store.uri(PINS)}."
        )
    if settings.kfp_host:
        try:
            survey.need_all_in(text := _all_on_server(settings))
        except TunelineError as error:
            survey.lose_sight(f"{error} Mend that.")
        else:
            survey.needed |= {ENVIRONMENTS} if "TUNELINE_RECIPE" in text else set()
    elif settings.store_claim or not survey.store.folder:
        survey.notes.append(
            "If tuneline 0.1.0 uploaded or scheduled a pipeline with this store, set kfp_host first, or its "
            "code counts as unused."
        )


def _all_on_server(settings: Settings) -> str:
    from tuneline.kubeflow.client import uploaded
    from tuneline.kubeflow.client.server import Server

    server = Server(settings)
    schedules = server.api.recurring_runs.recurring_run_service_list_recurring_runs
    runs = list(server.rows(server.api.runs.run_service_list_runs, "runs", **server.scope))
    rows = [*server.rows(schedules, "recurringRuns", **server.scope)]
    rows += [run for run in runs if run.get("state") not in _ENDED]
    # `schedule list` shows what each one's last run decided.
    runs.sort(key=lambda run: run.get("created_at", ""))
    last = {run["recurring_run_id"]: run["run_id"] for run in runs if run.get("recurring_run_id")}
    rows.append(last)
    for pipeline in uploaded.pipelines(server):
        rows += [
            uploaded.documents(server, each) for each in uploaded.versions(server, pipeline["pipeline_id"])
        ]
    return json.dumps(rows)
