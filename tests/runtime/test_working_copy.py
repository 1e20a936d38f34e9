import os
import shutil

import pytest

from tuneline.runtime.working_copy import WorkingCopy

NAMES = ["top", "a/one", "a/b/two", "a/b/c/three", "empty/", "/"]
CHANGES = {
    "write": lambda root: (root / "a/b/two").write_text("a/b/TWO"),
    "add": lambda root: (root / "a/b/c/new").touch(),
    "fill": lambda root: (root / "empty/deep/down").mkdir(parents=True),
    "delete": lambda root: (root / "a/b/c/three").unlink(),
    "prune": lambda root: shutil.rmtree(root / "a/b"),
    "lock": lambda root: (root / "a/b").chmod(0),
    "link": lambda root: ((root / "a").rename(root.parent / "away"), (root / "a").symlink_to("../away")),
    "swap": lambda root: ((root / "empty").rmdir(), (root / "empty").touch()),
    "erase": shutil.rmtree,
}


def contents(root):
    paths = root.rglob("*")
    return {os.path.relpath(p, root): (p.is_symlink(), p.is_file() and p.read_text()) for p in paths}


@pytest.fixture
def made(tmp_path):
    fetched = []
    copy = WorkingCopy(tmp_path / "code", NAMES, lambda name, path: fetched.append(path.write_text(name)))
    copy.restore()
    fetched.clear()
    return copy, contents(copy.root), fetched


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_undone_however_soon_it_comes_and_then_nothing_is_fetched(made, change):
    copy, whole, fetched = made
    CHANGES[change](copy.root)
    copy.restore()
    assert contents(copy.root) == whole and len(whole) == 8
    fetched.clear()
    copy.restore()
    assert not fetched


def test_what_was_spared_goes_once_it_no_longer_is(made):
    copy, whole, _ = made
    (copy.root / "a/cache").mkdir()
    for name in ("kept", "other"):
        (copy.root / "a/cache" / name).touch()
        copy.restore({"a/cache", "a/cache/kept"})
    assert contents(copy.root).keys() - whole.keys() == {"a/cache", "a/cache/kept"}
    copy.restore()
    assert contents(copy.root) == whole
