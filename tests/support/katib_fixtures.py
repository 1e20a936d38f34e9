"""Fixtures that send a test's searches to Katib. `cluster_fixtures.py` says how to name the cluster.

Each test process has a namespace and a double of its own. Only the definitions of Katib's kinds are shared.
"""

import fcntl
import secrets
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from helpers import eventually
from katib_bench import SHELL_IMAGE, Bench
from katib_double import DOUBLED, EXPERIMENTS, SUGGESTIONS, TRIALS, KatibDouble, definition

from tuneline.cluster.resources import NAMESPACES, Resource, name_of

KINDS = (EXPERIMENTS, SUGGESTIONS, TRIALS)
DEFINITIONS = Resource.of(definition(EXPERIMENTS))
KATIBS = [
    pytest.param("doubled_katib", marks=[pytest.mark.katib, pytest.mark.cluster]),
    pytest.param("real_katib", marks=[pytest.mark.katib, pytest.mark.live]),
]


@contextmanager
def _hold_kinds(mode):
    """Tests that use the double's kinds share this lock, and whoever removes them has it alone."""
    with Path(tempfile.gettempdir(), "tuneline-test-katib.lock").open("w") as lock:
        fcntl.flock(lock, mode)
        yield


def _remove_kinds(admin):
    for each in admin.list(DEFINITIONS, DOUBLED):
        admin.delete(DEFINITIONS, name_of(each))
    eventually(lambda: not admin.list(DEFINITIONS, DOUBLED))


def _has_real_katib(admin):
    return name_of(definition(EXPERIMENTS)) in map(name_of, admin.list(DEFINITIONS, f"!{DOUBLED}"))


@pytest.fixture(scope="session")
def _process_bench(tmp_path_factory):
    bench = Bench(tmp_path_factory.mktemp("katib"))
    yield bench
    bench.admin.delete(NAMESPACES, bench.namespace)
    with suppress(BlockingIOError), _hold_kinds(fcntl.LOCK_EX | fcntl.LOCK_NB):  # Else a later process will.
        _remove_kinds(bench.admin)


@pytest.fixture
def _test_bench(_process_bench, workspace, monkeypatch):
    for name, value in _process_bench.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("TUNELINE_STORE", f"{_process_bench.sandbox.settings.store}/{secrets.token_hex(4)}")
    return _process_bench


@pytest.fixture
def _bench_without_real_katib(_test_bench):
    if _has_real_katib(_test_bench.admin):
        pytest.skip("this cluster has Katib's own resources: run make test-live")
    return _test_bench


@pytest.fixture
def no_katib(_bench_without_real_katib):
    """The bench, on a cluster that does not know Katib's kinds."""
    bench = _bench_without_real_katib
    with _hold_kinds(fcntl.LOCK_EX):
        _remove_kinds(bench.admin)
        eventually(lambda: not bench.admin.serves(EXPERIMENTS))
        yield bench


@pytest.fixture
def doubled_katib(_bench_without_real_katib):
    """The bench, with a double for Katib's controller. The API server and the pods are real."""
    bench = _bench_without_real_katib
    with _hold_kinds(fcntl.LOCK_SH):
        for kind in KINDS:
            bench.admin.create(definition(kind))
        eventually(lambda: all(map(bench.admin.serves, KINDS)))
        double = KatibDouble(bench.admin, SHELL_IMAGE)
        double.start()
        yield bench
        double.stop()
        bench.empty()


@pytest.fixture
def real_katib(_test_bench):
    """The bench, with Katib's own webhooks, collector, database and algorithms."""
    if not _has_real_katib(_test_bench.admin):
        pytest.fail("This cluster has no Katib.", pytrace=False)
    yield _test_bench
    _test_bench.empty()


@pytest.fixture(params=KATIBS)
def bench(request):
    """Runs a test on the double under `make test-cluster`, and on real Katib under `make test-live`."""
    return request.getfixturevalue(request.param)
