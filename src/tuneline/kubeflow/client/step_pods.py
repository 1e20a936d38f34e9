"""What KFP's API does not tell about a run, and its pods do: why it is stuck, and why a step failed."""

import math
import re
import time

from tuneline.cluster.apiserver import Cluster
from tuneline.cluster.resources import PODS, Object, name_of
from tuneline.cluster.stalls import pod_stall
from tuneline.credentials import masked
from tuneline.errors import SetupError
from tuneline.kubeflow.client.pipeline_status import PipelineStatus
from tuneline.printed import plain
from tuneline.records import State
from tuneline.settings import Settings

_LOOK_SECONDS = 15
# What KFP's launcher and Argo add to a step's log, but for errors that are their own.
_CHATTER = re.compile(
    r'^[IW][0-9]{4} [0-9:.]+ |^time="?[0-9]{4}-|^(Error|[EF][0-9]{4} .*): exit status [0-9]+$'
)


class RunPods:
    """It reads pods only under the Kubernetes backend, and stays quiet if it may not."""

    def __init__(self, settings: Settings, run_id: str) -> None:
        self._labels = {"pipeline/runid": run_id}
        namespace = settings.kfp_namespace or settings.namespace
        self._cluster = Cluster(settings.model_copy(update={"namespace": namespace}))
        self._allowed = settings.backend == "kubernetes"
        self._looked = -math.inf
        self._stall: dict[str, str] = {}

    def explain(self, status: PipelineStatus) -> PipelineStatus:
        try:
            if self._allowed and status.state is State.FAILED:
                return status.model_copy(update={"message": status.message + self._last_words()})
            if self._allowed and not status.state.final and not status.reason:
                return status.model_copy(update=self._stalled())
        except SetupError:
            self._allowed = False
        return status

    def _stalled(self) -> dict[str, str]:
        if time.monotonic() - self._looked > _LOOK_SECONDS:
            self._looked = time.monotonic()
            stalls = (pod_stall(pod, self._cluster) for pod in self._cluster.list(PODS, self._labels))
            stall = next(filter(None, stalls), None)
            self._stall = (
                {"state": State.PENDING, "reason": stall.reason, "message": stall.message} if stall else {}
            )
        return self._stall

    def _last_words(self) -> str:
        failed = [
            pod for pod in self._cluster.list(PODS, self._labels) if pod["status"].get("phase") == "Failed"
        ]
        if not failed:
            return ""
        pod: Object = max(failed, key=lambda pod: str(pod["metadata"]["creationTimestamp"]))
        lines = plain(self._cluster.logs(name_of(pod), "main", tail=40).encode()).splitlines()
        own = [line[:300] for line in lines if not _CHATTER.search(line)]
        # One of tuneline's steps ends with a message of its own; any other, with its last lines.
        start = max((i for i, line in enumerate(own) if line.startswith("tuneline: ")), default=-12)
        look = f"kubectl -n {self._cluster.namespace} logs {name_of(pod)}"
        return masked("".join(f"\n  {line}" for line in own[start:]) + f"\nIts whole log: {look}")
