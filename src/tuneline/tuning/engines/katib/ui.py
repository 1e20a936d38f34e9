"""What the Katib UI shows: trial templates in its form, and links to and from it."""

import os

from tuneline.cluster.apiserver import Cluster, ClusterError
from tuneline.cluster.resources import CONFIG_MAPS, Object, name_of
from tuneline.errors import SetupError
from tuneline.settings import Settings
from tuneline.tuning.engines.katib.objects import TRIALS
from tuneline.tuning.engines.katib.view import if_allowed

TEMPLATES = "tuneline-trial-templates"
KFP_RUN = "kubeflow-kale.org/kfp-run-uuid"  # On a Trial, it gives the UI's table a link to that run.


def install_templates(settings: Settings) -> str:
    """Publish the shipped trial templates with the profile's image. Returns where, as namespace/name."""
    from tuneline.tuning.experiment.load import render_trial_templates

    cluster = Cluster(settings)
    content: Object = {
        "metadata": {"name": TEMPLATES, "labels": {"katib.kubeflow.org/component": "trial-templates"}},
        "data": render_trial_templates(settings.image),
    }
    try:
        found = cluster.create({"apiVersion": "v1", "kind": "ConfigMap", **content})
        if not content["data"].items() <= found.get("data", {}).items():
            cluster.patch(CONFIG_MAPS, TEMPLATES, content)
    except ClusterError as error:
        if error.status != 403:
            raise
        raise SetupError(
            f"This account may not create and patch ConfigMaps in the namespace {cluster.namespace}. Run the "
            "command with a --context that may.",
            reason="Forbidden",
        ) from None
    return f"{cluster.namespace}/{TEMPLATES}"


def experiment_url(cluster: Cluster, name: str) -> str | None:
    dashboard = cluster.settings.dashboard
    return dashboard and f"{dashboard.rstrip('/')}/katib/experiment/{cluster.namespace}/{name}"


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
