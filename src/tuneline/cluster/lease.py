"""An owner for objects that must go when their client does, even if it gets no time to clean up."""

import math
import time

from tuneline.cluster.apiserver import Cluster
from tuneline.cluster.resources import JOBS, PODS, Object, age, condition, name_of, timestamp
from tuneline.cluster.stalls import job_stall
from tuneline.errors import SetupError

_GATE = "tuneline.dev/lease"
_PATIENCE_SECONDS = 120


class Lease:
    """A Job whose one pod never runs, and is deleted at a deadline that the holder keeps moving.

    The pod is the owner, not the Job: an expired Job is deleted in the foreground, and Katib answers that by
    creating trials for ever.
    """

    def __init__(self, cluster: Cluster, name: str, template: Object) -> None:
        """`template` is any pod that passes the namespace's admission. Its image is never pulled."""
        self._cluster, self.name, self._template = cluster, name, template

    def acquire(self, seconds: float) -> Object:
        """Take the lease, or extend it. Returns the owner reference for what depends on it."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        stall = None
        while time.monotonic() < deadline and not (stall and stall.fatal):
            job = self._cluster.create(self._job(seconds))
            if self._extend(job, seconds):
                pods = self._cluster.list(PODS, {"controller-uid": job["metadata"]["uid"]})
                for pod in pods:
                    if "deletionTimestamp" not in pod["metadata"]:
                        owner = {"name": name_of(pod), "uid": pod["metadata"]["uid"]}
                        return {"apiVersion": "v1", "kind": "Pod", **owner}
                stall = job_stall(self._cluster, job) if age(job) > 5 else None
            time.sleep(0.2)
        self.release()
        look = f"See why with: kubectl -n {self._cluster.namespace} get events"
        cause = stall.message if stall else look
        raise SetupError(f"The lease Job {self.name} got no pod. {cause}", reason="NoLease")

    def renew(self, seconds: float) -> bool:
        """Move the deadline to `seconds` from now. False if the lease has lapsed."""
        job = self._cluster.get(JOBS, self.name)
        return job is not None and self._extend(job, seconds)

    def release(self) -> None:
        """End the lease, and with it whatever its pod still owns."""
        self._cluster.delete(JOBS, self.name)

    def owns(self, thing: Object) -> bool:
        owners = thing["metadata"].get("ownerReferences", [])
        return any(each["kind"] == "Pod" and each["name"].startswith(f"{self.name}-") for each in owners)

    def _extend(self, job: Object, seconds: float) -> bool:
        ended = condition(job, "FailureTarget") or condition(job, "Failed")
        if ended or "deletionTimestamp" in job["metadata"]:
            return False
        started = job["status"].get("startTime") or job["metadata"]["creationTimestamp"]
        limit = math.ceil(max(time.time() - timestamp(started), 0) + seconds)
        return self._cluster.patch(JOBS, self.name, {"spec": {"activeDeadlineSeconds": limit}}) is not None

    def _job(self, seconds: float) -> Object:
        pod = self._template["spec"] | {"schedulingGates": [{"name": _GATE}]}
        spec = {
            "activeDeadlineSeconds": math.ceil(seconds),
            "ttlSecondsAfterFinished": 0,
            "backoffLimit": 0,
            "template": self._template | {"spec": pod},
        }
        metadata = self._template.get("metadata", {}) | {
            "name": self.name
        }  # A policy may ask for its labels.
        return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}
