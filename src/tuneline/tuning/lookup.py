"""Finding a run by what a person calls it, and the engine that follows it."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from tuneline.errors import NotFound, did_you_mean
from tuneline.jobs.driver.driver_tracker import DriverTracker
from tuneline.jobs.tracker import Tracker
from tuneline.layout import RunFolder
from tuneline.records import Run
from tuneline.settings import Settings, load_settings
from tuneline.store import Store, is_safe_name
from tuneline.tuning.engines.katib.objects import ADOPTED


def open_tracker(run: Run, folder: RunFolder) -> Tracker:
    if run.engine == "katib":
        from tuneline.tuning.engines.katib.katib_tracker import KatibTracker

        return KatibTracker(run, folder)
    return DriverTracker(run, folder)


def stored_runs(store: Store) -> list[Run]:
    """The store's runs, newest first."""
    keys = [RunFolder(store, name).run_key for name in store.children("runs") if is_safe_name(name)]
    with ThreadPoolExecutor(16) as pool:
        runs = pool.map(lambda key: Run.read(store, key), keys)
        return sorted(filter(None, runs), key=lambda run: -run.created)


def find_run(name: str, given: Mapping[str, Any]) -> tuple[Run, RunFolder]:
    """The run with this id; else Katib's Experiment of this name; else the newest run of this name."""
    settings = load_settings(
        **{key: value for key, value in given.items() if key in {*Settings.model_fields, "profile"}}
    )
    store = Store.open(settings)
    run = Run.read(store, RunFolder(store, name).run_key) if is_safe_name(name) else None
    # People reuse names in the Katib UI, so an Experiment from there is looked up afresh.
    if (
        (run is None or run.fingerprint == ADOPTED)
        and settings.default_engine == "katib"
        and is_safe_name(name)
    ):
        from tuneline.tuning.engines.katib.katib_tracker import adopt

        try:
            run = adopt(name, settings.model_copy(update={"backend": "kubernetes"}))
        except NotFound:
            run = None
    if run is None:
        runs = stored_runs(store)
        run = next((run for run in runs if run.name == name), None)
        if run is None:
            hint = did_you_mean(name, (run.id for run in runs))
            raise NotFound(f"No run {name!r} is in {store.url}.{hint} See what is there with: tuneline list")
    if given.get("context"):  # Machines name the same cluster differently.
        run.settings = run.settings.model_copy(update={"context": given["context"]})
    return run, RunFolder(store, run.id)
