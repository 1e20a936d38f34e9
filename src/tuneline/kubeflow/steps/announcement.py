"""The exit handler's work: find out whether the pipeline has failed, and if so tell the webhook."""

import sys

from tuneline.cluster.apiserver import Cluster
from tuneline.errors import SetupError, TunelineError
from tuneline.kubeflow.client.argo import ArgoRun
from tuneline.kubeflow.compile.pipeline_spec import GUARDED
from tuneline.kubeflow.steps.context import load_secrets
from tuneline.settings import Settings, load_settings
from tuneline.webhooks import post

_PATIENCE_SECONDS = 120  # Nothing waits for a run that has failed.


def announce(pipeline: str, run_id: str) -> None:
    """It never fails, which would fail a run that has succeeded."""
    load_secrets()
    try:
        if not (settings := load_settings()).notify:
            raise SetupError(f"This namespace has no Secret {settings.notify_secret} with TUNELINE_NOTIFY.")
        if cause := _failure(ArgoRun(Cluster(Settings()), run_id)):
            text = f"The pipeline {pipeline} has failed. {cause}\nSee: tuneline pipeline wait {run_id}"
            post(
                settings.notify,
                "pipeline.failed",
                text,
                patience=_PATIENCE_SECONDS,
                pipeline=pipeline,
                id=run_id,
            )
    except TunelineError as error:
        print(f"tuneline: No failure of this run is announced. {error}", file=sys.stderr)


def _failure(run: ArgoRun) -> str:
    # KFP's own final status stays RUNNING after a skipped branch or a killed pod, and old servers have none.
    failed = [node for node in run.nodes() if node.get("phase") in ("Failed", "Error")]
    if not any(node["displayName"] == GUARDED for node in failed):
        return ""
    steps = [node for node in failed if node.get("templateName", "").endswith("system-container-executor")]
    # A name such as train(0) is one attempt's, and a later one may have succeeded.
    names = ", ".join(sorted({node["displayName"] for node in steps if "(" not in node["displayName"]}))
    cause = f"The step {names} failed." if names else "The run failed before or between its steps."
    try:
        return cause + run.last_words()
    except SetupError:
        return cause
