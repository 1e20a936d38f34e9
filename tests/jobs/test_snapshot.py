"""What a snapshot of the project holds, and what it leaves out."""

import os
import zipfile
from pathlib import Path

from helpers import cli

from tuneline.jobs.snapshot import project_root, upload_snapshot
from tuneline.runtime.staging import snapshot_key
from tuneline.store import Store


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def test_a_snapshot_holds_code_and_nothing_secret(workspace):
    kept = {
        ".gitignore": "*.log\n/out/\n",
        "a é.py": "",
        "sub/.gitignore": "!keep.log\n",
        "sub/keep.log": "",
        "sub/out/x": "",
    }
    write(kept)
    write(
        dict.fromkeys(
            [
                "x.log",
                "out/x",
                ".env",
                "sub/.env.prod",
                "tls.key",
                "env/pyvenv.cfg",
                "env/lib/x.py",
                "kept/x",
            ],
            "",
        )
    )
    write(
        {
            "sa.json": '{"private_key": "-----BEGIN PRIVATE KEY"}',
            "deploy": "-----BEGIN OPENSSH PRIVATE KEY-----\n",
        }
    )
    os.symlink(".env", "settings.txt")
    os.symlink(workspace, "sub/loop")
    store = Store(str(workspace / "kept"))
    digest = upload_snapshot(store, ".")
    assert set(zipfile.ZipFile(store.local_path(snapshot_key(digest))).namelist()) == set(kept)

    os.utime("a é.py", (0, 0))
    assert upload_snapshot(store, ".") == digest
    write({"a é.py": "changed"})
    assert upload_snapshot(store, ".") != digest
    write({"setup.cfg": "", "pkg/inner/__init__.py": ""})
    assert project_root(workspace / "pkg" / "inner") == workspace


def test_an_oversized_snapshot_names_its_largest_files():
    with open("weights.bin", "wb") as file:
        file.truncate(101 << 20)
    assert "101.0 MiB  weights.bin" in cli("map", "--", "true", code=2).stderr
