"""`tuneline doctor`, on a real cluster."""

import pytest
from helpers import cli, cli_json

from tuneline.settings import load_settings
from tuneline.store import Store

pytestmark = pytest.mark.cluster


def test_doctor_passes_a_sound_profile_and_leaves_nothing(kubernetes, nothing_left):
    report = cli_json("doctor")

    names = ["profile", "store", "cluster", "rights", "image", "task"]
    assert [(check["name"], check["state"]) for check in report["checks"]] == [(name, "ok") for name in names]
    assert Store.open(load_settings()).list("doctor") == []


def test_doctor_names_what_is_wrong(kubernetes, bare_image):
    assert "failed  image       The image" in cli("doctor", "--image", bare_image, code=2).stdout

    lines = cli("doctor", "--namespace", "default", code=2).stdout
    assert "may not get jobs" in lines
    assert "skipped image" in lines
