"""What KFP's API does not tell about a run, and its pods do: why it is stuck, and why a step failed."""

import math
import re
import time
from contextlib import suppress
from functools import cached_property

from tuneline.cluster.apiserver import Cluster, ClusterError
from tuneline.cluster.resources import PODS, Object, Resource, name_of
from tuneline.cluster.stalls import pod_stall
from tuneline.credentials import masked
from tuneline.errors import SetupError
from tuneline.kubeflow.client.pipeline_status import PipelineStatus
from tuneline.kubeflow.client.server import Server
from tuneline.kubeflow.compile.pipeline_spec import NO_IMAGE
from tuneline.outcomes import Reason
from tuneline.printed import plain
from tuneline.records import State

LOOK_SECONDS = 5
PATIENCE_SECONDS = 60  # For the first step, after which silence is explained too.
_WORKFLOWS = Resource("argoproj.io/v1alpha1", "Workflow")
# What KFP's launcher and Argo add to a step's log, but for errors that are their own.
_CHATTER = re.compile(
    r'^[IW][0-9]{4} [0-9:.]+ |^time="?[0-9]{4}-|^(Error|[EF][0-9]{4} .*): exit status [0-9]+$'
)


class RunPods:
    """It reads pods only under the Kubernetes backend. If it may not, it says where to look."""

    def __init__(self, server: Server, run_id: str) -> None:
        self._server, self._selector = server, f"pipeline/runid={run_id}"
        self._allowed = server.settings.backend == "kubernetes"
        self._looked = -math.inf
        self._stall: dict[str, str] = {}

    @cached_property
    def _cluster(self) -> Cluster:
        return Cluster(self._server.settings.model_copy(update={"namespace": self._server.step_namespace}))

    def explain(self, status: PipelineStatus) -> PipelineStatus:
        failed, waiting = status.state is State.FAILED, not (status.state.final or status.reason)
        slow = time.time() - status.created > PATIENCE_SECONDS and not any(
            step.state.final for step in status.steps
        )
        try:
            if self._allowed and failed:
                return status.model_copy(update={"message": status.message + self._last_words()})
            if self._allowed and waiting:
                if time.monotonic() - self._looked > LOOK_SECONDS:
                    self._looked, self._stall = time.monotonic(), self._stalled(slow)
                return status.model_copy(update=self._stall)
        except SetupError as error:
            self._allowed = isinstance(error, ClusterError) and error.passing
        if waiting and slow:
            look = f"kubectl -n {self._server.step_namespace} describe pods -l {self._selector}"
            message = f"No step has ended yet, and their pods cannot be read. If one is stuck, see: {look}"
            return status.model_copy(update={"message": message})
        return status

    def _stalled(self, slow: bool) -> dict[str, str]:
        pods, namespace = self._cluster.list(PODS, self._selector), self._cluster.namespace
        if stall := next(filter(None, (pod_stall(pod, self._cluster) for pod in pods)), None):
            message = stall.message
            if NO_IMAGE in message:
                message = (
                    "A step has no image: the pipeline was compiled without a profile. Cancel the run, "
                    "and give KFP's compiler tuneline.kubeflow.with_profile(pipeline, profile=NAME)."
                )
            return {"state": State.PENDING, "reason": stall.reason, "message": message}
        if not any(pod["status"].get("phase") == "Pending" for pod in pods) and (
            said := self._argo("Pending")
        ):
            message = f"A step's pod was refused in the namespace {namespace}: {said}"
            return {"state": State.PENDING, "reason": Reason.POD_REFUSED, "message": message}
        if slow and not pods:
            return {
                "reason": "NoPods",
                "message": f"The run has no pod in the namespace {namespace}. If KFP runs steps in another, "
                "set kfp_namespace to that. If not, see the log of its workflow-controller.",
            }
        return {}

    def _argo(self, phase: str) -> str:
        """Why Argo could not create a pod, which only its Workflow records. Few accounts may read that."""
        with suppress(ClusterError):
            for workflow in self._cluster.list(_WORKFLOWS, self._selector):
                for node in workflow.get("status", {}).get("nodes", {}).values():
                    refused = phase == "Error" or "forbidden" in node.get("message", "")
                    if (node["type"], node.get("phase")) == ("Pod", phase) and refused:
                        return masked(node.get("message", ""))
        return ""

    def _last_words(self) -> str:
        pods = self._cluster.list(PODS, self._selector)
        failed = [pod for pod in pods if pod["status"].get("phase") == "Failed"]
        if not failed:
            return f"\n  {self._argo('Error')}".rstrip()
        pod: Object = max(failed, key=lambda pod: str(pod["metadata"]["creationTimestamp"]))
        lines = plain(self._cluster.logs(name_of(pod), "main", tail=40).encode()).splitlines()
        own = [line[:600] for line in lines if not _CHATTER.search(line)]
        # One of tuneline's steps ends with a message of its own; any other, with its last lines.
        start = max((i for i, line in enumerate(own) if line.startswith("tuneline: ")), default=-12)
        look = f"kubectl -n {self._cluster.namespace} logs {name_of(pod)}"
        return masked("".join(f"\n  {line}" for line in own[start:]) + f"\nIts whole log: {look}")
