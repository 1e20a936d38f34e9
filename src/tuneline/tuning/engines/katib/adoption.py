"""Making a run of an Experiment that someone else submitted."""

from tuneline.cluster.apiserver import Cluster
from tuneline.cluster.resources import timestamp
from tuneline.errors import NotFound
from tuneline.layout import RunFolder
from tuneline.records import PodTemplate
from tuneline.settings import Settings
from tuneline.store import Store
from tuneline.tuning.engines.katib.objects import EXPERIMENTS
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
        folder.delete()  # People reuse names.
    run = SearchRun(
        id=name,
        name=name,
        kind="experiment",
        engine="katib",
        created=timestamp(found["metadata"]["creationTimestamp"]),
        adopted=True,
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
    run.write(folder.store, folder.run_key)
    return run


def _without_trial(experiment: Experiment) -> Experiment:
    """Following needs nothing of someone else's trial, whose variables may hold credentials."""
    experiment.spec["trialTemplate"].pop("trialSpec", None)
    experiment.spec.get("metricsCollectorSpec", {}).get("collector", {}).pop("customCollector", None)
    return experiment
