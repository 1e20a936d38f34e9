"""A trainer in the store, which Experiments from the UI or from kubectl run with no client at hand."""

from tuneline.environments.container import launch
from tuneline.holds import holding
from tuneline.jobs.exposure import hide_credentials
from tuneline.jobs.kubernetes.access import share_folder
from tuneline.jobs.kubernetes.environment_job import prepare_environment
from tuneline.jobs.sameness import choices, digest_of, value_digests
from tuneline.jobs.submission import Submission
from tuneline.runtime.trial_terms import TemplateFolder
from tuneline.settings import Settings
from tuneline.tuning.engines.katib.preflight import check_options
from tuneline.tuning.engines.katib.trainer_job import with_stored_trainer
from tuneline.tuning.engines.katib.watcher import wants_watcher
from tuneline.tuning.experiment.manifest import Experiment
from tuneline.tuning.experiment.protections import list_lossy_axes
from tuneline.tuning.search_run import SearchRun

_UNWATCHED = (
    "An Experiment that is started from the Katib UI or with kubectl reaches no webhook and no tracker. "
    "For those, start it with tuneline tune."
)


@holding()
def store_template(submission: Submission, settings: Settings) -> SearchRun:
    """Its id is a digest of all that its trials depend on, so no Experiment ever sees it change."""
    parcel, store = submission.parcel, submission.request.store
    run = hide_credentials(submission.run, parcel.inputs)
    assert isinstance(run, SearchRun)
    unheard = [_UNWATCHED] * wants_watcher(run)
    run = run.model_copy(
        update={"settings": settings, "digests": value_digests(parcel), "announces": "nothing"}
    )
    digest = digest_of([choices(run, []), settings.model_dump(), launch(settings, "task").variables])
    warnings = [*run.warnings, *parcel.warnings, *check_options(run), *unheard]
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
