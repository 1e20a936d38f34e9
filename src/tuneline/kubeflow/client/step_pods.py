"""What KFP's API does not tell about a run, and its pods do: why it is stuck, and why a step failed."""

import math
import re
import time
from functools import cached_property

from tuneline.cluster.apiserver import Cluster, ClusterError
from tuneline.cluster.stalls import pod_stall
from tuneline.errors import SetupError
from tuneline.kubeflow.client.argo import ArgoRun
from tuneline.kubeflow.client.pipeline_status import PipelineStatus
from tuneline.kubeflow.client.server import Server
from tuneline.kubeflow.compile.pipeline_spec import NO_IMAGE
from tuneline.outcomes import Reason
from tuneline.records import State

LOOK_SECONDS = 5
PATIENCE_SECONDS = 60  # For the first step, after which silence is explained too.
_KUBELET_IS_BUSY = re.compile(r"failed to sync \w+ cache")  # It tries again within seconds.


class RunPods:
    """It reads pods only under the Kubernetes backend. If it may not, it says where to look."""

    def __init__(self, server: Server, run_id: str) -> None:
        self._server, self._run_id = server, run_id
        self._allowed = server.settings.backend == "kubernetes"
        self._looked = -math.inf
        self._stall: dict[str, str] = {}

    @cached_property
    def argo(self) -> ArgoRun:
        settings = self._server.settings.model_copy(update={"namespace": self._server.step_namespace})
        return ArgoRun(Cluster(settings), self._run_id)

    def explain(self, status: PipelineStatus) -> PipelineStatus:
        failed, waiting = status.state is State.FAILED, not (status.state.final or status.reason)
        slow = time.time() - status.created > PATIENCE_SECONDS and not any(
            step.state.final for step in status.steps
        )
        try:
            if self._allowed and failed:
                return status.model_copy(update={"message": status.message + self.argo.last_words()})
            if self._allowed and waiting:
                if time.monotonic() - self._looked > LOOK_SECONDS:
                    self._looked, self._stall = time.monotonic(), self._stalled(slow)
                return status.model_copy(update=self._stall)
        except SetupError as error:
            self._allowed = isinstance(error, ClusterError) and error.passing
        if waiting and slow:
            look = f"kubectl -n {self._server.step_namespace} describe pods -l {self.argo.selector}"
            message = f"No step has ended yet, and their pods cannot be read. If one is stuck, see: {look}"
            return status.model_copy(update={"message": message})
        return status

    def _stalled(self, slow: bool) -> dict[str, str]:
        pods, namespace = self.argo.pods(), self.argo.cluster.namespace
        stalls = filter(None, (pod_stall(pod, self.argo.cluster) for pod in pods))
        if stall := next((each for each in stalls if not _KUBELET_IS_BUSY.search(each.message)), None):
            message = stall.message
            if NO_IMAGE in message:
                message = (
                    "A step has no image: the pipeline was compiled without a profile. Cancel the run, "
                    "and give KFP's compiler tuneline.kubeflow.with_profile(pipeline, profile=NAME)."
                )
            return {"state": State.PENDING, "reason": stall.reason, "message": message}
        if not any(pod["status"].get("phase") == "Pending" for pod in pods) and (
            said := self.argo.refusal("Pending")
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
