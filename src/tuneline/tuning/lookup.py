"""Finding a run by what a person calls it."""

from concurrent.futures import ThreadPoolExecutor

from tuneline.damage import despite_damage
from tuneline.errors import InputError, NotFound, did_you_mean
from tuneline.layout import RunFolder
from tuneline.options import SettingsOptions, only
from tuneline.records import Run
from tuneline.settings import load_settings
from tuneline.store import Store, is_safe_name
from tuneline.tuning.search_run import SearchRun


def stored_runs(store: Store) -> list[Run]:
    """The store's runs, newest first. One that cannot be read is left out, with a warning."""

    def read(key: str) -> Run | None:
        with despite_damage(store):
            return Run.read(store, key)
        return None

    keys = [RunFolder(store, name).run_key for name in store.children("runs") if is_safe_name(name)]
    with ThreadPoolExecutor(16) as pool:
        return sorted(filter(None, pool.map(read, keys)), key=lambda run: -run.created)


def find_run(name: str, options: SettingsOptions) -> tuple[Run, RunFolder]:
    """The run with this id; else Katib's Experiment of this name; else the newest run of this name."""
    if not isinstance(name, str):
        raise InputError(f"{name!r} is not a run's id or name. Give text, such as a handle's id.")
    settings = load_settings(**only(SettingsOptions, options))
    store = Store.open(settings)
    run = _whole(Run.read(store, RunFolder(store, name).run_key), store) if is_safe_name(name) else None
    # People reuse names in the Katib UI, so an Experiment from there is looked up afresh.
    unsure = run is None or (isinstance(run, SearchRun) and run.adopted)
    if unsure and settings.default_engine == "katib" and is_safe_name(name):
        from tuneline.tuning.engines.katib.adoption import adopt  # The Kubernetes client takes seconds.

        try:
            run = adopt(name, settings.model_copy(update={"backend": "kubernetes"}))
        except NotFound:
            run = None
    if run is None:
        runs = stored_runs(store)
        run = _whole(next((run for run in runs if run.name == name), None), store)
        if run is None:
            hint = did_you_mean(name, (run.id for run in runs))
            raise NotFound(f"No run {name!r} is in {store.url}.{hint} See what is there with: tuneline list")
    if context := options.get("context"):  # Machines name the same cluster differently.
        run = run.model_copy(update={"settings": run.settings.model_copy(update={"context": context})})
    return run, RunFolder(store, run.id)


def run_in(folder: RunFolder) -> Run:
    """The run that a handle or a result belongs to."""
    if (run := _whole(Run.read(folder.store, folder.run_key), folder.store)) is None:
        raise NotFound(f"{folder.store.uri(folder.run_key)} is gone, so that run has been deleted.")
    return run


def _whole(run: Run | None, store: Store) -> Run | None:
    if run is None or run.kind != "experiment":
        return run
    folder = RunFolder(store, run.id)
    return folder.current(folder.run_as(SearchRun))
