"""Runs on a cluster, while S3 and the API server misbehave behind loopback proxies and pods are deleted."""

import http.client
import os
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
from api_proxy import api_proxy
from cluster_fixtures import token_for, write_kubeconfig
from fault_checks import check_run, results_so_far
from helpers import REPO, eventually, processes_of

import tuneline
from tuneline.cluster.resources import PODS, name_of
from tuneline.layout import RunFolder
from tuneline.store import Store

pytestmark = [
    pytest.mark.faults,
    pytest.mark.cluster,
    pytest.mark.timeout(3600),
    pytest.mark.skipif("TUNELINE_TEST_CONTEXT" not in os.environ, reason="needs the test cluster and its S3"),
]
FAULTS = [429, 500, "drop", "lose"]  # To "lose" a reply is to drop it after the server has acted.
TASKS = 12


class S3Relay(BaseHTTPRequestHandler):
    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = self.server.fault(self.command, self.path)
        if isinstance(fault, int):
            self.send_error(fault)
        elif fault != "drop":
            upstream = http.client.HTTPConnection(urlsplit(os.environ["TUNELINE_TEST_STORE_ENDPOINT"]).netloc)
            upstream.request(self.command, self.path, body, dict(self.headers))
            answer = upstream.getresponse()
            content = answer.read()
            upstream.close()
            if fault != "lose":
                self.send_response_only(answer.status)
                for name, value in answer.getheaders():
                    if name.lower() != "transfer-encoding":
                        self.send_header(name, value)
                with suppress(OSError):
                    self.end_headers()
                    self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def log_message(self, *_):
        pass


@pytest.fixture
def s3(kubernetes, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), S3Relay) as proxy:
        proxy.fault = lambda method, path: None
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        monkeypatch.setenv("TUNELINE_STORE_POD_ENDPOINT", os.environ["TUNELINE_STORE_ENDPOINT"])
        monkeypatch.setenv("TUNELINE_STORE_ENDPOINT", f"http://127.0.0.1:{proxy.server_port}")
        yield proxy
        proxy.shutdown()


def unreliable(chaos, name, budget, chance):
    """A proxy's `fault`, which spends a budget of them. `chance` is a read's, and then a write's."""

    def fault(method, path):
        if budget and chaos.random() < chance[method not in ("GET", "HEAD")]:
            chaos.count(f"{name}: {(chosen := budget.pop())}")
            return chosen

    return fault


def submit(spawn, kind, run_id, log):
    client = spawn(REPO / "tests/support/project/fault_client.py", kind, run_id, TASKS, log)
    store = Store(os.environ["TUNELINE_STORE"], endpoint=os.environ["TUNELINE_TEST_STORE_ENDPOINT"])
    return client, RunFolder(store, run_id)


@pytest.mark.parametrize("kind", ["batch", "experiment"])
def test_a_faulty_bucket(kind, s3, chaos, spawn, monkeypatch, workspace):
    monkeypatch.setenv("TUNELINE_BACKEND", "local")  # So that the driver and runners pass the proxy too.
    budget = chaos.choices(FAULTS, k=chaos.share(0.1))
    s3.fault = unreliable(chaos, "S3", budget, (0.03, 0.3))
    while budget:
        run_id = f"{kind}-{os.getpid()}-{len(budget)}"
        client, _ = submit(spawn, kind, run_id, workspace.parent / "ran")
        assert client.wait() == 0
        status = check_run(tuneline.attach(run_id), TASKS, {})
        assert {task.attempts for task in status.tasks} == {1}
        eventually(lambda run_id=run_id: not processes_of(run_id))


def test_a_faulty_api_server_and_vanishing_pods(
    kubernetes, nothing_left, chaos, spawn, monkeypatch, tmp_path
):
    admin = kubernetes.admin
    with api_proxy(admin.connection) as proxy:
        write_kubeconfig(tmp_path / "proxied", admin, token_for(admin, "tuneline"), proxy.url)
        monkeypatch.setenv("KUBECONFIG", str(tmp_path / "proxied"))
        budget = chaos.choices(FAULTS, k=chaos.share(0.1))
        proxy.fault = unreliable(chaos, "API server", budget, (0.3, 0.6))
        left, number = chaos.share(0.05), 0
        while left or budget:
            number += 1
            client, folder = submit(spawn, chaos.choice(["batch", "experiment"]), f"run-{number}", "ran")
            seen = {}
            while left and client.poll() is None:
                time.sleep(chaos.uniform(2, 8))
                seen |= results_so_far(folder)
                if pods := [pod for pod in kubernetes.pods() if pod["status"]["phase"] == "Running"]:
                    pod = chaos.choice(pods)
                    admin.delete(PODS, name_of(pod))
                    chaos.count(f"cluster: delete a {'driver' if 'driver' in name_of(pod) else 'task'} pod")
                    left -= 1
            assert client.wait() == 0
            check_run(tuneline.attach(folder.id), TASKS, seen)
