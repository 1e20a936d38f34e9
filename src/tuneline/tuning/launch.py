"""Submitting an Experiment to an engine."""

import logging
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tuneline.durations import Duration, seconds
from tuneline.errors import InputError
from tuneline.jobs.packaging import Trainer, check_places, is_function, split_command
from tuneline.jobs.submission import Submission
from tuneline.params import Choice, bind
from tuneline.tuning.experiment.manifest import Experiment
from tuneline.tuning.lookup import open_tracker
from tuneline.tuning.result import ExperimentHandle


def prepare(
    source: Any,
    trainer: Trainer | None = None,
    *,
    fixed: Mapping[str, Any] | None = None,
    initial: Mapping[str, Any] | Iterable[Mapping[str, Any]] | None = None,
    max_duration: Duration | None = None,
    max_concurrent: int | None = None,
    finish_running: bool = False,
    dry: bool = False,
    **options: Any,
) -> Submission:
    """Lint an Experiment and make a run of it. With a trainer, that replaces the Experiment's own trial."""
    from tuneline.tuning.engines.embedded import adapt
    from tuneline.tuning.experiment.load import as_experiment

    if options.get("engine") == "katib" and not options.get("backend"):
        options["backend"] = "kubernetes"  # Asking for Katib is asking for a cluster.
    submission = Submission("experiment", options, dry=dry, kind="experiment", finish_running=finish_running)
    run = submission.run
    spans_hosts = run.options.hosts > 1 and not run.settings.engine
    run.engine = "embedded" if spans_hosts else run.settings.default_engine
    if run.engine == "katib" and run.settings.backend != "kubernetes":
        raise InputError(
            "The katib engine runs on a cluster. Add --backend kubernetes, or use --engine embedded."
        )
    experiment = as_experiment(source, run.engine)
    if experiment.generated and trainer is None:
        raise InputError(
            f"{experiment.name} was generated for a trainer. Pass both: tune(trainer, experiment=...)"
        )

    run.name = experiment.name
    # Katib knows an Experiment by its name. Here each run is a new one, unless the caller names the id.
    exact = run.engine == "katib" and "name" in experiment.manifest["metadata"]
    submission.identify(experiment.name, exact=exact, namespace=experiment.namespace)
    experiment = experiment.renamed(run.id)
    run.experiment, run.objective, run.count = (
        experiment.manifest,
        experiment.objective,
        experiment.max_trials,
    )
    run.max_concurrent, run.cwd = max_concurrent or experiment.parallel_trials, str(Path.cwd())
    run.max_duration = None if max_duration is None else seconds(max_duration, "max_duration")
    points = [initial] if isinstance(initial, Mapping) else list(initial or [])
    run.initial = [experiment.typed(_assignments(experiment, point)) for point in points if point]
    if trainer is not None:
        _check_trainer(trainer, experiment, fixed or {})
        submission.set_work(trainer, fixed or {})
    elif fixed:
        raise InputError(
            "fixed gives values to a trainer. For an Experiment's own trial, use template variables."
        )
    if run.engine == "katib" and trainer is None:
        # The Experiment's own pod spec gets only what was asked for, not this machine's KERAS_* and JAX_*.
        run.options.env = {name: run.options.env[name] for name in options.get("env") or {}}
    if run.engine == "embedded":
        for notice in adapt(run, experiment):
            logging.getLogger("tuneline").warning(notice)
    return submission


def launch(source: Any, trainer: Trainer | None = None, **options: Any) -> ExperimentHandle:
    return prepare(source, trainer, **options).start(ExperimentHandle, open_tracker)


def preview(source: Any, **options: Any) -> list[dict[str, Any]]:
    """What `launch` would send to a cluster; locally, the Experiment itself."""
    submission = prepare(source, dry=True, **options)
    run = submission.run
    sent = open_tracker(run, submission.folder).preview()
    return sent if run.engine == "katib" else [run.experiment or {}, *sent]


def _assignments(experiment: Experiment, point: Mapping[str, Any]) -> dict[str, str]:
    declared = {name.lstrip("-"): name for name in experiment.space}
    return {
        declared.get(name.lstrip("-"), name): experiment.text(name, value) for name, value in point.items()
    }


def _check_trainer(trainer: Trainer, experiment: Experiment, fixed: Mapping[str, Any]) -> None:
    sample = {
        name.lstrip("-"): each.values[0] if isinstance(each, Choice) else each.low
        for name, each in experiment.space.items()
    }
    if both := sample.keys() & fixed.keys():
        raise InputError(f"{', '.join(sorted(both))} is both searched and fixed. Keep it in one place.")
    if not is_function(trainer):
        check_places(split_command(trainer), sample)  # type: ignore[arg-type]
    elif callable(trainer):
        bind(sample, trainer)
