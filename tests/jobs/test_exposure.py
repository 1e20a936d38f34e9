"""A credential among a submission's values reaches no record and no report."""

from pathlib import Path

import pytest
from helpers import cli

import tuneline
from tuneline.runtime.logs import LogWriter
from tuneline.store import Store

SECRET = "s3cr3t0123456789"
URL = f"postgres://me:{SECRET}@db/train"
SEARCH = {"minimize": "loss", "algorithm": "grid"}


@pytest.mark.parametrize(
    "submit",
    [
        lambda: tuneline.map(["train", "--db", URL]),
        lambda: tuneline.map("train --password correcthorse"),
        lambda: tuneline.map(["sh", "-c", f"api_key={SECRET} train"]),
        lambda: tuneline.map("train {db}", {"db": [URL]}),
        lambda: tuneline.map("train {hf_token}", {"hf_token": [SECRET]}),
        lambda: tuneline.map("train", env={"database_url": URL}),
        lambda: tuneline.tune("train {x} {db}", {"x": tuneline.Int(1, 2)}, fixed={"db": URL}, **SEARCH),
        lambda: tuneline.tune(lambda db: 0, {"db": tuneline.Choice([URL, "other"])}, **SEARCH),
    ],
)
def test_one_that_a_task_would_read_from_a_record_is_refused(submit):
    with pytest.raises(tuneline.InputError, match=r"credential.*env_file") as refusal:
        submit()
    assert SECRET not in str(refusal.value) and not Path(".tuneline/runs").exists()


def test_what_only_refers_to_one_is_let_through():
    script = 'TOKEN=$(cat /dev/null); : --token "$HF_TOKEN" --api-key=$KEY token=tok.pad {token} {pad_token}'
    values = {"token": ["a", "bpe"], "pad_token": ["padding"]}
    assert tuneline.map(["sh", "-c", script], values).wait().state == "SUCCEEDED"


def test_a_function_gets_its_credential_and_only_the_pickle_holds_it(caplog):
    def connect(db, hf_token):
        print("using", db)
        raise ConnectionError(f"{len(db)}, {len(hf_token)}: no answer from {db}")

    batch = tuneline.run(connect, code="").run_async_map([{"db": URL, "hf_token": SECRET}])
    assert f"{len(URL)}, {len(SECRET)}: no answer from postgres://me:***@db" in batch.wait().tasks[0].message
    assert "pickled arguments in the store hold it" in caplog.text
    cli("report", batch.id, "--output", "report.html")
    cli("report", batch.id, "--csv", "--output", "report.csv")
    files = filter(Path.is_file, Path().rglob("*"))
    assert [path.name for path in files if SECRET.encode() in path.read_bytes()] == ["inputs.pkl"]


def test_a_url_that_is_split_between_chunks_is_masked():
    store = Store("store")
    store.pace = -1
    log = LogWriter(store, "attempt")
    for piece in (f"to {URL[:20]}", f"{URL[20:]} \xe9\n"):
        log.write(piece.encode("latin-1"))
    log.flush()
    assert b"".join(map(store.get, store.list("attempt"))) == b"to postgres://me:***@db/train \xe9\n"
