"""A pod's first program, in a real Python that has no tuneline, with a claim as its store."""

import json
import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

import cloudpickle
import pytest
from helpers import write_files
from package_index import PackageIndex, made_up

import tuneline
from tuneline.environments.bootstrap import UNFIT
from tuneline.environments.container import BOOTSTRAPPED_PYTHON, launch
from tuneline.environments.own_copy import send_own_copy, source_key
from tuneline.settings import Settings
from tuneline.store import Store

SEEN = """
import abacus, grid, json, os, pickle, pydantic, sys, tuneline

@tuneline.run(retries=1)
def versions():
    tuneline.report(loss=1)
    return [abacus.VERSION, grid.VERSION, pydantic.VERSION, sys.vendor]

travelled = pickle.loads(bytes.fromhex(sys.argv[1]))
print(os.environ["TUNELINE_ENVIRONMENT_WARNING"])
print(travelled.local(versions.local()))
"""


def in_pod(python, *arguments, extras=(), **given):
    settings = Settings(store=str(Path("store").absolute()), **given)
    env = launch(settings, "task", extras=extras).variables | {"TUNELINE_STORE": settings.store}
    env["TMPDIR"] = tempfile.mkdtemp(dir=Path.cwd())
    command = [python, *BOOTSTRAPPED_PYTHON[1:], *arguments]
    return subprocess.run(command, env=env, capture_output=True, text=True)


@pytest.fixture
def image(workspace):
    """The Python of a vendor's image, whose pydantic is too old for tuneline."""
    venv.create("image", symlinks=True)
    packages = sysconfig.get_path("purelib", "venv", {"base": "image"})
    files = made_up("pydantic", "1.10") | made_up("grid", "1.0") | made_up("abacus", "1.0+gpu")
    files["sitecustomize.py"] = "import sys; sys.vendor = 'kept'"
    write_files({f"{packages}/{name}": text for name, text in files.items()})
    return workspace / "image/bin/python3"


def test_the_users_code_sees_the_images_packages_and_tuneline_its_own(image):
    send_own_copy(Store("store"))
    before = sorted(Path("image").rglob("*.py"))
    with PackageIndex() as index:
        index.add("abacus", "2.0", "grid", "tuneline")
        index.add("grid", "2.0")
        given = {"requirements": ["abacus>1.5"], "package_index": index.url}

        users = in_pod(image, "-c", SEEN, cloudpickle.dumps(tuneline.run(json.dumps)).hex(), **given)
        assert users.returncode == 0, users.stderr
        assert json.loads(users.stdout.splitlines()[-1]) == ["2.0", "1.0", "1.10", "kept"]
        assert "replaces the image's abacus 1.0+gpu by 2.0." in users.stdout

        index.requests.clear()
        runner = in_pod(image, "-m", "tuneline.runtime.runner", "absent", "u0", **given)
        assert runner.stderr.startswith("No run 'absent' is in")
        probe = in_pod(image, "-m", "tuneline.jobs.kubernetes.probe", source_key(), **given)
        assert json.loads(probe.stdout)["store"] == "", probe.stderr
        assert index.requests == []
    assert sorted(Path("image").rglob("*.py")) == before


def test_an_image_that_holds_tuneline_needs_neither_store_nor_index():
    done = in_pod(sys.executable, "-c", "import os, tuneline; print(tuneline.__file__, *os.environ)")

    file, *variables = done.stdout.split()
    assert file == tuneline.__file__
    assert [name for name in variables if name.startswith(("TUNELINE", "PYTHON"))] == ["TUNELINE_STORE"]


def test_an_image_whose_tuneline_lacks_an_extra_will_not_do(image):
    packages = sysconfig.get_path("purelib", "venv", {"base": "image"})
    write_files({f"{packages}/tuneline.py": ""})

    assert in_pod(image, "-c", "pass").returncode == 0
    assert ".zip is missing" in in_pod(image, "-c", "pass", extras=["report"]).stderr


def test_an_extra_that_is_newer_than_the_installation_is_refused():
    with pytest.raises(tuneline.SetupError, match="run again: pip install"):
        launch(Settings(), "search", extras=["newer"])


def test_a_store_without_tunelines_copy_is_named(image):
    done = in_pod(image, "-c", "pass")

    assert done.returncode == UNFIT
    assert done.stderr.endswith(".zip is missing. tuneline stores it when it submits or uploads.\n")


def test_nothing_in_it_is_a_placeholder_to_kubernetes_katib_or_kfp():
    text = "".join([*launch(Settings(), "step").variables.values(), *BOOTSTRAPPED_PYTHON])

    assert not [mark for mark in ("$", "{{", "[[") if mark in text]
