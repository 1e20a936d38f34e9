import pytest
from kfp_server import KfpServer

from tuneline.kubeflow.client import server as client


@pytest.fixture
def kfp(monkeypatch):
    server = KfpServer()
    monkeypatch.setenv("TUNELINE_KFP_HOST", server.url)
    monkeypatch.delenv("KF_PIPELINES_SA_TOKEN_PATH", raising=False)
    monkeypatch.delenv("KF_PIPELINES_UI_ENDPOINT", raising=False)
    monkeypatch.setattr(client, "FIRST_PAUSE_MS", 1)
    yield server
    server.shutdown()
    server.server_close()
    assert server.violations == []
