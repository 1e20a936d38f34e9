"""The least rights that tuneline needs in a namespace, and the objects that grant them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from tuneline.cluster.apiserver import Cluster
from tuneline.cluster.resources import (
    CONFIG_MAPS,
    EVENTS,
    JOB_SETS,
    JOBS,
    LOCAL_QUEUES,
    PODS,
    SERVICES,
    WORKLOADS,
    Object,
    Resource,
)
from tuneline.settings import Settings

Feature = Literal["jobs", "multi-host", "queue", "katib"]

KFP_NAMESPACE = "kubeflow"  # Where Kubeflow Pipelines is installed, unless the profile says otherwise.
_GROUP = "rbac.authorization.k8s.io"
_KATIB = "kubeflow.org/v1beta1"
_READ = ("get", "list", "watch")


@dataclass(frozen=True)
class Right:
    feature: Feature
    resource: Resource
    verbs: tuple[str, ...]
    subresource: str = ""

    @property
    def target(self) -> str:
        return f"{self.resource.plural}/{self.subresource}".removesuffix("/")


RIGHTS = (
    Right("jobs", JOBS, (*_READ, "create", "delete")),
    Right("jobs", PODS, _READ),
    Right("jobs", PODS, ("get",), "log"),
    Right("jobs", EVENTS, ("list",)),  # Only they say why a Job has no pods.
    Right("jobs", CONFIG_MAPS, ("create",)),  # To keep the store's reader where bare pods can mount it.
    Right("multi-host", SERVICES, ("get", "list", "create", "delete")),
    Right("multi-host", JOB_SETS, (*_READ, "create", "delete")),
    Right("multi-host", PODS, ("delete",)),  # JobSet refills no slice while its failed first pod is there.
    Right("queue", LOCAL_QUEUES, ("list",)),
    Right("queue", WORKLOADS, ("list",)),  # Only they say why Kueue holds a Job.
    Right("katib", Resource(_KATIB, "Experiment"), (*_READ, "create", "patch", "delete")),
    Right("katib", Resource(_KATIB, "Trial"), (*_READ, "patch", "delete")),
    Right("katib", Resource(_KATIB, "Suggestion"), _READ),
    Right("katib", JOBS, ("patch",)),  # To renew a pipeline step's lease.
)


def features_of(settings: Settings) -> list[Feature]:
    features: list[Feature] = ["jobs", "multi-host"]
    features += ["queue"] if settings.queue else []
    features += ["katib"] if settings.default_engine == "katib" else []
    return features


def step_accounts(settings: Settings, namespace: str) -> list[Object]:
    """Who runs a pipeline's steps: on a single-user server, and on a multi-user one."""
    if not (settings.kfp_host or settings.kfp_namespace):
        return []
    return [
        {"name": "pipeline-runner", "namespace": settings.kfp_namespace or KFP_NAMESPACE},
        {"name": "default-editor", "namespace": settings.kfp_namespace or namespace},
    ]


def rbac_manifests(
    namespace: str,
    account: str = "tuneline",
    *,
    features: Sequence[Feature] = ("jobs", "multi-host", "queue", "katib"),
    users: Sequence[str] = (),
    accounts: Sequence[Object] = (),
) -> list[Object]:
    """The driver's ServiceAccount, a Role, and a binding of it, other `accounts` and `users`."""
    metadata = {"name": account, "namespace": namespace}
    verbs: dict[tuple[str, str], list[str]] = {}
    for right in RIGHTS:
        if right.feature in features:
            verbs.setdefault((right.resource.group, right.target), []).extend(right.verbs)
    rules = [
        {"apiGroups": [group], "resources": [target], "verbs": verbs[group, target]}
        for group, target in verbs
    ]
    subjects = [{"kind": "ServiceAccount", **each} for each in (metadata, *accounts)]
    subjects += [{"kind": "User", "name": user, "apiGroup": _GROUP} for user in users]
    return [
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": dict(metadata)},
        {"apiVersion": f"{_GROUP}/v1", "kind": "Role", "metadata": dict(metadata), "rules": rules},
        {
            "apiVersion": f"{_GROUP}/v1",
            "kind": "RoleBinding",
            "metadata": dict(metadata),
            "roleRef": {"apiGroup": _GROUP, "kind": "Role", "name": account},
            "subjects": subjects,
        },
    ]


def missing_rights(cluster: Cluster, feature: Feature) -> list[str]:
    """What a feature needs and the account lacks, such as `create jobs`."""
    return [
        f"{verb} {right.target}"
        for right in RIGHTS
        if right.feature == feature
        for verb in right.verbs
        if not cluster.can(verb, right.resource, right.subresource)
    ]
