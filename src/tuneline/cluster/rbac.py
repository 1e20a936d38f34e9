"""The least rights that tuneline needs in a namespace, and the objects that grant them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from tuneline.cluster.apiserver import Cluster
from tuneline.cluster.resources import EVENTS, JOB_SETS, JOBS, PODS, SERVICES, Object, Resource

Feature = Literal["jobs", "multi-host", "katib"]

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
    Right("multi-host", SERVICES, ("get", "list", "create", "delete")),
    Right("multi-host", JOB_SETS, (*_READ, "create", "delete")),
    Right("katib", Resource(_KATIB, "Experiment"), (*_READ, "create", "patch", "delete")),
    Right("katib", Resource(_KATIB, "Trial"), (*_READ, "patch", "delete")),
    Right("katib", Resource(_KATIB, "Suggestion"), _READ),
    Right("katib", JOBS, ("patch",)),  # To renew a pipeline step's lease.
)


def rbac_manifests(
    namespace: str,
    account: str = "tuneline",
    *,
    features: Sequence[Feature] = ("jobs", "multi-host", "katib"),
    users: Sequence[str] = (),
) -> list[Object]:
    """The driver's ServiceAccount, a Role, and a binding of the account and `users` to it."""
    metadata = {"name": account, "namespace": namespace}
    verbs: dict[tuple[str, str], list[str]] = {}
    for right in RIGHTS:
        if right.feature in features:
            verbs.setdefault((right.resource.group, right.target), []).extend(right.verbs)
    rules = [
        {"apiGroups": [group], "resources": [target], "verbs": verbs[group, target]}
        for group, target in verbs
    ]
    subjects = [{"kind": "ServiceAccount", **metadata}]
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
