"""Data that travels with a run."""

import os
from pathlib import Path

import tuneline
from tuneline.store import Store


def test_data_is_uploaded_once():
    Path("data").mkdir()
    Path("data/a.txt").write_text("payload")
    store = Store(os.path.abspath("store"))
    ref = tuneline.Data("data").reference(store)
    stored = store.local_path(f"{ref.source}/a.txt")
    before = stored.stat().st_ino
    assert tuneline.Data("data").reference(store) == ref and stored.stat().st_ino == before
