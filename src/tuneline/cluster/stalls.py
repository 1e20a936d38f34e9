"""Why a pod, or a Job without pods, does not start; what mends it; and whether waiting can."""

import re
import time
from dataclasses import dataclass

from tuneline.cluster import kueue
from tuneline.cluster.apiserver import Cluster, ClusterError
from tuneline.cluster.resources import EVENTS, JOBS, Object, age, condition, name_of, timestamp
from tuneline.outcomes import Outcome, Reason, State

# What only a person can mend gets this long, since an operator may be about to create it.
PATIENCE_SECONDS = 30

_NO_SUCH_IMAGE = re.compile(
    r"not found|manifest unknown|denied|unauthorized|forbidden|no match for platform", re.I
)
_BUSY_REGISTRY = re.compile(
    r"too ?many ?requests|QPS exceeded|\b(429|50[0-4]) [A-Z]|timeout|reset by peer|EOF"
)
_MISSING = re.compile(r'\b(secret|configmap|persistentvolumeclaim|serviceaccount) "([^"]+)" not found')
_CREATE = {
    "secret": (
        Reason.MISSING_SECRET,
        "Create it with: kubectl -n {namespace} create secret generic {name} ...",
    ),
    "configmap": (
        Reason.MISSING_CONFIG_MAP,
        "Create it with: kubectl -n {namespace} create configmap {name} ...",
    ),
    "persistentvolumeclaim": (Reason.MISSING_CLAIM, "See the claims with: kubectl -n {namespace} get pvc"),
    "serviceaccount": (
        Reason.MISSING_SERVICE_ACCOUNT,
        "Create tuneline's own with: tuneline init --print-rbac | kubectl apply -f - ; "
        "or any other with: kubectl -n {namespace} create serviceaccount {name}",
    ),
}


@dataclass(frozen=True)
class Stall:
    """`message` has the cause and the fix. `fatal` means that waiting longer is no use."""

    reason: Reason
    message: str
    fatal: bool = False

    @property
    def outcome(self) -> Outcome:
        return Outcome(State.FAILED if self.fatal else State.PENDING, self.reason, self.message)


def pod_stall(pod: Object, cluster: Cluster | None = None) -> Stall | None:
    """Why a pod has not started. With a cluster, a volume that will not mount is looked up in its events."""
    status = pod.get("status") or {}
    if status.get("phase") not in ("Pending", "Running") or pod["metadata"].get("deletionTimestamp"):
        return None
    if (refusal := condition(pod, "PodScheduled", "False")) and refusal.get("reason") == "Unschedulable":
        return _unschedulable(pod, refusal.get("message", ""))
    overdue = "startTime" in status and time.time() - timestamp(status["startTime"]) > PATIENCE_SECONDS
    for container in [*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])]:
        if (waiting := container["state"].get("waiting")) and (
            stall := _waiting(pod, container, waiting, overdue)
        ):
            return stall
    if cluster and status["phase"] == "Pending" and condition(pod, "PodReadyToStartContainers", "False"):
        for reason in ("FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox"):
            if cause := _last_event(cluster, pod, reason):
                if "failed to sync" in cause and not overdue:
                    continue  # A busy kubelet gives its cache of ConfigMaps a second, and then tries again.
                return _missing(pod, cause, overdue) or Stall(
                    Reason(reason), f"{_sentence(cause)} {_look(pod)}"
                )
    return None


def job_stall(cluster: Cluster, job: Object) -> Stall | None:
    """Why a Job has no pod. It asks the cluster, so call it only for one that has had a moment."""
    namespace = job["metadata"]["namespace"]
    if job["spec"].get("suspend"):
        return _suspended(cluster, job)
    if "replicatedJobs" in job["spec"]:
        parts = cluster.list(JOBS, {"jobset.sigs.k8s.io/jobset-name": name_of(job)})
        return job_stall(cluster, parts[0]) if parts else None
    cause = _last_event(cluster, job, "FailedCreate")
    if cause is None and "template" in job["spec"]:
        cause = _trial_refusal(cluster, job)
    if not cause:
        return None
    overdue = age(job) > PATIENCE_SECONDS
    cause = re.sub(r'^(Error creating: )?(pods "[^"]*" is forbidden: )?', "", cause)
    if missing := _missing(job, cause, overdue):
        return missing
    if "exceeded quota" in cause:
        fix = f"It starts when there is room. See what is in use with: kubectl -n {namespace} describe quota"
        return Stall(Reason.QUOTA_EXCEEDED, f"The pod would break a quota: {_sentence(cause)} {fix}")
    if "failed quota" in cause:
        fix = "Give the namespace a LimitRange with defaults for those."
        return Stall(Reason.QUOTA_EXCEEDED, f"The pod was refused: {_sentence(cause)} {fix}", fatal=overdue)
    if "violates PodSecurity" in cause:
        fix = "Give the pod that securityContext, or use a namespace that enforces less."
        return Stall(Reason.POD_REFUSED, f"The pod {_sentence(cause)} {fix}", fatal=True)
    # JobSet refuses a slice's other pods until its first has a node.
    passing = re.search("failed calling webhook|status unknown for quota|leader pod|follower pod", cause)
    return Stall(
        Reason.POD_REFUSED, f"The pod was refused: {_sentence(cause)} {_look(job)}", overdue and not passing
    )


def _suspended(cluster: Cluster, job: Object) -> Stall:
    if not (queue := job["metadata"].get("labels", {}).get(kueue.QUEUE_LABEL)):
        return Stall(Reason.QUEUED, f"The Job is suspended. {_look(job)}")
    if missing := kueue.missing_queue(cluster, queue):
        return Stall(Reason.MISSING_QUEUE, missing, fatal=age(job) > PATIENCE_SECONDS)
    cause = kueue.why_held(cluster, job)
    waits = f"The Job waits in the Kueue queue {queue}" + (f": {_sentence(cause)}" if cause else ".")
    look = f"kubectl -n {job['metadata']['namespace']} describe workloads"
    return Stall(Reason.QUEUED, f"{waits} See more with: {look}")


def _unschedulable(pod: Object, cause: str) -> Stall:
    if missing := _missing(pod, cause, age(pod) > PATIENCE_SECONDS):
        return missing
    spec = pod["spec"]
    needs = [f"{key}={value}" for key, value in spec.get("nodeSelector", {}).items()]
    required = (
        spec.get("affinity", {}).get("nodeAffinity", {}).get("requiredDuringSchedulingIgnoredDuringExecution")
    )
    for term in (required or {}).get("nodeSelectorTerms", [])[:1]:
        needs += [
            f"{each['key']} {each['operator']} {each.get('values', [])}"
            for each in term.get("matchExpressions", [])
        ]
    for container in spec["containers"]:
        needs += [
            f"{amount} {name}" for name, amount in container.get("resources", {}).get("requests", {}).items()
        ]
    cause = re.split(r" no new claims to deallocate| preemption:", cause)[0]
    return Stall(
        Reason.UNSCHEDULABLE,
        f"No node can take the pod{', which needs ' + ', '.join(needs) if needs else ''}: {_sentence(cause)} "
        "It starts when one can. See the nodes with: tuneline pool list; add some with: tuneline pool add",
    )


def _waiting(pod: Object, container: Object, waiting: Object, overdue: bool) -> Stall | None:
    reason, cause = waiting.get("reason", ""), waiting.get("message", "")
    if reason in ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"):
        hopeless = reason in ("InvalidImageName", "ErrImageNeverPull") or bool(_NO_SUCH_IMAGE.search(cause))
        # Before Kubernetes 1.32 the back-off state does not repeat its cause.
        unexplained = reason == "ImagePullBackOff" and "ErrImagePull" not in cause
        cause = re.sub(r"^.*(ErrImagePull: |failed to resolve reference \S+ )", "", cause)
        return Stall(
            Reason.IMAGE_PULL,
            f"Cannot pull the image {container['image']}: {_sentence(cause)} Check its name and tag, that it "
            "was pushed, and the service account's imagePullSecrets.",
            hopeless or (overdue and not unexplained and not _BUSY_REGISTRY.search(cause)),
        )
    if reason in ("CreateContainerConfigError", "CreateContainerError", "RunContainerError"):
        message = f"The container {container['name']} cannot start: {_sentence(cause)} {_look(pod)}"
        passing = "timed out" in cause or "deadline exceeded" in cause
        return _missing(pod, cause, overdue) or Stall(Reason.CANNOT_START, message, overdue and not passing)
    if reason == "CrashLoopBackOff":
        last = container.get("lastState", {}).get("terminated", {})
        return Stall(
            Reason.CRASH_LOOP,
            f"The container {container['name']} keeps ending ({last.get('reason')}, exit code "
            f"{last.get('exitCode')}). Read its log with: kubectl -n {pod['metadata']['namespace']} logs "
            f"{name_of(pod)} -c {container['name']} --previous",
            fatal=container.get("restartCount", 0) >= 3,
        )
    return None


def _missing(thing: Object, cause: str, overdue: bool) -> Stall | None:
    if not (match := _MISSING.search(cause)):
        return None
    kind, name, namespace = *match.groups(), thing["metadata"]["namespace"]
    reason, fix = _CREATE[kind]
    message = (
        f"The namespace {namespace} has no {kind} {name!r}. {fix.format(namespace=namespace, name=name)}"
    )
    return Stall(reason, message, fatal=overdue)


def _last_event(cluster: Cluster, thing: Object, reason: str) -> str | None:
    """The latest such event's message: empty if there is none, None if events may not be read."""
    try:
        events = cluster.list(
            EVENTS, fields={"involvedObject.uid": thing["metadata"]["uid"], "reason": reason}
        )
    except ClusterError as error:
        if error.status != 403:
            raise
        return None
    events.sort(key=lambda event: event.get("lastTimestamp") or "")
    return str(events[-1]["message"]) if events else ""


def _trial_refusal(cluster: Cluster, job: Object) -> str:
    """What admission says to the Job's pod, in a dry run."""
    template = job["spec"]["template"]
    metadata = template.get("metadata", {}) | {"name": f"{name_of(job)}-probe"}
    try:
        cluster.create(
            {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}, dry_run=True
        )
    except ClusterError as error:
        return "" if error.passing or error.reason == "Forbidden" else error.detail
    return ""


def _sentence(text: str) -> str:
    return text.strip().rstrip(".,") + "."


def _look(thing: Object) -> str:
    kind = thing.get("kind", "pod").lower()
    return f"See more with: kubectl -n {thing['metadata']['namespace']} describe {kind} {name_of(thing)}"
