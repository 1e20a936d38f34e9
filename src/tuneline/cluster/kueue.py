"""What Kueue knows: whether a queue exists, and why it holds a Job back."""

from tuneline.cluster.apiserver import Cluster, ClusterError, Labels
from tuneline.cluster.resources import LOCAL_QUEUES, WORKLOADS, Object, Resource, condition, name_of
from tuneline.errors import SetupError, did_you_mean
from tuneline.outcomes import Reason

QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
_BEFORE_0_15 = "kueue.x-k8s.io/v1beta1"


def check_queue(cluster: Cluster) -> list[str]:
    """Refuse a profile's queue that does not exist. Returns notices for the user."""
    if not (queue := cluster.settings.queue):
        return []
    if not _served(cluster, LOCAL_QUEUES):
        return [f"The queue is {queue}, but this cluster has no Kueue, so the work starts without waiting."]
    if message := missing_queue(cluster, queue):
        raise SetupError(message, reason=Reason.MISSING_QUEUE)
    return []


def missing_queue(cluster: Cluster, queue: str) -> str | None:
    """The cause and the fix, if the namespace is known to have no such queue."""
    queues = _list(cluster, LOCAL_QUEUES)
    if queues is None or queue in (names := [name_of(each) for each in queues]):
        return None
    fix = f"Set queue to one of: {', '.join(names)}." if names else "Ask its administrator for a LocalQueue."
    return (
        f"The namespace {cluster.namespace} has no Kueue queue {queue!r}.{did_you_mean(queue, names)} {fix}"
    )


def why_held(cluster: Cluster, job: Object) -> str:
    """Kueue's own words on a suspended Job or JobSet; empty if it has none, or they may not be read."""
    for workload in _list(cluster, WORKLOADS, {"kueue.x-k8s.io/job-uid": job["metadata"]["uid"]}) or []:
        found = [condition(workload, "Evicted"), _refusal(workload)]
        checks = workload.get("status", {}).get("admissionChecks", [])
        found += [each for each in checks if each["state"] != "Ready"]
        if not any(found):
            # Since 0.18, Kueue tries one of the Workloads that ask for the same, and tells only that one why.
            alike = (each for each in _list(cluster, WORKLOADS) or [] if _demand(each) == _demand(workload))
            found = [next(filter(None, map(_refusal, alike)), None)]
        return "; ".join(dict.fromkeys(each["message"] for each in found if each and each.get("message")))
    return ""


def _refusal(workload: Object) -> Object | None:
    return None if condition(workload, "Finished") else condition(workload, "QuotaReserved", "False")


def _demand(workload: Object) -> list[object]:
    """What Kueue's answer depends on."""
    spec = workload["spec"]
    demand = [spec.get("queueName"), spec.get("priority"), spec.get("active", True)]
    for pods in spec["podSets"]:
        pod = pods["template"]["spec"]
        demand += [pods["count"], *map(pod.get, ("nodeSelector", "affinity", "tolerations"))]
        demand += [container.get("resources") for container in pod["containers"]]
    return demand


def _served(cluster: Cluster, resource: Resource) -> Resource | None:
    return next(filter(cluster.serves, [resource, Resource(_BEFORE_0_15, resource.kind)]), None)


def _list(cluster: Cluster, resource: Resource, labels: Labels = None) -> list[Object] | None:
    """None without Kueue, or without the right, which the Roles of earlier releases lack."""
    try:
        return cluster.list(served, labels) if (served := _served(cluster, resource)) else None
    except ClusterError as error:
        if error.status != 403:
            raise
        return None
