"""A search as an MLflow run, with a child run for each trial. Tags tell them from all others."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag, ViewType
from mlflow.entities import Run as MlflowRun

from tuneline.records import RunStatus, State, TaskStatus
from tuneline.trackers.base import Point, best_points
from tuneline.tuning.search_run import SearchRun

_SEARCH, _TRIAL, _PARENT = "tuneline.search", "tuneline.trial", "mlflow.parentRunId"
_ENDS = {State.SUCCEEDED: "FINISHED", State.EARLY_STOPPED: "FINISHED", State.FAILED: "FAILED"}
_LONGEST = 5000  # Of a parameter or a tag.


@dataclass
class _Entry:
    found: MlflowRun
    written: set[tuple[str, int, str]] | None  # None until the server has been asked.


class MlflowJournal:
    def __init__(self, run: SearchRun) -> None:
        self._client = MlflowClient()
        self._experiment = os.environ.get("MLFLOW_EXPERIMENT_ID") or self._named_experiment()
        mark = f"{run.id} {run.created!r}"  # An id may be used again once it is deleted.
        if found := next(self._tagged(_SEARCH, mark), None):
            self._parent = _Entry(found, None)
        else:
            self._parent = self._create(run.id, run.created, {_SEARCH: mark})
        self._parent_id = self._parent.found.info.run_id
        children = self._tagged(_PARENT, self._parent_id)
        self._trials = {each.data.tags.get(_TRIAL): _Entry(each, None) for each in children}
        self._params = {
            "algorithm": run.spec.algorithm,
            run.spec.objective.direction: run.spec.objective.name,
        }

    def write_trial(self, trial: TaskStatus, points: list[Point]) -> None:
        if trial.name not in self._trials:
            tags = {_PARENT: self._parent_id, _TRIAL: trial.name}
            self._trials[trial.name] = self._create(trial.name, trial.started, tags)
        # MLflow holds parameters as text, so one tag has them with their types.
        tags = {"tuneline.params": json.dumps(trial.params), "tuneline.message": trial.message}
        self._write(self._trials[trial.name], trial, points, trial.params, tags)

    def write_search(self, status: RunStatus) -> None:
        tags = {"tuneline.message": status.message}
        if best := status.best_task:  # As tags, since a parameter cannot change when the winner does.
            tags |= {"tuneline.best_trial": best.name, "tuneline.best_params": json.dumps(best.params)}
            if entry := self._trials.get(best.name):
                tags["tuneline.best_run_id"] = entry.found.info.run_id
        self._write(self._parent, status, best_points(status), self._params, tags)

    def _write(
        self,
        entry: _Entry,
        now: TaskStatus | RunStatus,
        points: list[Point],
        params: Mapping[str, object],
        tags: dict[str, str],
    ) -> None:
        client, run_id = self._client, entry.found.info.run_id
        if entry.found.info.lifecycle_stage != "active":  # Someone has deleted it.
            return
        if entry.written is None:
            histories = (client.get_metric_history(run_id, name) for name in entry.found.data.metrics)
            entry.written = {
                (each.key, each.step, repr(each.value)) for history in histories for each in history
            }
        new = {
            key: Metric(key[0], value, round(time * 1000), step)
            for name, step, value, time in points
            if (key := (_name(name), step, repr(float(value)))) not in entry.written
        }
        texts = {name: each if isinstance(each, str) else json.dumps(each) for name, each in params.items()}
        tags["tuneline.state"] = now.state.value
        client.log_batch(
            run_id,
            list(new.values()),
            [Param(_name(name), text[:_LONGEST]) for name, text in texts.items()],
            [RunTag(name, text[:_LONGEST]) for name, text in tags.items()],
        )
        entry.written |= new.keys()
        if now.state.final:
            client.set_terminated(run_id, _ENDS.get(now.state, "KILLED"), _milliseconds(now.finished))
        elif entry.found.info.status != "RUNNING":  # It has been resumed.
            client.update_run(run_id, "RUNNING")

    def _create(self, name: str, started: float | None, tags: dict[str, str]) -> _Entry:
        return _Entry(self._client.create_run(self._experiment, _milliseconds(started), tags, name), set())

    def _tagged(self, tag: str, value: str) -> Iterator[MlflowRun]:
        token = None
        while True:
            query = f"tags.`{tag}` = '{value}'"
            page = self._client.search_runs([self._experiment], query, ViewType.ALL, page_token=token)
            yield from page
            if not (token := page.token):
                return

    def _named_experiment(self) -> str:
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or "Default"
        found = self._client.get_experiment_by_name(name)
        return str(found.experiment_id if found else self._client.create_experiment(name))


def _name(name: str) -> str:
    """MLflow refuses other characters, and names that read as a path with steps back or from the root."""
    return re.sub(r"[^\w. /-]|^[/.]|/$|(?<=/)[/.]", "_", name)[:250]


def _milliseconds(moment: float | None) -> int | None:
    return None if moment is None else round(moment * 1000)
