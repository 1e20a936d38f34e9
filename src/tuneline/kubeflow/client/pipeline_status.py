"""What callers are told about a pipeline's run and about a schedule."""

import time
from itertools import islice
from typing import Any, Self

from pydantic import Field

from tuneline.kubeflow.client.cron import Timetable
from tuneline.kubeflow.client.server import Json, Server, timestamp
from tuneline.kubeflow.compile.pipeline_spec import ANNOUNCER
from tuneline.kubeflow.verdicts import Verdict
from tuneline.records import Model, State

_STATES = {
    "RUNNING": State.RUNNING,
    "CANCELING": State.RUNNING,
    "SUCCEEDED": State.SUCCEEDED,
    "FAILED": State.FAILED,
    "SKIPPED": State.SKIPPED,
    "CANCELED": State.CANCELLED,
}


class Step(Model):
    name: str
    state: State


class PipelineStatus(Model):
    """One run of a pipeline. KFP's API gives `steps` and no `outputs`; a local run gives the reverse.

    `decisions` tell what became of each model that it checked or judged.
    """

    id: str | None = None
    pipeline: str
    state: State
    reason: str | None = None
    message: str = ""
    created: float
    url: str | None = None
    steps: list[Step] = Field(default_factory=list)
    outputs: dict[str, Any] = Field(default_factory=dict)
    decisions: list[Verdict] = Field(default_factory=list)


class Schedule(Model):
    """`next_runs` are the next three due times, in ISO 8601; one in the past is a run that is owed.

    `version` is that of an uploaded pipeline.
    """

    name: str
    pipeline: str
    version: str | None = None
    when: str
    timezone: str
    paused: bool
    next_runs: list[str]
    last_run: PipelineStatus | None = None
    url: str | None = None

    @classmethod
    def of(cls, timetable: Timetable, since: float, *, paused: bool, **fields: Any) -> Self:
        first = next(timetable.after(since))
        times = [first, *islice(timetable.after(timetable.latest_due(since, time.time()) or first), 2)]
        upcoming = [] if paused else [timetable.local(due).isoformat(timespec="seconds") for due in times]
        return cls(
            when=str(timetable), timezone=timetable.timezone, paused=paused, next_runs=upcoming, **fields
        )


def read_run(run: Json, server: Server, *, cancelled: bool = False) -> PipelineStatus:
    """Interpret KFP's account of a run. `cancelled` says that the caller saw it being terminated."""
    sent: Json = run.get("pipeline_spec") or {}
    spec: Json = sent.get("pipeline_spec") or sent
    steps = _steps(run, spec)
    state = _STATES.get(run.get("state", ""), State.PENDING)
    history = [entry.get("state") for entry in (*run.get("state_history", []), run)]
    reason, message = None, ""
    # A terminated run passes through CANCELING, and then takes Argo's word for it: FAILED.
    if state is State.CANCELLED or (state is State.FAILED and (cancelled or "CANCELING" in history)):
        state, reason, message = State.CANCELLED, "Cancelled", "The run was terminated."
    elif state is State.FAILED:
        failed = ", ".join(step.name for step in steps if step.state is State.FAILED)
        cause = f"The step {failed} failed." if failed else "The run failed before or between its steps."
        reason, message = "StepFailed", f"{cause} {run.get('error', {}).get('message', '')}".strip()
    elif history[-1] == "CANCELING":
        reason, message = "Cancelling", "The run is being terminated."
    for step in steps:
        if state.final and step.state is State.PENDING:
            step.state = State.SKIPPED
        elif state is State.SUCCEEDED and step.state is State.RUNNING:
            step.state = State.SUCCEEDED
        elif state is State.CANCELLED and step.state in (State.RUNNING, State.FAILED):
            step.state = State.CANCELLED
    return PipelineStatus(
        id=run["run_id"],
        pipeline=spec.get("pipelineInfo", {}).get("name") or run["display_name"],
        state=state,
        reason=reason,
        message=message,
        created=timestamp(run["created_at"]),
        url=server.link(f"runs/details/{run['run_id']}"),
        steps=steps,
    )


def _steps(run: Json, spec: Json) -> list[Step]:
    """KFP lists every node of Argo's workflow: drivers, groups and retries as well as the steps."""
    components = spec.get("components", {})
    names = {
        name
        for group in (spec.get("root", {}), *components.values())
        for name, task in group.get("dag", {}).get("tasks", {}).items()
        if "dag" not in components.get(task["componentRef"]["name"], {}) and name != ANNOUNCER
    }
    nodes = run.get("run_details", {}).get("task_details", [])
    rows = [row for row in nodes if row.get("display_name") in names]
    rows.sort(key=lambda row: row.get("start_time", ""))
    return [
        Step(name=row["display_name"], state=_STATES.get(row.get("state"), State.PENDING)) for row in rows
    ]
