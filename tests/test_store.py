"""A folder store: what reaches the disk and when, links, odd names, and git."""

import io
import os
import subprocess
import time
from pathlib import Path

import pytest
from disk_events import disk_events

from tuneline.errors import InputError, NotFound, StoreError
from tuneline.store import PatientStore, Store, files_below

ODD_NAMES = ["a b", "100%", "%41", "run#1", "a?b", "[x]*", "é", "line\nbreak", ".hidden", "-", "a\\b"]


@pytest.fixture
def store(workspace):
    return Store(str(workspace / "store"))


def tree(folder, **files):
    for name, text in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text)
    return Path(folder).absolute()


def contents(folder):
    return {name: path.read_text() for name, path in files_below(folder).items()}


@pytest.mark.parametrize("kind", [Store, PatientStore])
@pytest.mark.parametrize("method", ["put", "create"])
def test_durable_bytes_precede_their_name_and_the_name_precedes_the_return(kind, method, workspace):
    with disk_events() as events:
        getattr(kind(str(workspace / "new/store")), method)("runs/a/run.json", b"{}", durable=True)
    key = workspace / "new/store/runs/a/run.json"
    assert events.before_name(key) >= {key, workspace, workspace / "new"}
    assert events.after_name(key) == set(key.parents[:3])


def test_an_ordinary_write_syncs_nothing(store):
    store.put("first", b"")
    with disk_events() as events:
        store.put("runs/a/log", b"text")
        store.create("runs/a/unit", b"text")
    assert events.synced() == []


def test_who_loses_a_durable_create_syncs_what_won(store):
    store.create("a/key", b"theirs")
    with disk_events() as events:
        assert not store.create("a/key", b"ours", durable=True)
    assert set(events.synced()) >= {store.folder / "a/key", store.folder / "a", store.folder}


def test_sync_reaches_each_file_and_folder_once(store):
    for key in ("runs/a/out/x", "runs/a/out/deep/y", "runs/a/value", "runs/a/log", "runs/b/other"):
        store.put(key, b"")
    store.make_folders(store.local_path("runs/a/out/empty"))
    with disk_events() as events:
        store.sync("runs/a/out", "runs/a/value", "runs/a/out/x", "runs/c/missing")
    names = [path.relative_to(store.folder).as_posix() for path in events.synced()]
    below = ["out", "out/deep", "out/deep/y", "out/empty", "out/x", "value"]
    assert sorted(names) == [".", "runs", "runs/a", *(f"runs/a/{name}" for name in below)]


def test_a_folder_is_synced_again_only_if_it_may_have_changed(store, monkeypatch):
    store.put("runs/a/1", b"", durable=True)
    later = time.time_ns() + 10**10
    monkeypatch.setattr(time, "time_ns", lambda: later)
    store.sync("runs/a/1")
    folder = store.folder / "runs/a"
    changed = folder.stat().st_ctime_ns
    while folder.stat().st_ctime_ns == changed:  # Until the file system's clock has moved too.
        store.put("runs/a/2", b"")
    with disk_events() as events:
        store.sync("runs/a/2")
    assert events.synced() == [folder / "2", folder]


def test_a_folder_that_has_lost_its_last_name_is_synced(store):
    store.put("runs/a/1", b"", durable=True)
    store.delete("runs/a/1")
    with disk_events() as events:
        store.sync("runs/a")
    assert events.synced() == [store.folder / "runs/a"]


def test_a_write_that_fails_leaves_the_old_bytes_and_nothing_else(store):
    class Broken(io.BytesIO):
        def read(self, size):
            raise OSError("the disk is gone")

    store.put("a/key", b"old")
    with pytest.raises(StoreError, match="the disk is gone"):
        store.put("a/key", Broken())
    assert store.get("a/key") == b"old" and os.listdir(store.folder / "a") == ["key"]


def test_what_a_killed_writer_left_is_not_listed(store):
    left = [".0f.tuneline-partial", "000001.json#1", "01798199174741593497#1"]
    tree(store.folder / "a", **dict.fromkeys([*left, "kept"], ""))
    assert store.list("a") == ["a/kept"]


@pytest.mark.parametrize("link", ["above", "above/store", "above/store/runs", "above/store/runs/a"])
def test_any_folder_of_a_store_may_be_a_link(link, workspace):
    (workspace / "disk").mkdir()
    Path(link).parent.mkdir(parents=True, exist_ok=True)
    Path(link).symlink_to(workspace / "disk")
    store = Store("above/store")
    store.put("runs/a/units/1", b"one", durable=True)
    assert store.create("runs/a/units/2", b"two") and not store.create("runs/a/units/2", b"other")
    assert store.children("runs") == ["a"] and store.children("runs/a") == ["units"]
    assert store.list("runs") == store.list("runs/a") == ["runs/a/units/1", "runs/a/units/2"]
    assert store.get("runs/a/units/1", (1, 3)) == b"ne"
    assert store.local_path("runs/a/units/2").read_text() == "two"
    store.delete_tree("runs/a")
    assert store.children("runs") == []


def test_a_link_to_a_missing_disk_is_not_an_empty_store(store, caplog):
    store.put("models/m/x", b"")
    (store.folder / "runs").symlink_to("../unmounted")
    for call in (store.children, store.list, lambda prefix: store.put(f"{prefix}/a/run.json", b"")):
        with pytest.raises(StoreError, match=r"runs links to \.\./unmounted, which is not there"):
            call("runs")
    (store.folder / "models/gone").symlink_to("nowhere")
    assert store.children("models") == ["m"] and "models/gone is left out" in caplog.text


def test_trees_carry_what_links_lead_to(store):
    shared = tree("shared", **{"blob": "weights", "words/vocab": "abc"})
    source = tree("source", own="1")
    (source / "weights").symlink_to("../shared/blob")
    (source / "first").symlink_to(shared / "words")
    (source / "second").symlink_to(shared / "words")
    Path("latest").symlink_to(source)
    store.upload_tree(Path("latest"), "copied")
    (store.folder / "linked").symlink_to(source)
    expected = {"first/vocab": "abc", "own": "1", "second/vocab": "abc", "weights": "weights"}
    for prefix in ("copied", "linked"):
        assert store.list(prefix) == [f"{prefix}/{name}" for name in expected]
        store.download_tree(prefix, Path(prefix))
        assert contents(prefix) == expected and not any(path.is_symlink() for path in Path(prefix).rglob("*"))
        store.delete_tree(prefix)
    assert contents(source) == expected


def test_what_cannot_be_followed_is_named(caplog):
    source, other = tree("source", **{"sub/file": "1"}), tree("other", file="2")
    links = {"self": ".", "sub/up": "..", "root": "/", "dangling": "nowhere", "loop": "loop", "other": other}
    for name, target in links.items():
        (source / name).symlink_to(target)
    (other / "back").symlink_to(source)
    os.mkfifo(source / "pipe")
    assert contents(source) == {"other/file": "2", "sub/file": "1"}
    named = {Path(line.partition(" is left out: ")[0]).relative_to(source) for line in caplog.messages}
    assert named == set(map(Path, ["self", "sub/up", "root", "dangling", "loop", "other/back", "pipe"]))


@pytest.mark.skipif(os.getuid() == 0, reason="root reads every folder")
def test_a_folder_that_cannot_be_read_is_an_error():
    source = tree("source", **{"closed/file": "1"})
    (source / "closed").chmod(0)
    with pytest.raises(InputError, match="closed: Permission denied"):
        files_below(source)
    (source / "closed").chmod(0o700)


def test_odd_names_and_empty_folders_come_back(store):
    files = {f"{name}/{name}": name.encode(errors="replace").decode() for name in [*ODD_NAMES, "\udcff"]}
    source = tree("source", **files, empty_file="")
    (source / "assets/none").mkdir(parents=True)
    store.upload_tree(source, "kept")
    store.download_tree("kept", Path("back"))
    assert contents("back") == files | {"empty_file": ""} and Path("back/assets/none").is_dir()
    assert len(store.list("kept")) == len(files) + 1


def test_a_folder_or_a_path_through_a_file_is_no_object(store):
    store.put("a/file", b"")
    for key in ("a", "a/file/below", "b"):
        assert not store.exists(key)
        with pytest.raises(NotFound):
            store.get(key)


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize("first", ["put", "create", "make_folders"])
def test_a_new_store_ignores_itself_in_git(first, exists, store):
    subprocess.run(["git", "init", "-q"], check=True)
    if exists:
        store.folder.mkdir()
    if first == "make_folders":
        store.make_folders(store.local_path("runs/a"))
    else:
        getattr(store, first)("runs/a/first", b"")
    store.put("runs/a/second", b"")
    assert subprocess.check_output(["git", "status", "--porcelain"]) == b""


def test_a_folder_with_other_uses_is_not_ignored(workspace):
    Store(str(workspace)).put("runs/a", b"")
    Store(str(tree("project", **{"train.py": ""}))).put("runs/a", b"")
    assert not list(workspace.rglob(".gitignore"))


def test_reading_creates_nothing(store):
    assert store.list("runs") == store.children("runs") == [] and not store.exists("runs/a")
    store.sync("runs")
    store.delete("runs/a")
    store.delete_tree("runs")
    with pytest.raises(NotFound):
        store.download("runs/a", Path("target/a"))
    assert os.listdir() == []
