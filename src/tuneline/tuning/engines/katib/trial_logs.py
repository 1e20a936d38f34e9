"""The log of a hand-written trial. Katib redirects it to a file, which its collector prints with a prefix."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from tuneline.cluster.apiserver import Cluster
from tuneline.cluster.resources import Object, name_of
from tuneline.credentials import masked
from tuneline.printed import plain
from tuneline.tuning.engines.katib.objects import SIDECAR
from tuneline.tuning.engines.katib.view import if_allowed
from tuneline.tuning.experiment.manifest import Experiment

_PRINTED = re.compile(r"^I\d{4} [\d:.]+ +\d+ main\.go:\d+\] (.*\n)", re.M)
_CRASH = re.compile(r"^F\d{4} [\d:.]+ +\d+ \S+\] (.*)", re.M)
_KATIBS_OWN = ("Trial Name: ", "Metrics reported. :", "Trial status is successfully", "Training container is")
_SHELLS_OWN = re.compile(r"^Training Container was (Early Stopped|Failed)\n", re.M)
_TAIL_LINES, _TAIL_WIDTH = 15, 300


@dataclass(frozen=True)
class TrialLog:
    """`text` is what the trial printed, `collected` what the collector read, and `crash` why that died."""

    text: str = ""
    collected: str = ""
    crash: str = ""

    @property
    def tail(self) -> str:
        lines = [line.rstrip() for line in plain(self.text.encode()).split("\n") if line.strip()]
        return "\n".join(line[:_TAIL_WIDTH] for line in lines[-_TAIL_LINES:])


def primary_pod(pods: Sequence[Object]) -> Object | None:
    """The newest of a trial's pods that has a collector; or the newest, if none has."""

    def rank(pod: Object) -> tuple[bool, str]:
        names = [container["name"] for container in pod["spec"]["containers"]]
        return SIDECAR in names, pod["metadata"]["creationTimestamp"]

    return max(pods, key=rank, default=None)


def read_log(cluster: Cluster, pod: Object | None, experiment: Experiment) -> TrialLog:
    if pod is None:
        return TrialLog()

    def read(container: str) -> str:
        return masked(if_allowed(lambda: cluster.logs(name_of(pod), container)) or "")

    own, sidecar = _SHELLS_OWN.sub("", read(experiment.primary_container)), read(SIDECAR)
    collected = "".join(line for line in _PRINTED.findall(sidecar) if not line.startswith(_KATIBS_OWN))
    crash = _CRASH.search(sidecar)
    text = own + collected if experiment.collector_kind == "StdOut" else own
    return TrialLog(text, collected, crash[1] if crash else "")
