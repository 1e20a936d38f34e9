"""Kinds of Kubernetes object, and the fields that all of them share."""

import time
from dataclasses import dataclass
from datetime import datetime
from typing import Any

Object = dict[str, Any]


@dataclass(frozen=True)
class Resource:
    """A kind, built in or custom, such as `Resource("kubeflow.org/v1beta1", "Trial")`."""

    api_version: str
    kind: str
    namespaced: bool = True

    @classmethod
    def of(cls, manifest: Object) -> "Resource":
        return cls(manifest["apiVersion"], manifest["kind"], manifest["kind"] not in _CLUSTER_WIDE)

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def plural(self) -> str:
        name = self.kind.lower()
        return f"{name[:-1]}ies" if name.endswith("y") else f"{name}es" if name.endswith("s") else f"{name}s"

    def path(self, namespace: str) -> str:
        root = f"/apis/{self.api_version}" if self.group else f"/api/{self.api_version}"
        return f"{root}/namespaces/{namespace}/{self.plural}" if self.namespaced else f"{root}/{self.plural}"


_CLUSTER_WIDE = (
    "ClusterQueue",
    "ClusterRole",
    "ClusterRoleBinding",
    "CustomResourceDefinition",
    "Namespace",
    "Node",
    "PersistentVolume",
    "ResourceFlavor",
    "SelfSubjectAccessReview",
    "WorkloadPriorityClass",
)

CONFIG_MAPS = Resource("v1", "ConfigMap")
EVENTS = Resource("v1", "Event")
JOBS = Resource("batch/v1", "Job")
JOB_SETS = Resource("jobset.x-k8s.io/v1alpha2", "JobSet")
LOCAL_QUEUES = Resource("kueue.x-k8s.io/v1beta2", "LocalQueue")
NAMESPACES = Resource("v1", "Namespace", namespaced=False)
NODES = Resource("v1", "Node", namespaced=False)
PODS = Resource("v1", "Pod")
SERVICES = Resource("v1", "Service")
WORKLOADS = Resource("kueue.x-k8s.io/v1beta2", "Workload")


def name_of(thing: Object) -> str:
    return str(thing["metadata"]["name"])


def condition(thing: Object, kind: str, status: str = "True") -> Object | None:
    """An object's condition of that type, if it has that status."""
    conditions = (thing.get("status") or {}).get("conditions") or []
    return next((each for each in conditions if (each["type"], each["status"]) == (kind, status)), None)


def timestamp(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def age(thing: Object) -> float:
    """Seconds since an object was created."""
    return time.time() - timestamp(thing["metadata"]["creationTimestamp"])
