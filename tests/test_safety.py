"""Credentials stay out of the store, names cannot leave it, and reading a run executes nothing."""

import base64
import io
import os
import zipfile
from pathlib import Path

import pytest
import tasks
from helpers import cli, cli_json

import tuneline
from tuneline.runtime.logs import LogWriter
from tuneline.runtime.mirrors import CheckpointManifest, CheckpointMirror
from tuneline.runtime.staging import extract_snapshot, snapshot_key
from tuneline.store import Store

SECRET = "s3cr3t-value-0123456789"


@pytest.fixture
def store(workspace):
    return Store(str(workspace / ".tuneline"))


def test_a_credential_that_a_task_prints_or_raises_is_masked(monkeypatch, store):
    monkeypatch.setenv("HF_TOKEN", SECRET)

    @tuneline.run()
    def leak():
        print(os.environ["HF_TOKEN"])
        raise ValueError(f"refused {os.environ['HF_TOKEN']}")

    job = leak.options(code="").run_async()
    with pytest.raises(tuneline.TaskFailed, match=r"refused \*\*\*"):
        job.result()
    cli("report", job.id, "--output", store.folder / "report.html")
    files = [path for path in store.folder.rglob("*") if path.is_file()]
    assert len(files) > 6 and not [path for path in files if SECRET.encode() in path.read_bytes()]


def test_a_credential_split_between_chunks_is_masked(monkeypatch, store):
    monkeypatch.setenv("MY_API_KEY", SECRET)
    log = LogWriter(store, "attempt")
    log.write(b"x" * (4 << 20) + SECRET[:9].encode())
    log.write(SECRET[9:].encode() + b"!")
    log.flush()
    chunks = [store.get(key) for key in store.list("attempt")]
    assert len(chunks) == 2 and b"".join(chunks).endswith(b"x***!")


def test_credentials_are_refused_where_they_would_be_stored():
    error = cli_json("list", "--store", f"s3://me:{SECRET}@bucket", code=2)["error"]
    assert "password" in error["message"] and SECRET not in error["message"]
    with pytest.raises(tuneline.InputError, match="secrets="):
        tuneline.run(env={"WANDB_API_KEY": SECRET})


@pytest.mark.parametrize("name", ["..", "../..", "/", "a/../../precious", "", ".", "precious"])
def test_delete_removes_only_runs(name, store):
    precious = store.folder / "runs" / "precious" / "file"
    precious.parent.mkdir(parents=True)
    precious.touch()
    assert cli_json("delete", name, code=2)["error"]["reason"] == "NotFound"
    assert precious.exists()


def test_delete_follows_no_link_that_a_task_left(workspace):
    outside = workspace.parent / "outside"
    outside.mkdir()
    (outside / "file").touch()
    batch = tuneline.map(["sh", "-c", 'ln -s "$0" "$TUNELINE_OUTPUT_DIR/link"', str(outside)])
    assert batch.wait().state == "SUCCEEDED"
    batch.delete()
    assert (outside / "file").exists() and os.listdir(".tuneline/runs") == []


def test_archive_members_and_checkpoint_files_stay_in_their_folder(store, workspace):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as members:
        members.writestr("../../escaped", "x")
        members.writestr(f"{workspace}/absolute", "x")
    store.put(snapshot_key("abc"), archive.getvalue())
    extract_snapshot(store, "abc", workspace / "a" / "b")
    assert sorted(os.listdir()) == [".tuneline", "a"]

    CheckpointManifest(files={"../escaped": "blob"}).write(store, "saved/manifest.json")
    with pytest.raises(tuneline.SetupError, match="outside"):
        CheckpointMirror(store, "saved", workspace / "a").restore()
    with pytest.raises(tuneline.InputError, match="outside the store"):
        store.get("runs/../../x")


def test_reading_a_run_never_unpickles(store):
    batch = tasks.echo.run_async_map([1, "refuse", long := "too long for a result " * 50])
    assert batch.results(return_exceptions=True)[::2] == [((1,), {}), ((long,), {})]
    pickles = list(store.folder.rglob("*.pkl"))
    assert {path.name for path in pickles} == {
        "function.pkl",
        "script.pkl",
        "inputs.pkl",
        "value.pkl",
        "error.pkl",
    }
    for path in pickles:
        path.write_bytes(trap := b"cos\nmkdir\n(S'unpickled'\ntR.")
    small = batch.folder.attempt("0", 1).model_copy(update={"value": base64.b64encode(trap).decode()})
    small.write(store, batch.folder.result_key("0", 1))
    for args in (
        ["list"],
        ["status", batch.id],
        ["logs", batch.id],
        ["report", batch.id],
        ["report", batch.id, "--csv"],
    ):
        cli(*args)
    assert not Path("unpickled").exists()
    batch.jobs[0].result()
    assert Path("unpickled").exists()
