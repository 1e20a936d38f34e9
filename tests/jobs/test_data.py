"""Data that travels with a run."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from helpers import write_files

import tuneline
from tuneline.runtime import staging
from tuneline.store import Store


def test_data_is_uploaded_once():
    Path("data").mkdir()
    Path("data/a.txt").write_text("payload")
    store = Store(os.path.abspath("store"))
    ref = tuneline.Data("data").reference(store)
    stored = store.local_path(f"{ref.source}/a.txt")
    before = stored.stat().st_ino
    assert tuneline.Data("data").reference(store) == ref and stored.stat().st_ino == before


@pytest.fixture
def linked(workspace, monkeypatch):
    """Data in a folder store, of which only the small file is copied for a task."""
    monkeypatch.setattr(staging, "COPIED_BYTES", 5)
    os.mkdir("data"), Path("data/small").write_text("s"), Path("data/large").write_text("payload")
    store = Store(str(workspace / "store"))
    return store, tuneline.Data("data").reference(store)


def test_large_files_are_linked_to_and_a_write_to_one_never_goes_unseen(linked, workspace):
    store, ref = linked
    staged = staging.StagedData(store, ref, workspace / "scratch")
    staged.restore()
    large = staged.path / "large"
    assert (
        large.is_symlink() and not (staged.path / "small").is_symlink() and not large.stat().st_mode & 0o222
    )
    large.chmod(0o644)
    large.write_text("PAYLOAD!")
    for use in (staged.check, staged.restore, lambda: staging.StagedData(store, ref, workspace / "other")):
        with pytest.raises(tuneline.SetupError, match="was changed"):
            use()
    store.put(f"{ref.source}/stray/file", b"")
    tuneline.Data("data").reference(store)
    staging.StagedData(store, ref, workspace / "other").check()
    assert large.read_text() == "payload"


def test_data_in_a_copied_store_is_still_good(linked, workspace):
    copy = shutil.copytree(linked[0].url, workspace / "copy", copy_function=shutil.copyfile)
    staged = staging.StagedData(Store(str(copy)), linked[1], workspace / "scratch")
    staged.restore()
    assert (staged.path / "large").read_text() == "payload"


def test_a_link_that_leads_nowhere_is_named():
    os.mkdir("data"), Path("data/a").touch(), os.symlink("unmounted", "data/b"), os.symlink(".", "data/loop")
    warnings = " ".join(
        tuneline.map("test -d {data}", args=[{"data": tuneline.Data("data")}]).wait().warnings
    )
    assert "data/b is left out" in warnings and "data/loop is left out" in warnings
    for wrong, words in (("data/b/train", "links to unmounted"), (3, "of type int"), ("", "does not exist")):
        with pytest.raises(tuneline.InputError, match=words):
            tuneline.Data(wrong)


def test_submissions_of_the_same_data_at_once_do_not_spoil_it(workspace):
    write_files({f"data/{number % 5}/{number}": str(number) for number in range(30)})

    def submit_and_stage(number):
        store = Store(str(workspace / "store"))
        staged = staging.StagedData(store, tuneline.Data("data").reference(store), workspace / str(number))
        staged.restore()
        return sum(int(path.read_text()) for path in staged.path.glob("*/*"))

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(submit_and_stage, range(4))) == {435}
