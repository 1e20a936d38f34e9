"""A trainer in the store, which Experiments from the UI or from kubectl run with no client at hand."""

import re
from collections.abc import Mapping
from typing import Any

from tuneline.environments.container import launch
from tuneline.errors import InputError
from tuneline.jobs.exposure import hide_credentials
from tuneline.jobs.kubernetes.access import share_folder
from tuneline.jobs.kubernetes.environment_job import prepare_environment
from tuneline.jobs.sameness import choices, digest_of, value_digests
from tuneline.jobs.submission import Submission
from tuneline.jobs.trainers import is_function, split_command
from tuneline.options import RunOptions, SubmitOptions, parse
from tuneline.runtime.trial_terms import TemplateFolder
from tuneline.settings import Settings
from tuneline.tuning.engines.katib.preflight import check_options
from tuneline.tuning.engines.katib.trainer_job import with_stored_trainer
from tuneline.tuning.experiment.load import render
from tuneline.tuning.experiment.manifest import Experiment
from tuneline.tuning.experiment.protections import list_lossy_axes
from tuneline.tuning.experiment.sources import shipped
from tuneline.tuning.experiment.values import plain
from tuneline.tuning.launch import of_experiment
from tuneline.tuning.search_run import SearchRun

DEFAULT_SOURCE = "tpe"
_OPTIONS = {"fixed", "score", "metric_pattern", *RunOptions.__annotations__} - {"name", "namespace", "id"}
_PLACEHOLDER = re.compile(r"\w[\w.-]*")


def describe(source: str, trainer: str, values: Mapping[str, Any], settings: Mapping[str, Any]) -> Submission:
    """Check all, and store nothing. Those of the `values` that are options of `tune` go to the trainer."""
    variables = {name: value for name, value in values.items() if name not in _OPTIONS}
    options = {name: plain(value) for name, value in values.items() if name in _OPTIONS}
    if gpus := variables.pop("gpus", None):
        options.setdefault("accelerator", f"gpu-anyx{gpus}")
    if any(each.name == source and each.kind == "template" for each in shipped()):
        if "command" in variables:
            raise InputError("--trainer takes the place of command. Give only one of them.")
        variables = {"name": _name_of(trainer), **variables, "command": "true"}
    options |= {name: value for name, value in settings.items() if value is not None}
    if options.get("backend") == "local":
        raise InputError("A template runs on a cluster. Leave out --backend local.")
    options = {"backend": "kubernetes", **options, "engine": "katib"}
    submission = of_experiment(render(source, variables), trainer, parse(SubmitOptions, options))
    assert isinstance(submission.run, SearchRun)
    if odd := [name for name in submission.run.spec.space if not _PLACEHOLDER.fullmatch(name)]:
        raise InputError(f"{odd[0]!r} cannot name a template's parameter. Use letters, digits, _ - and .")
    check_options(submission.run)
    return submission


def store_template(submission: Submission, settings: Settings) -> SearchRun:
    """Its id is a digest of all that its trials depend on, so no Experiment ever sees it change."""
    parcel, store = submission.parcel, submission.request.store
    run = hide_credentials(submission.run, parcel.inputs)
    assert isinstance(run, SearchRun)
    run = run.model_copy(
        update={"settings": settings, "digests": value_digests(parcel), "announces": "nothing"}
    )
    digest = digest_of([choices(run, []), settings.model_dump(), launch(settings, "task").variables])
    warnings = [*run.warnings, *parcel.warnings, *check_options(run)]
    run = run.model_copy(update={"id": f"{run.name}-{digest[:10]}", "warnings": warnings})
    folder = TemplateFolder(store, run.id)
    prepare_environment(run, store)
    parcel.send(folder)
    run.create(store, folder.run_key, durable=True)
    if store.folder:  # The first trial makes its run's folder.
        store.make_folders(store.local_path("runs"))
        share_folder(settings, store, "runs")
    return run


def whole_experiment(template: SearchRun) -> Experiment:
    """The search that the template was stored with, ready for kubectl or the UI's editor."""
    experiment = Experiment(template.experiment or {}).renamed(template.name or template.id)
    if template.settings.namespace:
        experiment.manifest["metadata"]["namespace"] = template.settings.namespace
    list_lossy_axes(experiment)
    return with_stored_trainer(experiment, template, template=True)


def _name_of(trainer: str) -> str:
    words = [trainer.rpartition(":")[2]] if is_function(trainer) else split_command(trainer)
    word = next((each for each in words if each.endswith((".py", ".sh"))), words[0])
    stem = re.sub(r"[^a-z0-9]+", "-", re.sub(r".*/|\.(py|sh)$", "", word.lower()))
    return re.sub(r"^[^a-z]+", "", stem)[:26].rstrip("-") or "trainer"
