"""Every test runs in an empty folder, with a store of its own and no way to reach a cloud."""

import os
import signal

import pytest
from hypothesis import settings

EXAMPLES = int(os.environ.get("TUNELINE_TEST_EXAMPLES", 100))  # Raise it for a fuzz run.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=EXAMPLES)
settings.load_profile("seeded")

pytest_plugins = ["cluster_fixtures", "katib_fixtures"]

# Started in the background, pytest ignores SIGINT, and so would the clients that tests send Ctrl-C to.
signal.signal(signal.SIGINT, signal.default_int_handler)

os.environ.update(
    KERAS_BACKEND="jax",
    JAX_PLATFORMS="cpu",
    AWS_EC2_METADATA_DISABLED="true",
    NO_GCE_CHECK="true",
    MLFLOW_DISABLE_TELEMETRY="true",
)
os.environ.setdefault("AWS_ACCESS_KEY_ID", "dummy-key-id")
os.environ.setdefault("AWS_SECRET_ACCESS_KEY", "dummy-secret-key")


@pytest.fixture(autouse=True)
def workspace(request, tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith("TUNELINE_") and not name.startswith("TUNELINE_TEST_"):
            monkeypatch.delenv(name)
    if not (request.node.get_closest_marker("cluster") or request.node.get_closest_marker("live")):
        monkeypatch.setenv("KUBECONFIG", str(tmp_path / "no-kubeconfig"))
        monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    folder = tmp_path / "work"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder
