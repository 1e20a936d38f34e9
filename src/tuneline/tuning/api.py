"""`tuneline.tune`: search a space of a function's or a command's parameters."""

from collections.abc import Iterable, Mapping
from typing import Any

from tuneline.durations import Duration
from tuneline.errors import InputError
from tuneline.jobs.functions import inherited_options
from tuneline.jobs.packaging import Trainer
from tuneline.jobs.progress import Progress
from tuneline.jobs.request import concurrency, objective_of, resolve_options
from tuneline.jobs.submission import new_id
from tuneline.params import Dimension
from tuneline.tuning.experiment.export import Algorithm, EarlyStopping, generate
from tuneline.tuning.launch import launch
from tuneline.tuning.result import ExperimentHandle, Result


def tune(trainer: Trainer, space: Mapping[str, Dimension] | None = None, **options: Any) -> Result:
    """Run a search, showing its progress, and return the result. Ctrl-C cancels it.

    It takes the arguments of `tune_async`, and `timeout`, which bounds only this wait.
    """
    timeout = options.pop("timeout", None)
    handle = tune_async(trainer, space, **options)
    with handle.cancel_on_interrupt(), Progress() as progress:
        return handle.wait(timeout, progress)


def tune_async(
    trainer: Trainer,
    space: Mapping[str, Dimension] | None = None,
    *,
    minimize: str | None = None,
    maximize: str | None = None,
    max_trials: int | None = None,
    fixed: Mapping[str, Any] | None = None,
    algorithm: Algorithm | None = None,
    seed: int | None = None,
    max_concurrent: int | None = None,
    early_stopping: EarlyStopping = None,
    initial: Mapping[str, Any] | Iterable[Mapping[str, Any]] | None = None,
    max_duration: Duration | None = None,
    finish_running: bool = False,
    name: str | None = None,
    experiment: Any = None,
    **options: Any,
) -> ExperimentHandle:
    """Start a search and return at once.

    The trainer is a function, a `"module:function"`, or a command with a `{name}` for each parameter. Its
    objective is the number that it returns, or else the best value that it reports. An `experiment` takes the
    place of the space, objective and algorithm. The other options are those of `tuneline.run`.
    """
    options = inherited_options(trainer, options)
    search = {"max_trials": max_trials, "seed": seed, "early_stopping": early_stopping}
    if experiment is not None:
        stated = search | {"space": space, "minimize": minimize, "maximize": maximize, "algorithm": algorithm}
        if twice := [key for key, value in stated.items() if value is not None]:
            raise InputError(f"The experiment sets the search. Leave out {', '.join(twice)}.")
        options.setdefault("id", name)
    else:
        if (objective := objective_of(minimize, maximize)) is None:
            raise InputError('Name the objective: minimize="val_loss", or maximize="accuracy".')
        experiment = generate(
            name or "tune",
            space or {},
            objective,
            algorithm=algorithm or "tpe",
            max_concurrent=concurrency(max_concurrent, *resolve_options(options), on_cluster=3),
            **search,  # type: ignore[arg-type]
        )
        max_concurrent = None
        if name is None:
            options.setdefault("id", new_id("tune"))
    limits = {
        "max_duration": max_duration,
        "max_concurrent": max_concurrent,
        "finish_running": finish_running,
    }
    return launch(experiment, trainer, fixed=fixed, initial=initial, **limits, **options)
