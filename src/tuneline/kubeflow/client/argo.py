"""A run as Argo carries it out: its pods, their logs, and the nodes of its Workflow."""

import base64
import gzip
import json
import re
from contextlib import suppress

from tuneline.cluster.apiserver import Cluster, ClusterError
from tuneline.cluster.resources import PODS, Object, Resource, name_of
from tuneline.credentials import masked
from tuneline.printed import plain

WORKFLOWS = Resource("argoproj.io/v1alpha1", "Workflow")
# What KFP's launcher and Argo add to a step's log, but for errors that are their own.
_CHATTER = re.compile(
    r'^[IW][0-9]{4} [0-9:.]+ |^time="?[0-9]{4}-|^(Error|[EF][0-9]{4} .*): exit status [0-9]+$'
    r"|^\[KFP Executor [^]]* INFO\]: (Looking for|Loading KFP|Got executor_input|Wrote executor)"
)
_STEP = re.compile(r"\.([\w-]+)(?:\(\w+\))?\.executor(?:\(\d+\))?$")


class ArgoRun:
    def __init__(self, cluster: Cluster, run_id: str) -> None:
        self.cluster, self.selector = cluster, f"pipeline/runid={run_id}"

    def pods(self) -> list[Object]:
        """Oldest first."""
        found = self.cluster.list(PODS, self.selector)
        return sorted(found, key=lambda pod: str(pod["metadata"]["creationTimestamp"]))

    def nodes(self) -> list[Object]:
        nodes: Object = {}
        for workflow in self.cluster.list(WORKFLOWS, self.selector):
            status = workflow.get("status", {})
            packed = status.get("compressedNodes")
            nodes |= (
                json.loads(gzip.decompress(base64.b64decode(packed))) if packed else status.get("nodes", {})
            )
        return list(nodes.values())

    def refusal(self, phase: str) -> str:
        """Why Argo could not create a pod, which only its Workflow records. Few accounts may read that."""
        with suppress(ClusterError):
            for node in self.nodes():
                refused = phase == "Error" or "forbidden" in node.get("message", "")
                if (node["type"], node.get("phase")) == ("Pod", phase) and refused:
                    return masked(node.get("message", ""))
        return ""

    def last_words(self) -> str:
        """Those of the step that failed last, as lines to add to a sentence."""
        failed = [pod for pod in self.pods() if pod["status"].get("phase") == "Failed"]
        if not failed:
            return f"\n  {self.refusal('Error')}".rstrip()
        own = [line[:600] for line in self._lines(failed[-1], tail=40)]
        # One of tuneline's steps ends with a message of its own; any other, with its last lines.
        start = max((i for i, line in enumerate(own) if line.startswith("tuneline: ")), default=-12)
        look = f"kubectl -n {self.cluster.namespace} logs {name_of(failed[-1])}"
        return masked("".join(f"\n  {line}" for line in own[start:]) + f"\nIts whole log: {look}")

    def logs(self) -> str:
        """What each step has printed, with its name before each line."""
        steps = (
            (step[1], pod)
            for pod in self.pods()
            if (step := _STEP.search(pod["metadata"]["annotations"]["workflows.argoproj.io/node-name"]))
        )
        return masked("".join(f"[{name}] {line}\n" for name, pod in steps for line in self._lines(pod)))

    def _lines(self, pod: Object, tail: int | None = None) -> list[str]:
        own, in_dump = [], False
        for line in plain(self.cluster.logs(name_of(pod), "main", tail=tail).encode()).splitlines():
            if in_dump and line.startswith((" ", "{", "}")):
                in_dump = line != "}"
            elif _CHATTER.search(line):  # Some go on with JSON, over many lines.
                in_dump = line.endswith(("{", "executor_input:"))
            else:
                own.append(line)
        return own
