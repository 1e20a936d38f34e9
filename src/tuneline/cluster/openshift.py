"""OpenShift admits only the user ids that it has assigned to a namespace."""

from tuneline.cluster.apiserver import Cluster, ClusterError
from tuneline.cluster.resources import NAMESPACES, Resource
from tuneline.settings import Settings

_RANGE = "openshift.io/sa.scc.uid-range"  # As in 1000650000/10000.
_PROJECTS = Resource("project.openshift.io/v1", "Project", namespaced=False)


def with_assigned_user(settings: Settings) -> Settings:
    """Settings whose pods the namespace admits. Elsewhere than on OpenShift they are unchanged."""
    if settings.run_as_user:
        return settings
    cluster = Cluster(settings)
    try:
        namespace = cluster.get(NAMESPACES, cluster.namespace) or {"metadata": {}}
    except ClusterError as error:
        if error.status != 403:
            raise
        user: int | str | None = "assigned" if cluster.serves(_PROJECTS) else None
    else:
        first = namespace["metadata"].get("annotations", {}).get(_RANGE, "").replace("-", "/").split("/")[0]
        user = int(first) if first.isdecimal() else None
    return settings.model_copy(update={"run_as_user": user})
