"""A function that needs a package, in an image that holds only Python: on real Katib, and in a pipeline."""

import json
import os
import secrets
import shutil
from pathlib import Path

import pytest
from cluster_fixtures import serve_packages
from helpers import REPO
from needs_packages import loss

import tuneline
from tuneline import Choice, InputError, kubeflow

pytestmark = [pytest.mark.live, pytest.mark.timeout(2400)]

SEARCH = {
    "apiVersion": "kubeflow.org/v1beta1",
    "kind": "Experiment",
    "metadata": {"name": "abacus"},
    "spec": {
        "objective": {"type": "minimize", "objectiveMetricName": "loss"},
        "algorithm": {"algorithmName": "grid"},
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
