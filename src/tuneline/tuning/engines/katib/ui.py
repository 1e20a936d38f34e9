"""Links to the Katib UI, and from it."""

import os
import re

from tuneline.cluster.apiserver import Cluster
from tuneline.cluster.resources import Object, name_of
from tuneline.tuning.engines.katib.objects import TRIALS
from tuneline.tuning.engines.katib.view import if_allowed

KFP_RUN = "kubeflow-kale.org/kfp-run-uuid"  # On a Trial, it gives the UI's table a link to that run.
_PAGE = re.compile(r"(/_/.*|(?<!/)/katib(/.*)?)$")


def experiment_url(cluster: Cluster, name: str) -> str | None:
    """It opens in Kubeflow and in a UI of Katib's alone. `dashboard` may be any page of either."""
    if not (dashboard := cluster.settings.dashboard):
        return None
    site = _PAGE.sub("", re.split("[?#]", dashboard)[0]).rstrip("/")
    return f"{site}/katib/experiment/{cluster.namespace}/{name}?ns={cluster.namespace}"


class PipelineLinks:
    """Inside a pipeline step, marks each Trial with the step's run. Katib passes no annotation on to them."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._run_id = cluster, os.environ.get("TUNELINE_KFP_RUN_ID")
        self._seen: set[str] = set()

    def add(self, trial: Object) -> None:
        name = name_of(trial)
        if (
            self._run_id
            and name not in self._seen
            and KFP_RUN not in trial["metadata"].get("annotations", {})
        ):
            self._seen.add(name)
            changes = {"metadata": {"annotations": {KFP_RUN: self._run_id}}}
            if_allowed(lambda: self._cluster.patch(TRIALS, name, changes))
