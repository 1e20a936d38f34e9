"""Listing the store's runs, and opening one of any kind."""

import time
from typing import Any

from tuneline.errors import InputError
from tuneline.jobs.batches import BatchHandle
from tuneline.jobs.driver.task_sources import LAPSED
from tuneline.jobs.job import JobHandle
from tuneline.layout import RunFolder
from tuneline.records import Marker, Run, RunStatus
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
    return [_stored_status(run, RunFolder(store, run.id)) for run in stored_runs(store)]


def _stored_status(run: Run, folder: RunFolder) -> RunStatus:
    status = folder.summary() or RunStatus.of(run)
    # When a lease on Katib lapses, no one is left to write that down.
    lease = None if status.state.final else Marker.read(folder.store, folder.lease_key)
    if lease and lease.time < time.time():
        status.state, status.reason, status.message = LAPSED.state, LAPSED.reason, LAPSED.message
        for task in status.tasks:
            task.state = task.state if task.state.final else LAPSED.state
    return status
