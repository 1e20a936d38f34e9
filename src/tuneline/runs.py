"""Listing the store's runs, and opening one of any kind."""

import time
from typing import Unpack

from tuneline.damage import despite_damage
from tuneline.errors import InputError
from tuneline.files import warn
from tuneline.jobs.batches import BatchHandle
from tuneline.jobs.job import JobHandle
from tuneline.jobs.summary import cut_short, sum_up
from tuneline.layout import RunFolder
from tuneline.options import RunOptions, SettingsOptions, listing, parse
from tuneline.outcomes import LAPSED, Reason
from tuneline.records import Run, RunStatus
from tuneline.settings import load_settings
from tuneline.store import Store, is_safe_name
from tuneline.tuning.engines.choice import open_tracker
from tuneline.tuning.experiment_handle import ExperimentHandle
from tuneline.tuning.lookup import find_run, stored_runs

_HANDLES: dict[str, type[JobHandle | BatchHandle | ExperimentHandle]] = {
    "job": JobHandle,
    "batch": BatchHandle,
    "experiment": ExperimentHandle,
}


@listing(SettingsOptions)
def attach(id: str, **settings: Unpack[SettingsOptions]) -> JobHandle | BatchHandle | ExperimentHandle:
    """Open a run by its id or name, from any process that reaches its store."""
    run, folder = find_run(id, parse(RunOptions, settings))  # The options that started it will do too.
    return _HANDLES[run.kind](run, folder, open_tracker)


@listing(SettingsOptions)
def attach_batch(id: str, **settings: Unpack[SettingsOptions]) -> BatchHandle:
    """Open a batch by its id or name."""
    handle = attach(id, **settings)
    if not isinstance(handle, BatchHandle):
        raise InputError(f"{id} is not a batch: its kind is {handle.run.kind}. Use tuneline.attach.")
    return handle


@listing(SettingsOptions)
def list_runs(**settings: Unpack[SettingsOptions]) -> list[RunStatus]:
    """The last stored status of each run, newest first. It asks no cluster."""
    store = Store.open(load_settings(**parse(SettingsOptions, settings)))
    return [stored_status(run, RunFolder(store, run.id)) for run in stored_runs(store)]


def delete_remains(id: str, settings: SettingsOptions) -> bool:
    """Remove a run that cannot be opened: its record is damaged, or its submission was cut short."""
    store = Store.open(load_settings(**settings))
    if not (is_safe_name(id) and (folder := RunFolder(store, id)).was_begun()):
        return False
    with folder.past_damage("If any of its tasks or pods still run, end them yourself."):
        if Run.read(store, folder.run_key):
            return False
    folder.delete()
    return True


def stored_status(run: Run, folder: RunFolder) -> RunStatus:
    """How a run stands by the store alone."""
    status = run.first_status()

    def unknown(cause: str) -> None:
        status.reason, status.message = Reason.UNREADABLE, cause
        warn(f"The state of {run.id} is not known. See why with: tuneline status {run.id}")

    with despite_damage(folder.store, unknown):
        status = folder.summary() or status
    # When a lease on Katib lapses, no one is left to write that down.
    lease = None if status.state.final else folder.lease()
    if lease and lease.time < time.time():
        cut_short(run, status.tasks, LAPSED)
        return sum_up(run, status.tasks, LAPSED)
    return status
