"""Making a submission of a search, whether it was said in Python or in a Katib Experiment."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from tuneline.errors import InputError
from tuneline.files import warn
from tuneline.jobs.parcel import Parcel
from tuneline.jobs.request import Request, new_id, scoring
from tuneline.jobs.submission import Submission
from tuneline.jobs.trainers import Trainer, is_function, split_command
from tuneline.options import SubmitOptions, TuneAsyncOptions
from tuneline.params.binding import bind, takes
from tuneline.params.conditions import conditional
from tuneline.params.placeholders import check_placeholders, doubtful_flags, unused, without
from tuneline.records import Command, PodTemplate, Work
from tuneline.tuning.algorithms.axes import middle
from tuneline.tuning.engines.base import Engine
from tuneline.tuning.engines.choice import choose_engine, open_tracker
from tuneline.tuning.experiment.collector import check_readable
from tuneline.tuning.experiment.importing import to_spec
from tuneline.tuning.experiment.manifest import Experiment
from tuneline.tuning.from_python import Space, outside_space, read_search, with_limits
from tuneline.tuning.search_run import SearchRun
from tuneline.tuning.spec import SearchSpec


def of_space(trainer: Trainer, space: Space | None, options: TuneAsyncOptions) -> Submission:
    request, engine = _open(options)
    spec, warnings = read_search(space, options, engine.default_algorithm)
    spec, more = _completed(spec, options)
    scored = scoring(spec.objective, options)
    if not (spec.max_trials or spec.max_total_steps or spec.max_duration):
        raise InputError(
            "Say how many trials to run: max_trials=20. Or give max_total_steps, or max_duration."
        )
    at_once = options.get("max_concurrent") or request.concurrency(on_cluster=3)
    parcel, name = Parcel(request), options.get("name")
    run = request.run(
        SearchRun,
        name if name and engine.keeps_names else new_id(name or "tune"),
        name=name or "tune",
        work=_pack(parcel, trainer, spec, options.get("fixed") or {}),
        max_concurrent=min(at_once, spec.max_trials or at_once),
        warnings=warnings + more,
        **_search_fields(spec, engine) | scored,
    )
    return _submission(request, parcel, engine, run)


def of_experiment(
    source: Any, trainer: Trainer | None, options: SubmitOptions, *, dry: bool = False
) -> Submission:
    """With a trainer, that replaces the Experiment's own trial."""
    from tuneline.tuning.experiment.extras import with_extras  # Jinja and YAML, which `tune` does without.
    from tuneline.tuning.experiment.load import linted

    request, engine = _open(options)
    experiment, warnings = linted(source, engine.name)
    spec, more = _completed(to_spec(experiment), with_extras(experiment, options))
    fields = _search_fields(spec, engine) | scoring(spec.objective, options, experiment.strategies)
    if experiment.namespace and not request.settings.namespace:
        fields["settings"] = request.settings.model_copy(update={"namespace": experiment.namespace})
    named = engine.keeps_names and "name" in experiment.manifest["metadata"]
    run_id = request.run_id(experiment.name if named else new_id(experiment.name))

    parcel = Parcel(request, dry=dry)
    work: Work = PodTemplate(cwd=str(Path.cwd()))
    if trainer is None:
        check_readable(experiment, [each.name for each in spec.also])
    if trainer is not None:
        work = _pack(parcel, trainer, spec, options.get("fixed") or {})
    elif experiment.generated:
        raise InputError(
            f"{experiment.name} was generated for a trainer. Pass both: tune(trainer, experiment=...). "
            "Or, if tuneline render --trainer wrote it, give it to kubectl or the Katib UI, and then run: "
            f"tuneline wait {experiment.name}"
        )
    elif options.get("fixed"):
        raise InputError(
            "fixed gives values to a trainer. For an Experiment's own trial, use template variables."
        )
    elif request.settings.backend == "local":
        work = parcel.pack_trial(str(experiment.manifest["spec"]["trialTemplate"]))
    elif options.get("include"):
        raise InputError(
            "On a cluster an Experiment's own trial runs what its image holds. Leave out include."
        )
    elif not engine.inherits_environment:
        asked = {name: request.task.env[name] for name in options.get("env") or {}}
        fields["options"] = request.task.model_copy(update={"env": asked})
    run = request.run(
        SearchRun,
        run_id,
        name=experiment.name,
        warnings=warnings + more,
        work=work,
        experiment=experiment.renamed(run_id).manifest,
        max_concurrent=options.get("max_concurrent") or experiment.parallel_trials,
        **fields,
    )
    return _submission(request, parcel, engine, run)


def preview(source: Any, options: SubmitOptions) -> list[dict[str, Any]]:
    """The Experiment as it would run, and what else would be sent to a cluster."""
    submission = of_experiment(source, None, options, dry=True)
    for warning in submission.run.warnings:
        warn(warning)
    sent = submission.preview()
    return (
        sent
        if any(each["kind"] == "Experiment" for each in sent)
        else [submission.run.experiment or {}, *sent]
    )


def _submission(request: Request, parcel: Parcel, engine: Engine, run: SearchRun) -> Submission:
    run = engine.prepare(run)
    if engine.name == "katib" and parcel.trainer is not None:
        from tuneline.tuning.announced import announced_metrics

        names = announced_metrics(parcel.trainer, Path(request.options.get("code_dir") or "."))
        inputs = {*run.spec.space, *parcel.fixed}  # A trainer often prints these too.
        Experiment(run.experiment or {}).declare([name for name in names if name not in inputs])
    return Submission(request, parcel, run, open_tracker)


def _open(options: SubmitOptions) -> tuple[Request, Engine]:
    if options.get("engine") == "katib" and not options.get("backend"):
        options = options | {"backend": "kubernetes"}  # Asking for Katib is asking for a cluster.
    request = Request(options)
    return request, choose_engine(request)


def _completed(spec: SearchSpec, options: SubmitOptions) -> tuple[SearchSpec, list[str]]:
    """With what may be said beside an Experiment too, and warnings about that."""
    spec, warnings = with_limits(spec, options), list[str]()
    sources: Any = options.get("warm_start")
    if sources:
        from tuneline.tuning.warm_start import warmed  # NumPy, which a client otherwise does without.

        spec, warnings = warmed(spec, sources, options)
    return spec, outside_space(spec) + warnings


def _search_fields(spec: SearchSpec, engine: Engine) -> dict[str, object]:
    goals = {"other_objectives": spec.other_objectives, "constraints": spec.constraints}
    return {"kind": "experiment", "spec": spec, "engine": engine.name, "count": spec.max_trials} | goals


def _pack(parcel: Parcel, trainer: Trainer, spec: SearchSpec, fixed: Mapping[str, Any]) -> Work:
    if both := spec.space.keys() & fixed.keys():
        raise InputError(f"{', '.join(sorted(both))} is both searched and fixed. Keep it in one place.")
    optional = conditional(spec.space)
    values = middle({name: replace(each, when=None) for name, each in spec.space.items()})
    if not is_function(trainer):
        check_placeholders(command := split_command(trainer), values, fixed)
        without(command, optional)  # Refuses an argument that cannot be left out.
        parcel.warnings += [
            f"{flag} is taken for the flag of {name}, and is left out with it where that is inactive. "
            f"If it is a switch, move it away from {{{name}}}."
            for flag, name in doubtful_flags(command, optional)
        ]
        parcel.warnings += [
            f"fixed gives {name}, but the command has no {{{name}}} or {{*}}, so it never gets that value."
            for name in unused(command, fixed)
        ]
    elif callable(trainer):
        bind(values | {name: fixed[name] for name in fixed if not takes(trainer, name)}, trainer)
        _check_defaults(trainer, bind({name: values[name] for name in optional}, trainer))
    work = parcel.pack(trainer, fixed, seed=spec.seed)
    return work.model_copy(update={"conditional": optional}) if isinstance(work, Command) else work


def _check_defaults(trainer: Callable[..., Any], optional: Mapping[str, Any]) -> None:
    declared = inspect.signature(trainer).parameters.values()
    if needed := [each.name for each in declared if each.name in optional and each.default is each.empty]:
        raise InputError(
            f"The trainer needs {', '.join(needed)}, but a parameter with a condition is left out of the "
            f"call where it is inactive. Give it a default, as in {needed[0]}=None."
        )
