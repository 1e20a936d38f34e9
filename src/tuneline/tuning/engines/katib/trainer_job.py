"""The trial that runs a trainer from the store: for `tune`, for pasted YAML and for the UI's form."""

import re
import shlex
from collections.abc import Mapping

from tuneline.cluster.resources import Object
from tuneline.environments.container import BOOTSTRAPPED_PYTHON
from tuneline.jobs.kubernetes import pods
from tuneline.jobs.kubernetes.labels import QUEUE_LABEL
from tuneline.params import Choice
from tuneline.params.space import ANNOTATION, write_annotation
from tuneline.records import Function
from tuneline.runtime import trial_terms as terms
from tuneline.runtime.child.device_guard import REFUSED
from tuneline.runtime.katib_feed import METRICS_FILE
from tuneline.store import is_safe_name
from tuneline.tuning.engines.katib.objects import EXPERIMENT_LABEL
from tuneline.tuning.experiment.export import assignments_variable
from tuneline.tuning.experiment.manifest import FORM_CONTAINER, TRIAL_MODULE, Experiment
from tuneline.tuning.experiment.protections import ignore_evictions, protect
from tuneline.tuning.search_run import SearchRun

TEMPLATE = "tuneline.dev/template"  # On a Job whose trainer is a stored template's; it holds the id.

_LABELS = {
    terms.EXPERIMENT: EXPERIMENT_LABEL,
    terms.GENERATION: "pbt.suggestion.katib.kubeflow.org/generation",
    terms.PARENT: "pbt.suggestion.katib.kubeflow.org/parent",
}


def with_stored_trainer(experiment: Experiment, run: SearchRun, *, template: bool = False) -> Experiment:
    """Replace the trial by tuneline's own. A Choice's values travel as texts that Katib leaves alone."""
    space, spec = experiment.space, experiment.spec
    experiment.manifest["metadata"].setdefault("annotations", {})[ANNOTATION] = write_annotation(space)
    exact = Experiment(experiment.manifest)
    for parameter in spec["parameters"]:
        if isinstance(space[parameter["name"]], Choice):
            parameter["feasibleSpace"]["list"] = list(exact.parameters[parameter["name"]].texts)

    objective = exact.objective.name
    # A score need not be the curve's best: a function may return another. So it goes last, and Katib takes
    # that. But it would then judge a trial that it has stopped by its last value, and not by its best.
    own_score = isinstance(run.work, Function) or run.strategy(objective) != exact.strategies[objective]
    if own_score and not exact.early_stopping:
        stated = [each for each in spec["objective"].get("metricStrategies", []) if each["name"] != objective]
        spec["objective"]["metricStrategies"] = [{"name": objective, "value": "latest"}, *stated]

    places = {name: name.lstrip("-") if template else f"p{n}" for n, name in enumerate(space)}
    spec["trialTemplate"] = {
        "primaryContainerName": pods.CONTAINER,
        "trialParameters": [{"name": place, "reference": name} for name, place in places.items()],
    }
    protect(exact)
    spec["trialTemplate"]["trialSpec"] = _job(run, places, template, exact.strategies[objective])
    path = {"kind": "File", "path": METRICS_FILE, "format": "JSON"}
    spec["metricsCollectorSpec"] = {"collector": {"kind": "File"}, "source": {"fileSystemPath": path}}
    return exact


def form_job(template: SearchRun) -> Object:
    """A stored template's trial, for an Experiment of which nothing is known yet."""
    return _job(template, {name: name for name in template.spec.space}, True, None, FORM_CONTAINER)


def map_name(template: SearchRun) -> str:
    """Of the ConfigMap that offers it, whose one key is the id. Following needs no right to read that."""
    return f"tuneline-{template.settings.namespace}-{template.id}"


def template_of(experiment: Object) -> str | None:
    """The id of the stored template that an Experiment's trials run, if they run one."""
    found = None
    match experiment["spec"].get("trialTemplate"):
        case {"trialSpec": {"metadata": {"annotations": dict(annotations)}}}:
            found = annotations.get(TEMPLATE)
        case {"configMap": {"configMapName": str(name), "templatePath": str(path)}}:
            stem = path.removesuffix(".yaml")
            ours = name.startswith("tuneline-") and name.endswith(stem) and re.search("-[0-9a-f]{10}$", stem)
            found = stem if ours else None
    return found if is_safe_name(found) else None


def label_trial(trial: Object, run: SearchRun) -> None:
    """Give the trial's own object the profile's labels, annotations and queue. Its own win."""
    queue = {QUEUE_LABEL: run.settings.queue} if run.settings.queue else {}
    for field, added in (("labels", run.settings.labels | queue), ("annotations", run.settings.annotations)):
        if added:
            metadata = trial["metadata"] = trial.get("metadata") or {}
            metadata[field] = added | (metadata.get(field) or {})


def _job(
    run: SearchRun,
    places: Mapping[str, str],
    template: bool,
    strategy: str | None,
    name: str = pods.CONTAINER,
) -> Object:
    trial = shlex.join([*BOOTSTRAPPED_PYTHON, "-m", TRIAL_MODULE, *[terms.TEMPLATE_FLAG] * template, run.id])
    # Katib appends to this script. Its shell must pass SIGTERM on, and have the trial as its only child.
    # The trial's output goes around the redirect that the StdOut collector adds.
    script = (
        f"exec 3>&1; trap 'kill -TERM $pid; wait $pid; exit {terms.PREEMPTED}' TERM; "
        f"{{ {trial} >&3 2>&3 & pid=$!; wait $pid; }}"
    )
    pod = pods.runner_pod(run, [])
    [container] = (each for each in pod["spec"]["containers"] if each["name"] == pods.CONTAINER)
    container |= {"name": name, "command": ["sh", "-c", script]}
    container["env"] += [
        assignments_variable({pods.escape(key): place for key, place in places.items()}),
        *pods.variables({terms.STRATEGY: strategy}),
        *(
            {"name": variable, "valueFrom": {"fieldRef": {"fieldPath": f"metadata.labels['{label}']"}}}
            for variable, label in _LABELS.items()
        ),
    ]
    pod["metadata"]["annotations"]["kubectl.kubernetes.io/default-container"] = name
    by_exit = [
        {"action": action, "onExitCodes": {"containerName": name, "operator": "In", "values": [code]}}
        for action, code in (("Ignore", terms.PREEMPTED), ("FailJob", REFUSED))
    ]
    job = {
        "apiVersion": "batch/v1",
        "kind": "Job",
        **({"metadata": {"annotations": {TEMPLATE: run.id}}} if template else {}),
        "spec": {
            "backoffLimit": run.options.retries,
            "podFailurePolicy": {"rules": [ignore_evictions(), *by_exit]},
            "template": pod,
        },
    }
    label_trial(job, run)
    return job
