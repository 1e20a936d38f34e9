"""KFP's account of a run, completed by what it leaves out: an uploaded pipeline's steps, and a cancel."""

import time
from contextlib import suppress

from tuneline.errors import NotFound, SetupError
from tuneline.kubeflow.client import uploaded
from tuneline.kubeflow.client.pipeline_status import PipelineStatus, read_run
from tuneline.kubeflow.client.server import Json, Server
from tuneline.kubeflow.compile.pipeline_spec import STEPS_PACKAGE
from tuneline.kubeflow.verdicts import read_verdicts
from tuneline.outcomes import CANCELLED
from tuneline.records import Marker
from tuneline.store import Store


class RunReader:
    def __init__(self, server: Server) -> None:
        self.server = server
        # KFP shows a terminated run as failed, and its history often misses CANCELING.
        self.cancelled: set[str] = set()
        self._versions: dict[str, Json] = {}

    def read(self, run: Json) -> PipelineStatus:
        run_id, state = run["run_id"], run.get("state")
        if state == "CANCELING" or (state == "FAILED" and self._was_cancelled(run_id)):
            self.cancelled.add(run_id)
        spec = run.get("pipeline_spec") or self._version(run.get("pipeline_version_reference", {}))
        status = read_run(run | {"pipeline_spec": spec}, self.server, cancelled=run_id in self.cancelled)
        if status.state.final and _judges_a_model(spec):
            status.decisions = read_verdicts(Store.open(self.server.settings), run_id)
        return status

    def note_cancel(self, run_id: str) -> None:
        self.cancelled.add(run_id)
        with suppress(SetupError):
            marker = Marker(time=time.time(), reason=CANCELLED.reason)
            marker.write(Store.open(self.server.settings), _cancel_key(run_id))

    def _was_cancelled(self, run_id: str) -> bool:
        with suppress(SetupError):
            return run_id in self.cancelled or Store.open(self.server.settings).exists(_cancel_key(run_id))
        return False

    def _version(self, reference: Json) -> Json:
        version = reference.get("pipeline_version_id", "")
        if version not in self._versions:
            with suppress(KeyError, NotFound):
                self._versions[version] = uploaded.documents(self.server, reference)
        return self._versions.get(version, {})


def _judges_a_model(sent: Json) -> bool:
    """Other pipelines can be followed without the store."""
    executors = sent.get("pipeline_spec", sent).get("deploymentSpec", {}).get("executors", {})
    commands = (executor.get("container", {}).get("command", []) for executor in executors.values())
    return any(f"from {STEPS_PACKAGE} import promotion" in word for command in commands for word in command)


def _cancel_key(run_id: str) -> str:
    return f"pipelines/{run_id}/cancel.json"
