"""A function that needs a package, in an image that holds only Python: on real Katib, and in a pipeline."""

import json
import os
import secrets
import shutil

import pytest
from cluster_fixtures import serve_packages
from helpers import REPO, write_files
from needs_packages import loss

import tuneline
from tuneline import Choice, InputError, kubeflow
from tuneline.cluster.apiserver import Cluster
from tuneline.cluster.rbac import rbac_manifests
from tuneline.cluster.resources import Resource, name_of
from tuneline.settings import Settings

pytestmark = [pytest.mark.live, pytest.mark.timeout(2400)]

PIPELINE = """
from kfp import dsl
from tuneline.components import tune

@dsl.pipeline
def abacus(experiment: str, code: str = ""):
    tune(experiment=experiment, trainer="needs_packages:loss", code=code)
"""
SEARCH = {
    "apiVersion": "kubeflow.org/v1beta1",
    "kind": "Experiment",
    "metadata": {"name": "abacus"},
    "spec": {
        "objective": {"type": "minimize", "objectiveMetricName": "loss"},
        "algorithm": {"algorithmName": "grid"},
        "maxTrialCount": 2,
        "parameters": [{"name": "x", "parameterType": "discrete", "feasibleSpace": {"list": ["1", "2"]}}],
    },
}


@pytest.fixture
def index(real_katib, monkeypatch):
    yield from serve_packages(real_katib.admin, monkeypatch)


@pytest.mark.katib
def test_a_katib_search(index):
    def search(requirement):
        space = {"x": Choice([1, 2, 4])}
        return tuneline.tune(loss, space, minimize="loss", algorithm="grid", requirements=[requirement])

    result = search("abacus<3")

    assert (result.params, len(result.trials)) == ({"x": 2}, 3)
    assert [index.asked_for(name) for name in ("abacus", "uv")] == [1, 1]

    index.requests.clear()
    assert search("abacus<3").params == {"x": 2}
    assert index.requests == []

    with pytest.raises(InputError, match=r"(?s)No solution found.*abacus>9"):
        search("abacus>9")
    assert len(tuneline.list_runs()) == 2


@pytest.fixture
def kfp_index(monkeypatch):
    """Sets up the namespace of the steps. `test_kfp.py` describes the variables."""
    host = os.environ.get("TUNELINE_TEST_KFP_HOST") or pytest.skip("TUNELINE_TEST_KFP_HOST is not set")
    name = f"tuneline-test-{secrets.token_hex(3)}"
    settings = Settings(
        backend="kubernetes",
        context=os.environ["TUNELINE_TEST_CONTEXT"],
        namespace=os.environ.get("TUNELINE_TEST_KFP_NAMESPACE", "kubeflow"),
        store=f"{os.environ['TUNELINE_TEST_STORE']}/{name}",
        store_endpoint=os.environ.get("TUNELINE_TEST_STORE_ENDPOINT"),
        store_secret=name,
        driver_service_account=name,
        kfp_host=host,
    )
    for variable, value in settings.to_env().items():
        monkeypatch.setenv(variable, value)
    admin = Cluster(settings)
    keys = {key: value for key, value in os.environ.items() if key.startswith("AWS_")}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": keys}
    made = [admin.create(manifest) for manifest in (secret, *rbac_manifests(admin.namespace, name))]
    yield from serve_packages(admin, monkeypatch)
    for each in made:
        admin.delete(Resource.of(each), name_of(each))


@pytest.mark.xdist_group("kfp")
def test_a_pipeline(kfp_index):
    shutil.copy(REPO / "tests/support/project/needs_packages.py", ".")
    write_files({"requirements.txt": "abacus<3\n", "search.json": json.dumps(SEARCH), "flow.py": PIPELINE})

    ended = kubeflow.run_pipeline("flow.py", {"experiment": "search.json"}, requirements="requirements.txt")

    assert ended.state is tuneline.State.SUCCEEDED
    [search] = tuneline.list_runs()
    assert tuneline.attach(search.id).result().params == {"x": 2}
    assert kfp_index.asked_for("abacus") == 1
