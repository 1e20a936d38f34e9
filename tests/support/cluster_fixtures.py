"""Fixtures for tests on a real cluster.

    TUNELINE_TEST_CONTEXT         a kubeconfig context with admin rights
    TUNELINE_TEST_IMAGE           an image with this version of tuneline and of Python
    TUNELINE_TEST_BARE_IMAGE      an image with a shell and no Python
    TUNELINE_TEST_STORE           a bucket that pods reach too, such as s3://tuneline
    TUNELINE_TEST_STORE_ENDPOINT  its address, unless it is the provider's own
    TUNELINE_TEST_ADDRESS         this machine's address, as pods reach it

The cluster must have, or be able to pull, the public Python image. The bucket's credentials are the AWS_*
variables. tuneline itself always runs as the service account that `tuneline init` prints, in a namespace of
the test process's own; only the tests' helpers are admin.
"""

import base64
import fcntl
import json
import os
import secrets
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest
from helpers import eventually
from package_index import PackageIndex

from tuneline.accelerators import parse_accelerator, placement
from tuneline.cluster.apiserver import Cluster
from tuneline.cluster.rbac import rbac_manifests
from tuneline.cluster.resources import JOBS, NAMESPACES, NODES, PODS, SERVICES, Resource, name_of
from tuneline.settings import Settings

_STORE_SECRET = "store"


@dataclass
class Sandbox:
    """A namespace that enforces the restricted Pod Security Standard."""

    namespace: str
    admin: Cluster
    kubeconfig: Path
    settings: Settings

    @property
    def env(self):
        """The variables that send tuneline to this namespace."""
        return self.settings.to_env() | {"KUBECONFIG": str(self.kubeconfig)}

    def pods(self, labels=None):
        return self.admin.list(PODS, labels)

    def evict(self, pod):
        name = name_of(pod)
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        self.admin.request("evict", "POST", f"{PODS.path(self.namespace)}/{name}/eviction", body=eviction)

    def leftovers(self):
        return [name_of(each) for kind in (JOBS, PODS, SERVICES) for each in self.admin.list(kind)]

    def empty(self):
        """Remove what a test left running, so that it takes no CPU from the next."""
        for kind in (JOBS, SERVICES):
            for each in self.admin.list(kind):
                self.admin.delete(kind, name_of(each))


def open_sandbox(folder, labels=None):
    """A new namespace with the printed Role and the store's Secret. The caller deletes it."""
    context, image, store = (_variable(name) for name in ("CONTEXT", "IMAGE", "STORE"))
    namespace = f"tuneline-test-{secrets.token_hex(3)}"
    admin = Cluster(Settings(context=context, namespace=namespace))
    labels = {"pod-security.kubernetes.io/enforce": "restricted", **(labels or {})}
    admin.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace, "labels": labels}})
    keys = {name: value for name, value in os.environ.items() if name.startswith("AWS_")}
    admin.create(
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": _STORE_SECRET}, "stringData": keys}
    )
    for manifest in rbac_manifests(namespace):
        admin.create(manifest)
    settings = Settings(
        backend="kubernetes",
        engine="embedded",
        context="tuneline",
        namespace=namespace,
        image=image,
        store=f"{store}/{namespace}",
        store_endpoint=os.environ.get("TUNELINE_TEST_STORE_ENDPOINT"),
        store_secret=_STORE_SECRET,
    )
    sandbox = Sandbox(namespace, admin, folder / "kubeconfig", settings)
    write_kubeconfig(sandbox.kubeconfig, admin, token_for(admin, "tuneline"))
    return sandbox


def token_for(admin, account):
    path = f"/api/v1/namespaces/{admin.namespace}/serviceaccounts/{account}/token"
    return admin.request("get a token", "POST", path, body={"spec": {"expirationSeconds": 86400}})["status"][
        "token"
    ]


def write_kubeconfig(path, admin, token, server=None):
    """A kubeconfig whose one context, `tuneline`, uses that token."""
    authority = base64.b64encode(Path(admin.connection.ca_file).read_bytes()).decode()
    cluster = {"server": server or admin.connection.host, "certificate-authority-data": authority}
    config = {
        "current-context": "tuneline",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [
            {"name": "tuneline", "context": {"cluster": "test", "user": "test", "namespace": admin.namespace}}
        ],
    }
    path.write_text(json.dumps(config))


def _variable(name):
    if not (value := os.environ.get(f"TUNELINE_TEST_{name}")):
        pytest.fail(f"Set TUNELINE_TEST_{name}: see tests/support/cluster_fixtures.py", pytrace=False)
    return value


@pytest.fixture(scope="session")
def sandbox(tmp_path_factory):
    sandbox = open_sandbox(tmp_path_factory.mktemp("cluster"))
    yield sandbox
    sandbox.admin.delete(NAMESPACES, sandbox.namespace)


@pytest.fixture
def kubernetes(sandbox, workspace, monkeypatch):
    """Sends the test's work to the sandbox, with a store prefix of its own."""
    for name, value in sandbox.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("TUNELINE_STORE", f"{sandbox.settings.store}/{secrets.token_hex(4)}")
    yield sandbox
    sandbox.empty()


@pytest.fixture
def bare_image():
    return _variable("BARE_IMAGE")


def serve_packages(admin, monkeypatch):
    """Sends the test's pods to a private index on this machine, with no image named. It has `abacus`."""
    login = {"username": "team", "password": "open/sesame:1@"}
    name = f"index-{secrets.token_hex(3)}"
    secret = admin.create(
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": login}
    )
    with PackageIndex(_variable("ADDRESS"), ":".join(login.values())) as index:
        index.add("abacus", "2.0")
        index.add("abacus", "3.0")
        monkeypatch.delenv("TUNELINE_IMAGE", raising=False)
        monkeypatch.setenv("TUNELINE_PACKAGE_INDEX", index.url)
        monkeypatch.setenv("TUNELINE_PACKAGE_INDEX_SECRET", name)
        yield index
    admin.delete(Resource.of(secret), name)


@pytest.fixture
def only_python(kubernetes, monkeypatch):
    yield from serve_packages(kubernetes.admin, monkeypatch)


@pytest.fixture
def nothing_left(kubernetes):
    """Fails the test unless its Jobs and pods go away by themselves."""
    yield
    eventually(lambda: not kubernetes.leftovers())


class Node:
    """The cluster's one node. Tests claim that it has accelerators; their pods compute on the CPU."""

    def __init__(self, admin):
        self._admin, self._labels, self._resources = admin, {}, {}
        self._name = name_of(admin.list(NODES)[0])

    def label(self, labels):
        self._labels |= labels
        self._admin.patch(NODES, self._name, {"metadata": {"labels": labels}})

    def capacity(self, resources):
        self._resources |= resources
        status = {"capacity": resources, "allocatable": resources}
        self._admin.patch(NODES, self._name, {"status": status}, subresource="status")

    def offer(self, accelerator, spot=False):
        """Give the node all that GKE's nodes of that kind have."""
        place = placement(parse_accelerator(accelerator), spot)
        self.label(place.selectors)
        self.capacity(dict.fromkeys(place.resources, "8"))

    def restore(self):
        self.label(dict.fromkeys(self._labels))
        self.capacity(dict.fromkeys(self._resources))


@pytest.fixture
def node(kubernetes, monkeypatch):
    """The node, held by one test at a time, since its labels are the same for all."""
    monkeypatch.setenv("TUNELINE_CHECK_ACCELERATOR", "false")
    with Path(tempfile.gettempdir(), "tuneline-test-node.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        node = Node(kubernetes.admin)
        yield node
        node.restore()


@pytest.fixture(params=["local", pytest.param("kubernetes", marks=pytest.mark.cluster)])
def backend(request, workspace):
    """Runs a test once on each backend, and gives its name."""
    if request.param == "kubernetes":
        request.getfixturevalue("kubernetes")
    return request.param
