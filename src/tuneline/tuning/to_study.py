"""A search as an Optuna study, with the same winner and the same front."""

import math
import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from tuneline.credentials import masked
from tuneline.errors import InputError
from tuneline.layout import RunFolder
from tuneline.outcomes import State
from tuneline.params import Choice, Int
from tuneline.records import RunStatus, TaskStatus
from tuneline.tuning.algorithms.optuna_study import CONSTRAINTS, Parameter, Translation
from tuneline.tuning.search_run import SearchRun

Storage = str | optuna.storages.BaseStorage | None


def to_study(status: RunStatus, folder: RunFolder, storage: Storage, name: str) -> optuna.Study:
    translation, front = Translation(folder.run_as(SearchRun).spec), {task.name for task in status.front}
    objectives = [each.name for each in translation.objectives]

    def freeze(task: TaskStatus) -> FrozenTrial:
        state = TrialState.COMPLETE if task.name in front else _state(task, status)
        values: list[Any] = [task.metrics.get(each) for each in objectives]
        params, distributions = _parameters(task, translation.parameters)
        series = folder.measurements(task.name, task.attempts).metrics.get(objectives[0])
        started = task.started or task.finished or status.created
        finished = task.finished or status.finished or started
        others = {key: value for key, value in task.metrics.items() if key not in objectives}
        others |= {key: value for key, value in task.params.items() if key not in params}
        return FrozenTrial(
            number=task.index,
            trial_id=task.index,
            state=state,
            value=None,
            values=values
            if state in (TrialState.COMPLETE, TrialState.PRUNED) and None not in values
            else None,
            datetime_start=datetime.fromtimestamp(started),
            datetime_complete=datetime.fromtimestamp(finished) if state.is_finished() else None,
            params=params,
            distributions=distributions,
            intermediate_values=_intermediate(series.curve if series and not series.only_returned else []),
            user_attrs=others | {"tuneline:trial": task.name},
            system_attrs=_system_attrs(task, status, state),
        )

    with ThreadPoolExecutor(16) as pool:
        trials = list(pool.map(freeze, status.tasks))
    study = _create(storage, name, translation.directions)
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        study.set_metric_names(objectives)
    study.add_trials(trials)
    return study


def _create(storage: Storage, name: str, directions: Sequence[Any]) -> optuna.Study:
    try:
        return optuna.create_study(storage=storage, study_name=name, directions=directions)
    except optuna.exceptions.DuplicatedStudyError:
        raise InputError(f"The storage already has a study {name!r}. Give another study_name.") from None
    except Exception as error:  # Each database's driver has errors of its own.
        cause = str(error).partition("\n")[0].rstrip(".")
        raise InputError(
            masked(
                f'Optuna cannot open the storage {storage!r}: {cause}. Give a URL, such as "sqlite:///x.db".'
            )
        ) from None


def _state(task: TaskStatus, status: RunStatus) -> TrialState:
    """Of a trial that is not on the front. Optuna chooses its best among the complete ones."""
    if not task.state.final:
        return TrialState.RUNNING
    if task.state not in (State.SUCCEEDED, State.EARLY_STOPPED):
        return TrialState.FAIL
    known = all(task.metrics.get(each.name) is not None for each in status.objectives)
    judged = known and status.excess(task) is not None
    return TrialState.COMPLETE if judged and task.is_whole(status.trial_steps) else TrialState.PRUNED


def _parameters(
    task: TaskStatus, parameters: Mapping[str, Parameter]
) -> tuple[dict[str, Any], dict[str, BaseDistribution]]:
    """A value outside the space gets a range that holds it. Only 0 or less on a log scale is left out."""
    params, distributions = {}, dict[str, BaseDistribution]()
    for name in (name for name in parameters if name in task.params):
        parameter, value = parameters[name], task.params[name]
        dimension = parameter.dimension
        if isinstance(dimension, Choice):
            params[name], distributions[name] = parameter.to_optuna(value), parameter.distribution
        elif value > 0 or not dimension.log:
            kind: Any = IntDistribution if isinstance(dimension, Int) else FloatDistribution
            wider = kind(min(dimension.low, value), max(dimension.high, value), log=dimension.log)
            params[name] = value
            distributions[name] = parameter.distribution if parameter.holds(value) else wider
    return params, distributions


def _intermediate(curve: Sequence[tuple[float, float | None]]) -> dict[int, float]:
    """Optuna's steps are whole, so other reports are counted instead."""
    whole = all(step == int(step) for step, _ in curve)
    return {
        int(step) if whole else count: math.nan if value is None else value
        for count, (step, value) in enumerate(curve, 1)
    }


def _system_attrs(task: TaskStatus, status: RunStatus, state: TrialState) -> dict[str, Any]:
    if state is TrialState.FAIL:
        return {"fail_reason": task.message}
    given = ((each, task.metrics.get(each.name)) for each in status.constraints)
    losses = [0.0 if value is None else each.loss(value) for each, value in given]
    return {CONSTRAINTS: losses} if losses else {}
