"""Making a run of an Experiment that someone else submitted."""

from contextlib import suppress

from tuneline.cluster.apiserver import Cluster
from tuneline.cluster.resources import name_of, timestamp
from tuneline.errors import NotFound, SetupError
from tuneline.jobs.kubernetes.access import share_folder
from tuneline.layout import RunFolder
from tuneline.params import Choice, Dimension, Float, Int
from tuneline.params.space import ANNOTATION, Parameter, write_annotation
from tuneline.records import PodTemplate
from tuneline.runtime.trial_terms import TemplateFolder
from tuneline.settings import Settings
from tuneline.store import Store
from tuneline.tuning.engines.katib.objects import EXPERIMENT_LABEL, EXPERIMENTS, TRIALS, placeholders
from tuneline.tuning.engines.katib.trainer_job import template_of
from tuneline.tuning.experiment.importing import to_spec
from tuneline.tuning.experiment.manifest import EXTRAS, Experiment
from tuneline.tuning.search_run import SearchRun


def adopt(name: str, settings: Settings) -> SearchRun:
    """Store and return the run of Katib's Experiment `name`; or, if that is gone, what was stored of it.

    Raises `NotFound` if there is neither. The Experiment is only read, unless it is cancelled or deleted.
    """
    cluster, folder = Cluster(settings), RunFolder(Store.open(settings), name)
    stored, found = SearchRun.read(folder.store, folder.run_key), cluster.get(EXPERIMENTS, name)
    if stored and (found is None or not stored.adopted):
        return stored
    if found is None:
        raise NotFound(f"The namespace {cluster.namespace} has no Experiment {name!r}.")

    metadata = {key: found["metadata"][key] for key in ("name", "namespace", "uid")}
    annotations = found["metadata"].get("annotations", {})
    metadata["annotations"] = {key: text for key, text in annotations.items() if key.startswith("tuneline")}
    experiment = Experiment(
        {key: found[key] for key in ("apiVersion", "kind", "spec")} | {"metadata": metadata}
    )
    if stored and (stored.experiment or {})["metadata"]["uid"] != metadata["uid"]:
        _forget_namesake(folder, cluster)  # People reuse names.
    run = SearchRun(
        id=name,
        name=name,
        kind="experiment",
        engine="katib",
        created=timestamp(found["metadata"]["creationTimestamp"]),
        adopted=True,
        template=template_of(found),
        work=PodTemplate(),
        spec=to_spec(experiment, lenient=True),
        strategies=experiment.strategies,
        settings=settings.model_copy(update={"namespace": cluster.namespace}),
        experiment=_without_trial(experiment).manifest,
        objective=experiment.objective,
        count=experiment.max_trials,
        max_concurrent=experiment.parallel_trials,
        warnings=[f"Katib runs {name} without what its annotation {EXTRAS} asks."] * bool(experiment.extras),
    )
    if run.template:
        run = _with_trainer(run, TemplateFolder(folder.store, run.template), folder)
    run.write(folder.store, folder.run_key)
    return run


def _forget_namesake(folder: RunFolder, cluster: Cluster) -> None:
    """Delete what is stored of an earlier Experiment, and keep what this one's trials have stored since."""
    store = folder.store
    stored = store.children(folder.tasks_prefix)  # First, so that a trial that starts now is in neither list.
    present = set(map(name_of, cluster.list(TRIALS, {EXPERIMENT_LABEL: folder.id})))
    for name in set(stored) - present:
        store.delete_tree(folder.task_prefix(name))
    journal = [key for key in store.list(f"{folder.prefix}/katib") if "/katib/indexes/" not in key]
    store.delete_tree(folder.pages_prefix)
    for key in (*journal, folder.summary_key, folder.cancel_key, folder.function_key, folder.script_key):
        store.delete(key)


def _with_trainer(run: SearchRun, source: TemplateFolder, folder: RunFolder) -> SearchRun:
    """The run as one of the template's trainer, with its names and types for the Experiment's parameters."""
    store, manifest = folder.store, run.experiment or {}
    if (template := SearchRun.read(store, source.run_key)) is None:
        raise SetupError(
            f"{run.id} runs the template {source.id}, which is not in {store.url}. Use the profile or the "
            "--store with which that was made, since its trials' results are there.",
            reason="StoreNotShared",
        )
    for theirs, ours in ((source.function_key, folder.function_key), (source.script_key, folder.script_key)):
        if store.exists(theirs) and not store.exists(ours):
            store.create(ours, store.get(theirs))
    share_folder(template.settings, store, folder.prefix)

    own, space, warnings = template.spec.space, {}, list(run.warnings)
    manifest["metadata"]["annotations"][ANNOTATION] = write_annotation(own)
    declared = {each["name"]: each for each in manifest["spec"].get("parameters", [])}
    for name, place in placeholders(Experiment(manifest)).items():
        with suppress(ValueError, KeyError):  # Its trials say what does not fit.
            parameter, typed = Parameter.declared(declared[name]), Parameter.exact(place, own[place])
            space[place] = (
                Choice(map(typed.value, parameter.texts)) if parameter.texts else parameter.dimension
            )
        if _is_log(own.get(place)) and _is_log(space.get(place)) is False:
            warnings.append(
                f"{place} is drawn uniformly, and not on the log scale of its template, since the UI's form "
                "has no field for that. Paste the output of tuneline render --trainer instead."
            )
    kept = {name: getattr(template, name) for name in ("work", "options", "strategies", "metric_pattern")}
    return run.model_copy(
        update=kept | {"spec": run.spec.model_copy(update={"space": space}), "warnings": warnings}
    )


def _is_log(dimension: Dimension | None) -> bool | None:
    return dimension.log if isinstance(dimension, Float | Int) else None


def _without_trial(experiment: Experiment) -> Experiment:
    """Following needs nothing of someone else's trial, whose variables may hold credentials."""
    experiment.spec["trialTemplate"].pop("trialSpec", None)
    experiment.spec.get("metricsCollectorSpec", {}).get("collector", {}).pop("customCollector", None)
    return experiment
