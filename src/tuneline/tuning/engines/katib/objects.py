"""Katib's kinds and labels, and the names that a run has among them."""

import hashlib

from tuneline.cluster.resources import Object, Resource, condition
from tuneline.tuning.experiment.manifest import API_VERSION, Experiment
from tuneline.tuning.search_run import SearchRun

EXPERIMENTS = Resource(API_VERSION, "Experiment")
SUGGESTIONS = Resource(API_VERSION, "Suggestion")
TRIALS = Resource(API_VERSION, "Trial")

EXPERIMENT_LABEL = "katib.kubeflow.org/experiment"
TRIAL_LABEL = "katib.kubeflow.org/trial"
SUGGESTION_LABEL = "katib.kubeflow.org/suggestion"
INJECTION_LABEL = "katib.kubeflow.org/metrics-collector-injection"
BESIDE_LABEL = "tuneline/beside"  # On the Experiment of an initial point; it names the search.
FINGERPRINT = "tuneline.dev/fingerprint"

SIDECAR = "metrics-logger-and-collector"
# No service keeps its state on the volume. In a new pod these read the Trials again; the others reject them.
_RELEARNING = ("random", "tpe", "bayesianoptimization")


def side_names(run: SearchRun) -> list[str]:
    """One Experiment for each initial point, since Katib's search cannot be told what to try."""
    digest = hashlib.sha256(run.id.encode()).hexdigest()[:4]
    return [f"{run.id[:25].rstrip('-')}-{digest}-start{n}" for n in range(len(run.spec.initial))]


def trial_selector(run: SearchRun) -> str:
    """Selects the run's Trials, their pods, and the pods of its suggestion services."""
    return f"{EXPERIMENT_LABEL} in ({','.join([run.id, *side_names(run)])})"


def fingerprint(run: SearchRun) -> str:
    """A stored trainer's results go to one store, so with another store it is another Experiment."""
    store = run.settings.store if run.has_trainer else ""
    return hashlib.sha256(f"{run.fingerprint}{store}".encode(errors="replace")).hexdigest()[:32]


def is_ours(experiment: Object, run: SearchRun) -> bool:
    """Whether an Experiment is this run's, and not another of the same name."""
    metadata = experiment["metadata"]
    if run.adopted:
        return bool(metadata["uid"] == (run.experiment or {})["metadata"]["uid"])
    return bool(metadata.get("annotations", {}).get(FINGERPRINT) == fingerprint(run))


def is_leaving(thing: Object) -> bool:
    return "deletionTimestamp" in thing["metadata"]


def label(thing: Object, key: str) -> str | None:
    value: str | None = thing["metadata"].get("labels", {}).get(key)
    return value


def experiment_end(experiment: Object) -> Object | None:
    return condition(experiment, "Succeeded") or condition(experiment, "Failed")


def is_restartable(experiment: Object) -> bool:
    """Whether Katib goes on with it, and knows its trials, if its `maxTrialCount` is raised."""
    end, spec = experiment_end(experiment) or {}, experiment["spec"]
    policy, relearns = spec.get("resumePolicy"), spec["algorithm"]["algorithmName"] in _RELEARNING
    remembers = policy == "LongRunning" or (policy == "FromVolume" and relearns)
    return remembers and end.get("reason") == "ExperimentMaxTrialsReached"


def trial_end(trial: Object) -> Object | None:
    """The condition that ended a Trial. One that was stopped early stays `Running` too."""
    kinds = ("EarlyStopped", "Succeeded", "Failed", "MetricsUnavailable", "Killed")
    return next(filter(None, (condition(trial, kind) for kind in kinds)), None)


def assignments(trial: Object) -> dict[str, str]:
    return {each["name"]: each.get("value", "") for each in trial["spec"].get("parameterAssignments") or []}


def placeholders(experiment: Experiment) -> dict[str, str]:
    """What the trial template calls each parameter."""
    declared = {each["name"] for each in experiment.spec.get("parameters", [])}
    places = experiment.spec["trialTemplate"].get("trialParameters", [])
    return {each["reference"]: each["name"] for each in places if each["reference"] in declared}
