"""The checks in their order, and those of the store, the cluster and the image."""

import json
import secrets
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Unpack

from tuneline.accelerators import hourly_rate, parse_accelerator
from tuneline.cluster.apiserver import Cluster
from tuneline.cluster.kueue import check_queue
from tuneline.cluster.openshift import with_assigned_user
from tuneline.cluster.rbac import missing_rights
from tuneline.cluster.resources import JOBS, PODS, Object, name_of
from tuneline.credentials import NOTIFY
from tuneline.doctor.base import MAY_PASS, ROLE, Caution, Check, vital
from tuneline.durations import Duration, seconds, spell
from tuneline.environments.container import default_image
from tuneline.environments.requirement_files import resolved
from tuneline.errors import SetupError, TunelineError
from tuneline.holds import holding
from tuneline.jobs.kubernetes.access import check_shared_store, send_tuneline, share_folder
from tuneline.jobs.kubernetes.manifests import probe_jobs
from tuneline.jobs.kubernetes.states import States
from tuneline.options import SettingsOptions
from tuneline.records import PodTemplate, Run, State
from tuneline.settings import Settings, check_webhook_for_pods, load_settings
from tuneline.store import Store
from tuneline.version import __version__
from tuneline.webhooks import post_and_wait

Steps = dict[str, tuple[Callable[[], str], tuple[str, ...]]]  # Each check, and those that it needs.


def examine(
    *, timeout: Duration = 300, accelerator: str | None = None, **given: Unpack[SettingsOptions]
) -> Iterator[Check]:
    """Yield each check as it is made, skipping those that depend on a failed one. It leaves no run.

    With an `accelerator`, a small job is run on one too.
    """
    settings, limit = load_settings(**given), seconds(timeout, "timeout")
    run = Run(
        id=f"doctor-{secrets.token_hex(4)}",
        kind="job",
        created=time.time(),
        settings=settings,
        work=PodTemplate(),
    )
    key = f"doctor/{run.id}/question"
    steps: Steps = {
        "profile": (lambda: _profile(settings), ()),
        "store": (lambda: _store(settings, key), ()),
    }
    if settings.notify:
        steps["notify"] = (lambda: _notify(settings), ())
    if settings.backend == "kubernetes":
        steps |= _cluster_steps(run, key, limit)
    if settings.kfp_host:
        steps |= _kfp_steps(run, limit)
    if accelerator:
        parse_accelerator(accelerator)
        steps["accelerator"] = (lambda: _accelerator(accelerator, limit, given), ("task",))

    failed: set[str] = set()
    try:
        for name, (step, needs) in steps.items():
            check = _attempt(name, step, [each for each in needs if each in failed])
            if check.state in ("failed", "skipped"):
                failed.add(name)
            yield check
    finally:
        if "store" not in failed:
            with suppress(TunelineError):
                Store.open(settings).delete_tree(f"doctor/{run.id}")


def _cluster_steps(run: Run, key: str, limit: float) -> Steps:
    from tuneline.doctor.katib_check import check_katib

    cluster = Cluster(run.settings)

    def probes() -> tuple[Object, Object]:
        settings = resolved(with_assigned_user(run.settings))
        send_tuneline(settings, Store.open(settings))
        return probe_jobs(run.model_copy(update={"settings": settings}), key)

    steps: Steps = {"cluster": (lambda: _cluster(cluster), ())}
    steps["rights"] = (lambda: _rights(cluster), ("cluster",))
    if run.settings.queue:
        steps["queue"] = (lambda: _queue(cluster), ("cluster",))
    if run.settings.default_engine == "katib":
        steps["katib"] = (lambda: check_katib(cluster, run.id), ("cluster",))
    steps["image"] = (lambda: _pod(cluster, probes()[0], limit), ("store", "cluster", "rights"))
    steps["task"] = (lambda: _pod(cluster, probes()[1], limit), ("image",))
    return steps


def _kfp_steps(run: Run, limit: float) -> Steps:
    from tuneline.doctor.kfp_check import check_server, check_steps
    from tuneline.kubeflow.client.server import Server

    return {
        "kfp": (lambda: check_server(Server(run.settings)), ()),
        "steps": (lambda: check_steps(Server(run.settings), run.id, limit), ("store", "kfp", "image")),
    }


@holding()
def _attempt(name: str, step: Callable[[], str], blockers: list[str]) -> Check:
    if blockers:
        return Check(name, "skipped", f"Mend {' and '.join(blockers)} first.")
    try:
        return Check(name, "ok", step())
    except Caution as warning:
        return Check(name, "warning", str(warning))
    except TunelineError as error:
        return Check(name, "failed", str(error))


def _profile(settings: Settings) -> str:
    hourly_rate(parse_accelerator("cpu"), settings.rates)
    return f"The backend is {settings.backend}, and the engine {settings.default_engine}."


def _store(settings: Settings, key: str) -> str:
    notices = check_shared_store(settings) if settings.backend == "kubernetes" else []
    store = Store.open(settings)
    if not store.create(key, b"first") or store.create(key, b"second") or store.get(key) != b"first":
        store.delete(key)
        raise SetupError(
            f"{store.url} does not honour create-if-absent, which keeps a result from being written twice. "
            "Use a server that supports If-None-Match."
        )
    if settings.store_claim:
        share_folder(settings, store, key.rpartition("/")[0])
    if notices:
        raise Caution(" ".join(notices))
    return f"{store.url} can be written and read."


def _notify(settings: Settings) -> str:
    if settings.backend == "kubernetes" or settings.kfp_host:
        check_webhook_for_pods(settings)
    post_and_wait(str(settings.notify), "test", "tuneline doctor reaches this webhook.")
    return "The webhook took a test message."


def _cluster(cluster: Cluster) -> str:
    version = cluster.request("reach the cluster", "GET", "/version")
    found = f"Kubernetes {version['gitVersion']} at {cluster.connection.host}, namespace {cluster.namespace}."
    if (int(version["major"]), int(version["minor"].rstrip("+"))) < (1, 29):
        raise SetupError(f"{found} tuneline needs the Job features of 1.29 or newer.")
    return found


def _rights(cluster: Cluster) -> str:
    if missing := vital(missing_rights(cluster, "jobs")):
        raise SetupError(f"This account may not {', '.join(missing)} in {cluster.namespace}. {ROLE}")
    if missing := missing_rights(cluster, "multi-host"):
        return f"This account may run jobs on one host. On several it would need to {', '.join(missing)}."
    return "This account may run jobs, on one host or several."


def _queue(cluster: Cluster) -> str:
    if notices := check_queue(cluster):
        raise Caution(" ".join(notices))
    return f"Jobs go to the Kueue queue {cluster.settings.queue}."


def _accelerator(name: str, limit: float, given: SettingsOptions) -> str:
    from tuneline.jobs.device_trial import try_accelerator

    state, message = try_accelerator(name, limit, **given)
    if state == "warning":
        raise Caution(message)
    return message


def _pod(cluster: Cluster, job: Object, limit: float) -> str:
    account = job["spec"]["template"]["spec"].get("serviceAccountName", "default")
    image, python = cluster.settings.image or default_image(), "{}.{}".format(*sys.version_info)
    report = json.loads(_last_line(cluster, job, limit))
    if report["store"]:
        raise SetupError(
            f"A pod with the service account {account} cannot use the store. {report['store']} Pods take "
            "credentials from store_secret or their identity, and the address from store_pod_endpoint."
        )
    if missing := vital(report["rights"]):
        raise SetupError(f"The service account {account} may not {', '.join(missing)}. {ROLE}")
    is_driver = account == cluster.settings.driver_service_account
    if (secret := cluster.settings.notify_secret) and is_driver and report.get("notify") is False:
        raise Caution(
            f"Runs tell the webhook nothing: {cluster.namespace} has no Secret {secret} with {NOTIFY}."
        )
    found = f"{image} has Python {report['python']} and tuneline {report['tuneline']}"
    if (report["python"], report["tuneline"]) != (python, __version__):
        raise Caution(
            f"{found}, but this machine has Python {python} and tuneline {__version__}. Functions travel "
            "only between equal Python versions. Leave image out, or choose one with this Python."
        )
    return f"{found}, and reaches the store as the service account {account}."


def _last_line(cluster: Cluster, job: Object, limit: float) -> str:
    """Run a Job to its end, and remove it."""
    deadline, states = time.monotonic() + limit, States(cluster)
    try:
        job = cluster.create(job)
        while True:
            pods = cluster.list(PODS, job["metadata"]["labels"])
            state = states.single(job, pods)
            if state.state is State.SUCCEEDED:
                return cluster.logs(name_of(pods[0]), tail=1)
            if state.state is State.FAILED or state.reason not in MAY_PASS:
                raise SetupError(state.message, reason=state.reason)
            if time.monotonic() > deadline:
                raise SetupError(f"Its pod is still {state.state} after {spell(limit)}. {state.message}")
            time.sleep(0.5)
    finally:
        cluster.delete(JOBS, name_of(job))
