"""The step that `tuneline doctor` runs: it tells who it is, and what it may not do."""

import json

from tuneline.cluster.apiserver import Cluster
from tuneline.cluster.rbac import features_of, missing_rights
from tuneline.kubeflow.client.argo import WORKFLOWS
from tuneline.kubeflow.steps.context import Step
from tuneline.settings import Settings, load_settings
from tuneline.store import Store


def self_check(step: Step, key: str) -> None:
    """The answer goes to the store at `key`, which proves that steps reach it."""
    settings = load_settings()
    report: dict[str, object] = {"account": "", "missing": {}}
    if settings.notify_secret:
        report["webhook"] = bool(settings.notify)
        report["workflows"] = Cluster(Settings()).can("list", WORKFLOWS)
    if settings.backend == "kubernetes":
        cluster = Cluster(settings)
        review = cluster.request(
            "ask who this is", "POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", body={}
        )
        report["account"] = review["status"]["userInfo"]["username"]
        report["missing"] = {each: missing_rights(cluster, each) for each in features_of(settings)}
    Store.open(settings).put(key, json.dumps(report).encode())
