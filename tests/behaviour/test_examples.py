"""The examples, run as a reader would run them."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from helpers import REPO, cli_json

pytestmark = pytest.mark.slow


@pytest.fixture
def run(backend, workspace):
    shutil.copytree(REPO / "examples", workspace, dirs_exist_ok=True)

    def run(*command):
        path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PATH": path})
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def test_keras_sweep(run):
    output = run("python", "keras_sweep.py")
    assert output.startswith("task 0 SUCCEEDED\ntask 1 SUCCEEDED\ntask 2 FAILED\n")
    small, large = map(float, re.findall(r"loss ([\d.]+)", output))
    assert large < small and "{'units': -1} failed: ValueError" in output
    assert cli_json("list") == {"runs": []}


def test_command_sweep(run):
    assert re.search(r"best loss=\S+ \(lr=0.4\)", run("command_sweep/sweep.sh"))


def test_accelerators(run, backend, request):
    if backend == "kubernetes":
        request.getfixturevalue("node").offer("gpu-l4", spot=True)
    assert re.fullmatch(r"cpu: 3\ngpu: 256 on [cg]pu\nspot: 100\n", run("python", "accelerators.py"))
