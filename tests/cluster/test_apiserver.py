"""The real API server, behind a proxy that answers 429 and 500 and drops connections."""

import itertools
import secrets
from contextlib import closing

import pod_tasks
import pytest
from api_proxy import api_proxy
from cluster_fixtures import token_for, write_kubeconfig
from helpers import eventually

import tuneline
from tuneline.cluster.apiserver import Cluster, ClusterError
from tuneline.cluster.pod_log import PodLog
from tuneline.cluster.resources import JOBS, PODS, name_of
from tuneline.cluster.watch import Watch
from tuneline.jobs.driver.loop import Driver
from tuneline.jobs.driver.source import Listed
from tuneline.jobs.kubernetes.cluster_backend import KubernetesBackend
from tuneline.jobs.kubernetes.pods import restricted_pod

pytestmark = pytest.mark.cluster


@pytest.fixture
def proxy(kubernetes, tmp_path, monkeypatch):
    admin, config = kubernetes.admin, tmp_path / "kubeconfig"
    with api_proxy(admin.connection) as proxy:
        proxy.sign_in = lambda token: write_kubeconfig(config, admin, token, proxy.url)
        proxy.sign_in(token_for(admin, "tuneline"))
        monkeypatch.setenv("KUBECONFIG", str(config))
        yield proxy


@pytest.fixture
def cluster(kubernetes, proxy):
    return Cluster(kubernetes.settings)


def job(script="true", image="none", suspend=True):
    spec = {"suspend": suspend, "template": restricted_pod(image, ["sh", "-c", script])}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": f"j{secrets.token_hex(4)}"},
        "spec": spec,
    }


def test_passing_faults_are_retried_and_a_lost_reply_creates_once(kubernetes, proxy, cluster):
    proxy.script(429, 500, "drop", "lose", 503, only="^POST")
    wanted = job()

    created = cluster.create(wanted)

    assert proxy.faults == [429, 500, "drop", "lose", 503]
    assert kubernetes.admin.get(JOBS, name_of(wanted))["metadata"]["uid"] == created["metadata"]["uid"]


def test_a_refusal_is_not_retried_and_keeps_the_servers_words(proxy, cluster):
    with pytest.raises(ClusterError, match="Cannot create Job Bad_Name") as caught:
        cluster.create(job() | {"metadata": {"name": "Bad_Name"}})

    assert (caught.value.status, len(proxy.requests)) == (422, 1)
    assert "RFC 1123" in caught.value.detail


def test_a_proxys_error_page_is_not_quoted(proxy, cluster):
    proxy.script(403)
    with pytest.raises(ClusterError, match=r"^Cannot list jobs: HTTP 403 Forbidden\.$"):
        cluster.list(JOBS)


def test_a_refused_token_is_read_again(kubernetes, proxy, cluster):
    proxy.sign_in("expired")
    with pytest.raises(ClusterError, match="Sign in"):
        cluster.list(JOBS)

    proxy.sign_in(token_for(kubernetes.admin, "tuneline"))

    assert cluster.can("create", JOBS)


def test_a_watch_outlasts_expiry_and_broken_connections(kubernetes, proxy, cluster):
    admin, (old, new, last) = kubernetes.admin, (job() for _ in range(3))
    admin.create(old)
    with Watch(cluster, JOBS) as watch:
        eventually(lambda: any("watch=true" in request for request in proxy.requests) and proxy.open)
        proxy.script(500, "drop", 401, 401, "expire", only="watch=true")
        proxy.cut()
        admin.delete(JOBS, name_of(old))
        admin.create(new)

        eventually(lambda: name_of(new) in watch.objects and name_of(old) not in watch.objects)
        assert proxy.faults == [500, "drop", 401, 401, "expire"]
        assert sum("watch=true" not in request for request in proxy.requests) == 2
        admin.create(last)
        eventually(lambda: name_of(last) in watch.objects)


def test_a_forbidden_watch_says_so_and_still_lists(kubernetes, proxy, cluster):
    proxy.script(403, only="watch=true")
    with Watch(cluster, JOBS) as watch:
        eventually(lambda: watch.forbidden)
        created = kubernetes.admin.create(job())
        watch.refresh()

        assert name_of(created) in watch.objects


def test_a_log_arrives_once_and_whole_across_broken_connections(kubernetes, proxy, cluster, bare_image):
    script = "for i in $(seq 30); do echo line $i; sleep 0.1; done; printf end"
    labels = {"job-name": name_of(kubernetes.admin.create(job(script, bare_image, suspend=False)))}

    def in_phase(*phases):
        return [pod for pod in kubernetes.admin.list(PODS, labels) if pod["status"]["phase"] in phases]

    (pod,), pieces = eventually(lambda: in_phase("Running", "Succeeded")), []
    with closing(PodLog(cluster, name_of(pod), None, pieces.append, lambda: None)) as log:
        eventually(lambda: pieces)
        proxy.script(500)
        proxy.cut()
        eventually(lambda: in_phase("Succeeded"))
        log.ended.set()
        eventually(lambda: log.whole)

    assert b"".join(pieces).decode() == "".join(f"line {i}\n" for i in range(1, 31)) + "end"


def test_a_driver_finishes_its_batch_while_every_other_call_fails(proxy, nothing_left):
    # With no account its own pod never starts, so the driver can run here, behind the proxy.
    faults = itertools.cycle([429, None, "lose", None, 500, None, "drop", None])
    proxy.fault = lambda method, path: next(faults)
    batch = tuneline.run(pod_tasks.bowl, driver_service_account="nobody").run_async_map([0, 1, 2])

    backend = KubernetesBackend(batch.run, batch.folder)
    Driver(batch.run, batch.folder, Listed(batch.run, batch.folder), backend).drive()

    assert batch.results() == [4, 1, 0]
    assert [task.attempts for task in batch.statuses()] == [1, 1, 1]
    assert {429, 500, "drop", "lose"} == set(proxy.faults)
    batch.delete()


def test_the_clients_calls_do_not_grow_with_the_inputs(proxy):
    calls = []
    for count in (10, 2000):
        proxy.requests.clear()
        batch = tuneline.run(pod_tasks.bowl, driver_service_account="nobody").run_async_map(range(count))
        calls.append(len(proxy.requests))
        batch.delete()

    assert calls[0] == calls[1] > 0
