"""One pod builds, however many ask, and whatever became of the one before."""

import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tuneline.environments import layers
from tuneline.folder_objects import FolderObjects


def pod(name, build):
    shelf, folder = layers.Layers(FolderObjects(Path("store").absolute())), Path(name)
    shelf.unpack(shelf.ensure({"requirements": ["abacus"]}, folder, build), folder)
    assert os.access(folder / "tool", os.X_OK)
    return (folder / "tool").read_text()


def build(folder):
    (folder / "tool").write_text(folder.name)
    (folder / "tool").chmod(0o755)


def test_pods_that_start_together_share_one_build():
    with ThreadPoolExecutor(16) as pool:
        builders = set(pool.map(lambda number: pod(f"pod{number}", build), range(16)))

    [folder] = Path("store", layers.PREFIX).iterdir()
    record = json.loads((folder / "layer.json").read_text())
    assert len(builders) == 1
    assert {path.name for path in folder.iterdir()} == {"layer.json", "used.json", record["archive"]}
    assert (record["format"], record["requirements"]) == (1, ["abacus"])


def test_a_failed_build_leaves_the_way_free():
    with pytest.raises(ZeroDivisionError):
        pod("first", lambda _: 1 / 0)

    assert not list(Path("store").rglob("building"))
    assert pod("second", build) == "second"


def test_a_silent_builder_is_replaced_and_then_takes_the_others_build(monkeypatch):
    monkeypatch.setattr(layers, "_SILENCE_SECONDS", 0)
    monkeypatch.setattr(layers, "_BEAT_SECONDS", 3600)
    begun, overtaken = threading.Event(), threading.Event()

    def stall(folder):
        begun.set()
        overtaken.wait()
        build(folder)

    with ThreadPoolExecutor() as pool:
        slow = pool.submit(pod, "slow", stall)
        begun.wait()
        try:
            assert pod("quick", build) == "quick"
        finally:
            overtaken.set()
        assert slow.result() == "quick"
    assert len(list(Path("store").rglob("*.zip"))) == 1
