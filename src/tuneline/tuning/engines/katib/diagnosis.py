"""Why an Experiment makes no progress. Katib has no deadline of its own, and retries most faults for ever."""

import re
import time
from collections.abc import Callable, Sequence

from tuneline.cluster.apiserver import Cluster
from tuneline.cluster.resources import EVENTS, JOBS, Object, Resource, age, condition, name_of, timestamp
from tuneline.cluster.stalls import Stall, job_stall, pod_stall
from tuneline.jobs.kubernetes.pod_outcomes import container_state, has_ended
from tuneline.outcomes import Reason
from tuneline.tuning.engines.katib.objects import (
    EXPERIMENT_LABEL,
    SIDECAR,
    SUGGESTION_LABEL,
    SUGGESTIONS,
    experiment_end,
    label,
    trial_end,
)
from tuneline.tuning.engines.katib.view import View, if_allowed

SETTLE = 5  # Seconds in which anything healthy has been acted on.
CERTAIN = 20  # After which an error that Katib keeps retrying is taken to stay.
UNEXPLAINED = 45  # After which silence is reported,
GIVE_UP = 20 * 60  # and after which it fails. Katib's longest pause between retries is 17 minutes.
_LOOKUP_SECONDS = 4

_DEPLOYMENTS = Resource("apps/v1", "Deployment")
# Healthy Experiments meet these too.
_PASSING = re.compile(
    "already exists|the object has been modified|not completed yet|code = (Unavailable|DeadlineExceeded)"
    "|failed calling webhook|exceeded quota"
)
_CONTROLLER_LOG = "kubectl -n kubeflow logs deployment/katib-controller"


def search_stall(
    experiment: Object,
    trials: Sequence[Object],
    suggestion: Object | None,
    errors: Sequence[Object],
    now: float,
) -> Stall | None:
    """Why an unfinished Experiment has no trial under way. `errors` are its and its Suggestion's events."""
    since = _last_progress([experiment, *trials, *filter(None, [suggestion])])
    idle, look = now - since, _describe(experiment)
    if not experiment.get("status"):
        message = (
            f"Katib's controller has not taken up the Experiment. See whether it runs: {_CONTROLLER_LOG}"
        )
        return Stall(Reason.KATIB_DOWN, message, idle > GIVE_UP) if idle > CERTAIN else None
    if cause := _dead_end(experiment, trials):
        return Stall(Reason.SEARCH_STALLED, cause, fatal=True) if idle > CERTAIN else None
    if error := _lasting(errors, since):
        if error["involvedObject"]["kind"] == "Suggestion":
            fix = "Check the algorithm's settings and the parameters with: tuneline lint"
            return Stall(
                Reason.SUGGESTION_FAILED, f"The algorithm fails: {_cause(error)} {fix}", idle > CERTAIN
            )
        fix = "Each parameter must be in trialParameters, and no value may hold a quote or a backslash."
        return Stall(Reason.RENDER_ERROR, f"Katib cannot make a trial: {_cause(error)} {fix}", idle > CERTAIN)
    if idle < UNEXPLAINED:
        return None
    if suggestion and not condition(suggestion, "DeploymentReady"):
        return Stall(Reason.SUGGESTION_PENDING, f"The suggestion service is not ready yet. {look}")
    message = (
        f"Katib starts no trial. Most often it cannot render the trial, or the "
        f"algorithm fails: tuneline lint finds both. {look}"
    )
    return Stall(Reason.SEARCH_STALLED, message, idle > GIVE_UP)


def suggestion_failure(suggestion: Object | None) -> str | None:
    """The Experiment says only that its Suggestion has failed."""
    if not (failure := suggestion and condition(suggestion, "Failed")):
        return None
    cause = re.sub(r"^Validation failed: (Validate\w+ Error: )?", "", failure["message"]).rstrip(".")
    return f"The algorithm refuses its settings: {cause}. Correct them; tuneline lint checks them offline."


class Diagnosis:
    """Explains the stalls of one run. What takes a request is asked only every few seconds."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._lookups: dict[str, tuple[float, Stall | None]] = {}

    def of_search(self, view: View) -> Stall | None:
        stalls = (self._of_experiment(each, view) for each in view.experiments if not experiment_end(each))
        return max(filter(None, stalls), key=lambda stall: stall.fatal, default=None)

    def of_trial(self, trial: Object, pods: Sequence[Object] | None) -> Stall | None:
        """Why a Trial that has not ended is not at work either. `pods` is None if they may not be read."""
        alive = [pod for pod in pods or [] if not has_ended(pod)]
        if stalls := [stall for pod in alive if (stall := pod_stall(pod))]:
            return max(stalls, key=lambda stall: stall.fatal)
        if age(trial) < SETTLE:
            return None
        if stuck := [pod for pod in alive if condition(pod, "PodReadyToStartContainers", "False")]:
            return self._look_up(name_of(stuck[0]), lambda: pod_stall(stuck[0], self._cluster))
        if stall := unjudged(trial, pods or [], time.time()):
            return stall
        return None if alive else self._look_up(name_of(trial), lambda: self._without_pods(trial, pods))

    def suggestion(self, experiment: Object) -> Object | None:
        return if_allowed(lambda: self._cluster.get(SUGGESTIONS, name_of(experiment)))

    def _of_experiment(self, experiment: Object, view: View) -> Stall | None:
        name = name_of(experiment)
        trials = [trial for trial in view.trials if label(trial, EXPERIMENT_LABEL) == name]
        service = [pod for pod in view.pods if label(pod, SUGGESTION_LABEL) == name]
        if not all(map(trial_end, trials)):
            return None
        if stall := next(filter(None, map(pod_stall, service)), None):
            return Stall(stall.reason, f"The suggestion service is not running. {stall.message}", stall.fatal)
        if time.time() - _last_progress([experiment, *trials]) < SETTLE:
            return None

        def ask() -> Stall | None:
            suggestion = self.suggestion(experiment)
            if suggestion and not service and (refusal := self._service_refusal(experiment)):
                return refusal
            errors = self._errors(experiment) + (self._errors(suggestion) if suggestion else [])
            return search_stall(experiment, trials, suggestion, errors, time.time())

        return self._look_up(f"{name} after {len(trials)}", ask)

    def _service_refusal(self, experiment: Object) -> Stall | None:
        name = f"{name_of(experiment)}-{experiment['spec']['algorithm']['algorithmName']}"
        deployment = if_allowed(lambda: self._cluster.get(_DEPLOYMENTS, name))
        if not (failure := deployment and condition(deployment, "ReplicaFailure")):
            return None
        message = f"The suggestion service's pod was refused: {failure['message']}. {_describe(experiment)}"
        return Stall(Reason.POD_REFUSED, message, age(experiment) > CERTAIN and not _PASSING.search(message))

    def _without_pods(self, trial: Object, ended: Sequence[Object] | None) -> Stall | None:
        if not condition(trial, "Running"):  # Katib has not created its Job.
            error = _lasting(self._errors(trial), 0)
            if not error and age(trial) < UNEXPLAINED:
                return None
            cause = _cause(error) if error else f"See why with: {_CONTROLLER_LOG}"
            hopeless = age(trial) > (CERTAIN if error else GIVE_UP)
            return Stall(Reason.TRIAL_REFUSED, f"Katib has not started the trial. {cause}", hopeless)
        job = if_allowed(lambda: self._cluster.get(JOBS, name_of(trial)))
        if job and any(job["status"].get(count) for count in ("active", "succeeded", "failed")):
            return None
        stall = job_stall(self._cluster, job) if job else None
        if stall and "Unable to find primary container" in stall.message:
            primary = trial["spec"].get("primaryContainerName")
            cause = f"The trial has no container named {primary!r}. Correct primaryContainerName."
            return Stall(stall.reason, cause, fatal=True)
        if stall is None and ended == [] and age(trial) > UNEXPLAINED:
            kind = _kind(trial)
            look = f"kubectl -n {self._cluster.namespace} describe {kind.lower()} {name_of(trial)}"
            return Stall(Reason.NO_POD, f"Its {kind} has no pod. See why with: {look}")
        return stall

    def _errors(self, thing: Object) -> list[Object]:
        fields = {"involvedObject.uid": thing["metadata"]["uid"], "reason": "ReconcileError"}
        return if_allowed(lambda: self._cluster.list(EVENTS, fields=fields)) or []

    def _look_up(self, key: str, ask: Callable[[], Stall | None]) -> Stall | None:
        now = time.monotonic()
        self._lookups = {
            each: seen for each, seen in self._lookups.items() if now - seen[0] < _LOOKUP_SECONDS
        }
        if key not in self._lookups:
            self._lookups[key] = now, ask()
        return self._lookups[key][1]


def _dead_end(experiment: Object, trials: Sequence[Object]) -> str | None:
    """The two states that Katib never leaves, and that its events do not reliably tell of."""
    spec = experiment["spec"]
    if any(condition(each, "EarlyStopped") and "observation" not in each["status"] for each in trials):
        return "Katib awaits the metrics of a stopped trial whose pod is gone. Set retain: true."
    if spec["algorithm"]["algorithmName"] != "hyperband" or not trials:
        return None
    if not all(condition(trial, "Succeeded") for trial in trials):
        return "Katib's hyperband cannot go on once a trial has failed. Mend that, or use --engine embedded."
    parallel = spec.get("parallelTrialCount", 3)
    if spec.get("maxTrialCount") != parallel + 1:
        return (
            "Katib's hyperband stalls after its first rung unless maxTrialCount is parallelTrialCount + 1. "
            f"Set it to {parallel + 1}, or use --engine embedded."
        )
    return None


def unjudged(trial: Object, pods: Sequence[Object], now: float) -> Stall | None:
    """Why a Trial goes on although the primary container of each of its pods has succeeded."""
    primary, kind = trial["spec"].get("primaryContainerName"), _kind(trial)
    if any(container_state(pod, SIDECAR) for pod in pods):  # How a worker ended is no reason to wait.
        pods = [pod for pod in pods if container_state(pod, SIDECAR) or not has_ended(pod)]
    ends = [container_state(pod, primary).get("terminated", {}) for pod in pods]
    if not ends or any(end.get("exitCode") != 0 for end in ends):
        return None
    waited = now - max(timestamp(end["finishedAt"]) for end in ends)
    if waited < UNEXPLAINED:
        return None
    statuses = [each for pod in pods for each in pod["status"]["containerStatuses"]]
    if others := sorted({each["name"] for each in statuses if "running" in each["state"]} - {SIDECAR}):
        fix = f'Its {others[0]} never ends. For Istio, label the pod sidecar.istio.io/inject: "false".'
    else:
        fix = "Check its successCondition, and that katib-db-manager and its database run."
        if kind != "Job":
            fix += f" If {kind} was installed after Katib, restart katib-controller."
    message = f"The trial has ended, and Katib has not judged it. {fix}"
    return Stall(Reason.TRIAL_UNJUDGED, message, waited > GIVE_UP)


def _kind(trial: Object) -> str:
    return str(trial["spec"].get("runSpec", {}).get("kind", "Job"))


def _last_progress(things: Sequence[Object]) -> float:
    conditions = (each for thing in things for each in (thing.get("status") or {}).get("conditions") or [])
    changes = (each["lastTransitionTime"] for each in conditions if each.get("lastTransitionTime"))
    return timestamp(max([things[0]["metadata"]["creationTimestamp"], *changes]))


def _lasting(errors: Sequence[Object], since: float) -> Object | None:
    """The latest error that came after the last progress, and is not of a kind that passes."""
    recent = [
        each
        for each in errors
        if each.get("lastTimestamp") and timestamp(each["lastTimestamp"]) >= since
        if not _PASSING.search(each["message"])
    ]
    return max(recent, key=lambda each: each["lastTimestamp"], default=None)


def _cause(error: Object) -> str:
    noise = r"^(\(combined from similar events\): )?(Failed to reconcile: )?(rpc error: code = \w+ desc = )?"
    return re.sub(noise, "", error["message"]).rstrip(".") + "."


def _describe(thing: Object) -> str:
    resource = Resource.of(thing)
    target = f"{resource.plural}.{resource.group} {name_of(thing)}"
    return f"See more with: kubectl -n {thing['metadata']['namespace']} describe {target}"
