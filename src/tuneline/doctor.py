"""Checks a profile from end to end: cluster, rights, store, Katib, and the image in real pods."""

import json
import secrets
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, Unpack

from tuneline.accelerators import hourly_rate, parse_accelerator
from tuneline.cluster.apiserver import Cluster
from tuneline.cluster.rbac import missing_rights
from tuneline.cluster.resources import JOBS, PODS, Object, name_of
from tuneline.durations import Duration, seconds, spell
from tuneline.errors import SetupError, TunelineError
from tuneline.jobs.kubernetes.access import check_image, check_shared_store, share_folder
from tuneline.jobs.kubernetes.manifests import probe_jobs
from tuneline.jobs.kubernetes.states import States
from tuneline.options import SettingsOptions
from tuneline.records import PodTemplate, Run, State
from tuneline.settings import Settings, load_settings
from tuneline.store import Store
from tuneline.version import __version__

__all__ = ["Check", "examine"]

_ROLE = "Print the Role with: tuneline init --print-rbac"


@dataclass(frozen=True)
class Check:
    name: str
    state: Literal["ok", "warning", "failed", "skipped"]
    message: str


class _Warning(Exception):
    """Most work is possible, but not all."""


def examine(*, timeout: Duration = 300, **given: Unpack[SettingsOptions]) -> Iterator[Check]:
    """Yield each check as it is made, skipping those that depend on a failed one. It leaves nothing."""
    settings, limit = load_settings(**given), seconds(timeout, "timeout")
    run = Run(
        id=f"doctor-{secrets.token_hex(4)}",
        kind="job",
        created=time.time(),
        settings=settings,
        work=PodTemplate(),
    )
    cluster, key = Cluster(settings), f"doctor/{run.id}/question"
    steps: dict[str, tuple[Callable[[], str], tuple[str, ...]]] = {
        "profile": (lambda: _profile(settings), ()),
        "store": (lambda: _store(settings, key), ()),
    }
    if settings.backend == "kubernetes":
        steps["cluster"] = (lambda: _cluster(cluster), ())
        steps["rights"] = (lambda: _rights(cluster), ("cluster",))
        if settings.default_engine == "katib":
            steps["katib"] = (lambda: _katib(cluster), ("cluster",))
        driver, task = probe_jobs(run, key)
        steps["image"] = (lambda: _pod(cluster, driver, limit), ("store", "cluster", "rights"))
        steps["task"] = (lambda: _pod(cluster, task, limit), ("image",))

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


def _attempt(name: str, step: Callable[[], str], blockers: list[str]) -> Check:
    if blockers:
        return Check(name, "skipped", f"Mend {' and '.join(blockers)} first.")
    try:
        return Check(name, "ok", step())
    except _Warning as warning:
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
        raise _Warning(" ".join(notices))
    return f"{store.url} can be written and read."


def _cluster(cluster: Cluster) -> str:
    version = cluster.request("reach the cluster", "GET", "/version")
    found = f"Kubernetes {version['gitVersion']} at {cluster.connection.host}, namespace {cluster.namespace}."
    if (int(version["major"]), int(version["minor"].rstrip("+"))) < (1, 29):
        raise SetupError(f"{found} tuneline needs the Job features of 1.29 or newer.")
    return found


def _rights(cluster: Cluster) -> str:
    # Without events, a stall is diagnosed by a dry run instead.
    if missing := [right for right in missing_rights(cluster, "jobs") if right != "list events"]:
        raise SetupError(f"This account may not {', '.join(missing)} in {cluster.namespace}. {_ROLE}")
    if missing := missing_rights(cluster, "multi-host"):
        return f"This account may run jobs on one host. On several it would need to {', '.join(missing)}."
    return "This account may run jobs, on one host or several."


def _katib(cluster: Cluster) -> str:
    from tuneline.tuning.engines.katib.preflight import check_cluster

    try:
        check_cluster(cluster)
    except SetupError as error:
        raise _Warning(f"Jobs work, but tuning on Katib does not. {error}") from None
    return "Katib is installed, and this account may use it here."


def _pod(cluster: Cluster, job: Object, limit: float) -> str:
    check_image(cluster.settings)
    account = job["spec"]["template"]["spec"].get("serviceAccountName", "default")
    image, python = cluster.settings.image, "{}.{}".format(*sys.version_info)
    report = json.loads(_last_line(cluster, job, limit))
    if report["store"]:
        raise SetupError(
            f"A pod with the service account {account} cannot use the store. {report['store']} Pods take "
            "credentials from store_secret or their identity, and the address from store_pod_endpoint."
        )
    if missing := [right for right in report["rights"] if right != "list events"]:
        raise SetupError(f"The service account {account} may not {', '.join(missing)}. {_ROLE}")
    found = f"{image} has Python {report['python']} and tuneline {report['tuneline']}"
    if (report["python"], report["tuneline"]) != (python, __version__):
        raise _Warning(
            f"{found}, but this machine has Python {python} and tuneline {__version__}. Functions travel "
            "only between equal Python versions. Build the image again, on a base that matches."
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
            if state.state is State.FAILED or state.reason not in (None, "Unschedulable"):
                raise SetupError(state.message, reason=state.reason)
            if time.monotonic() > deadline:
                raise SetupError(f"Its pod is still {state.state} after {spell(limit)}. {state.message}")
            time.sleep(0.5)
    finally:
        cluster.delete(JOBS, name_of(job))
