"""Whether Kubeflow Pipelines answers, and whether a step that it starts can do its work."""

import json
import time
from contextlib import suppress

from tuneline.credentials import NOTIFY
from tuneline.doctor.base import MAY_PASS, Caution, vital
from tuneline.durations import spell
from tuneline.errors import SetupError, TunelineError
from tuneline.kubeflow.client.preparation import prepare_launch
from tuneline.kubeflow.client.server import Server
from tuneline.kubeflow.pipeline_runs import PipelineHandle, start_run
from tuneline.records import State
from tuneline.store import Store


def check_server(server: Server) -> str:
    # The health check needs no credential, and this does.
    server.call(server.api.experiments.experiment_service_list_experiments, page_size=1, **server.scope)
    kind = "multi-user" if server.scope else "single-user"
    version = "of an unknown version" if server.version == "unknown" else server.version
    found = f"Kubeflow Pipelines {version} at {server.host}, {kind}."
    if not server.link(""):
        raise Caution(
            f"{found} That address serves no pages, so there are no links. Set kfp_host to the service "
            "ml-pipeline-ui, which serves the API too, or KF_PIPELINES_UI_ENDPOINT to the UI's address."
        )
    return found


def check_steps(server: Server, name: str, limit: float) -> str:
    """Run a pipeline of one step: nothing else tells where steps land, and as whom."""
    from tuneline.components._doctor import doctor

    settings, key = server.settings, f"doctor/{name}/step"
    launch = prepare_launch(doctor, None, {"key": key}, server, None, announced=False)
    experiment = server.experiment(f"tuneline-{name}")
    try:
        run = start_run(server, launch, experiment)
        try:
            _follow(run, limit)
        finally:
            with suppress(TunelineError):
                server.call(server.api.runs.run_service_delete_run, run.id)
    finally:
        with suppress(TunelineError):
            server.call(server.api.experiments.experiment_service_delete_experiment, experiment)

    if not (store := Store.open(settings)).exists(key):
        raise SetupError(
            f"A step wrote to {store.url}, but this machine does not see it there. Make store_endpoint and "
            "store_pod_endpoint name one server, or mount store_claim here."
        )
    report = json.loads(store.get(key))
    if settings.notify_secret and not report["webhook"]:
        raise SetupError(
            f"Steps cannot tell the webhook: the namespace {server.step_namespace} has no Secret "
            f"{settings.notify_secret} with the key {NOTIFY}. Create it there too."
        )
    if settings.notify_secret and not report["workflows"]:
        raise SetupError(
            "A failed run cannot announce itself: the steps' account may not list workflows.argoproj.io in "
            "its own namespace. KFP's own accounts may."
        )
    if not report["account"]:
        return "Steps reach the store. With the local backend, each runs its jobs in its own pod."
    namespace, account = report["account"].split(":")[-2:]
    found = f"Steps run in the namespace {namespace} as {account}"
    init = f"tuneline init --kfp-namespace {namespace}"
    if missing := vital(report["missing"]["jobs"] + report["missing"].get("katib", [])):
        user = "" if account in ("pipeline-runner", "default-editor") else f" --user {report['account']}"
        raise SetupError(
            f"{found}, who may not {', '.join(missing)} in {settings.namespace or namespace}. "
            f"Allow it with: {init}{user} | kubectl apply -f -"
        )
    if namespace != server.step_namespace:
        raise Caution(
            f"{found}, but a stuck one is looked for in {server.step_namespace}. Say so with: {init}"
        )
    hosts = "on one host" if report["missing"]["multi-host"] else "on one host or several"
    return f"{found}, reach the store, and may run jobs in {settings.namespace or namespace}, {hosts}."


def _follow(run: PipelineHandle, limit: float) -> None:
    deadline = time.monotonic() + limit
    while (status := run.status()).state is not State.SUCCEEDED:
        if status.state.final:
            raise SetupError(status.message.partition("\nIts whole log")[0])  # The pod is about to go.
        if status.reason not in (*MAY_PASS, "NoPods"):
            raise SetupError(f"A step cannot start. {status.message}", reason=status.reason)
        if time.monotonic() > deadline:
            raise SetupError(f"A step has not ended after {spell(limit)}. {status.message}".strip())
        time.sleep(1)
