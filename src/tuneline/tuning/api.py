"""`tuneline.tune`: search a space of a function's or a command's parameters."""

from typing import Unpack

from tuneline.errors import InputError
from tuneline.jobs.functions import with_inherited
from tuneline.jobs.handles import wait_limit
from tuneline.jobs.progress import Progress
from tuneline.jobs.trainers import Trainer
from tuneline.options import ScoreOptions, SearchOptions, TuneAsyncOptions, TuneOptions, listing, only, parse
from tuneline.tuning.experiment_handle import ExperimentHandle
from tuneline.tuning.from_python import Space
from tuneline.tuning.launch import of_experiment, of_space
from tuneline.tuning.result import Result


@listing(TuneOptions)
def tune(trainer: Trainer, space: Space | None = None, **options: Unpack[TuneOptions]) -> Result:
    """Run a search, showing its progress, and return the result. Ctrl-C cancels it.

    The trainer is a function, a `"module:function"`, or a command with placeholders. Name the objective with
    `minimize` or `maximize`, and give a budget: `max_trials`, `max_total_steps` or `max_duration`.
    """
    options = parse(TuneOptions, options)
    wait_limit(timeout := options.get("timeout"))
    handle = _start(trainer, space, only(TuneAsyncOptions, options))
    with handle.cancel_on_interrupt(), Progress() as progress:
        return handle.wait(timeout, progress)


@listing(TuneAsyncOptions)
def tune_async(
    trainer: Trainer, space: Space | None = None, **options: Unpack[TuneAsyncOptions]
) -> ExperimentHandle:
    """Start a search, as `tune` does, and return at once."""
    return _start(trainer, space, parse(TuneAsyncOptions, options))


def _start(trainer: Trainer, space: Space | None, options: TuneAsyncOptions) -> ExperimentHandle:
    options = with_inherited(trainer, options)
    if (experiment := options.get("experiment")) is None:
        return of_space(trainer, space, options).start(ExperimentHandle)
    twice = [name for name in only(SearchOptions, options) if name not in ScoreOptions.__annotations__]
    if twice := twice + ["space"] * (space is not None):
        raise InputError(f"The experiment sets the search. Leave out {', '.join(twice)}.")
    options.setdefault("id", options.get("name"))
    return of_experiment(experiment, trainer, options).start(ExperimentHandle)
