"""A mirror uses only what a bucket has too, so a folder store stands for one here."""

import os
from pathlib import Path

from helpers import eventually, write_files

from tuneline.runtime import mirrors
from tuneline.store import Store


def test_outputs_are_uploaded_while_the_task_runs_and_only_as_they_change(workspace):
    store = Store(str(workspace / "store"))
    write_files({"outputs/best": "1", "outputs/old": "2"})
    with mirrors.saving([mirrors.OutputMirror(store, "kept", Path("outputs"))], 0.01):
        eventually(lambda: store.names("kept") == ["best", "old"])
        first = store.versions("kept/best")
        os.rename("outputs/old", "outputs/new")
        eventually(lambda: store.names("kept") == ["best", "new"])
    assert store.versions("kept/best") == first


def test_a_checkpoint_keeps_what_a_link_to_a_folder_leads_to(workspace):
    store = Store(str(workspace / "store"))
    write_files({"saved/epoch": "3"})
    os.mkdir("checkpoint"), os.symlink("../saved", "checkpoint/latest")
    mirrors.CheckpointMirror(store, "kept", Path("checkpoint")).save()
    mirrors.CheckpointMirror(store, "kept", Path("restored")).restore()
    assert Path("restored/latest/epoch").read_text() == "3"


def test_a_compiled_program_is_shared_while_its_task_runs_but_not_while_it_is_written(workspace):
    store = Store(str(workspace / "store"))
    ours, theirs = (mirrors.CompilationCache(store, "cache", workspace / name) for name in ("ours", "theirs"))
    write_files({"ours/whole": "1", "ours/growing": "2"})
    os.utime("ours/whole", (0, 0))
    os.utime("ours/growing", (2**32, 2**32))
    ours.save()
    ours.push(whole=False)
    theirs.pull()
    assert os.listdir("theirs") == os.listdir("ours") == ["whole"]
