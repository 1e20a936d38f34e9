"""`warm_start`: reading earlier searches into a new one's spec, once, when it is submitted."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from tuneline.errors import InputError
from tuneline.layout import RunFolder
from tuneline.options import SettingsOptions
from tuneline.outcomes import State
from tuneline.records import Measurements, Objective, TaskStatus
from tuneline.tuning.algorithms.ladder import stops
from tuneline.tuning.algorithms.transfer import Tried, transfer
from tuneline.tuning.engines.choice import open_tracker
from tuneline.tuning.experiment_handle import ExperimentHandle
from tuneline.tuning.lookup import find_run, run_in
from tuneline.tuning.readings import fate_of, reading_of
from tuneline.tuning.search_run import SearchRun
from tuneline.tuning.spec import Earlier, SearchSpec


def warmed(
    spec: SearchSpec, sources: Sequence[Any], settings: SettingsOptions
) -> tuple[SearchSpec, list[str]]:
    """The spec with what the sources found, and warnings about them. A source is an id, or has a folder."""
    found: list[Earlier] = []
    warnings: list[str] = []
    for run, folder in {run.id: (run, folder) for run, folder in _searches(sources, settings)}.values():
        trials = ExperimentHandle(run, folder, open_tracker).status().tasks
        goal = spec.objective if any(spec.objective.name in t.metrics for t in trials) else run.spec.objective
        earlier = transfer(run.id, _tried(run, folder, trials, goal), stops(run.spec), spec.space)
        if earlier is None:
            shared = spec.space.keys() & run.spec.space.keys()
            lack = "no usable trial within this space" if shared else "no parameter of this space"
            warnings.append(f"Nothing is learnt from {run.id}, which has {lack}.")
            continue
        found.append(earlier)
        if goal != spec.objective:
            warnings.append(
                f"{run.id} has no {spec.objective.name}, so this search is guided by its {goal.name} instead."
            )
    return spec.model_copy(update={"warm_start": found}), warnings


def _searches(sources: Sequence[Any], settings: SettingsOptions) -> Iterator[tuple[SearchRun, RunFolder]]:
    for source in sources:
        if isinstance(source, str):
            run, folder = find_run(source, settings)
        else:
            run, folder = run_in(source.folder), source.folder
        if not isinstance(run, SearchRun):
            raise InputError(f"warm_start names {run.id}, which is a {run.kind}. Give a search.")
        yield run, folder


def _tried(run: SearchRun, folder: RunFolder, trials: list[TaskStatus], goal: Objective) -> list[Tried]:
    ladder = stops(run.spec)

    def tried(trial: TaskStatus) -> Tried:
        # Only a trial that went on from the first rung has more to say than its one value.
        went_on = ladder and (trial.step or 0) > ladder[0]
        shown = folder.measurements(trial.name, trial.attempts) if went_on else Measurements()
        return Tried(trial.params, fate_of(trial), reading_of(run, trial, shown, goal))

    ended = [t for t in trials if t.state is State.FAILED or (t.eligible and goal.name in t.metrics)]
    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(tried, ended))
