"""Listing the store's runs, and opening one of any kind."""

from typing import Any

from tuneline.errors import InputError
from tuneline.jobs.batches import BatchHandle
from tuneline.jobs.job import JobHandle
from tuneline.layout import RunFolder
from tuneline.records import RunStatus
from tuneline.settings import load_settings
from tuneline.store import Store
from tuneline.tuning.lookup import find_run, open_tracker, stored_runs
from tuneline.tuning.result import ExperimentHandle

_HANDLES: dict[str, type[JobHandle | BatchHandle | ExperimentHandle]] = {
    "job": JobHandle,
    "batch": BatchHandle,
    "experiment": ExperimentHandle,
}


def attach(id: str, **settings: Any) -> JobHandle | BatchHandle | ExperimentHandle:
    """Open a run by its id or name, from any process that reaches its store."""
    run, folder = find_run(id, settings)
    return _HANDLES[run.kind](run, folder, open_tracker)


def attach_batch(id: str, **settings: Any) -> BatchHandle:
    """Open a batch by its id or name."""
    handle = attach(id, **settings)
    if not isinstance(handle, BatchHandle):
        raise InputError(f"{id} is not a batch: its kind is {handle.run.kind}. Use tuneline.attach.")
    return handle


def list_runs(**settings: Any) -> list[RunStatus]:
    """The last stored status of each run, newest first. It asks no cluster."""
    store = Store.open(load_settings(**settings))
    return [RunFolder(store, run.id).summary() or RunStatus.of(run) for run in stored_runs(store)]
