"""A revived driver has the environment of its submission, and `env_file` reaches tasks and no record."""

import os
import zipfile
from pathlib import Path

import pytest
from helpers import cli, cli_json, eventually, kill, processes_of

import tuneline

SECRET = "plain-words-that-open-doors"
TRIAL = 'until [ -e "$0" ]; do sleep .1; done; echo loss=${SCALE:-1}${EXTRA} ${HF_TOKEN:+token=1} {n}'


@pytest.fixture
def orphan(workspace, monkeypatch):
    """Makes a batch whose driver died during its first task, and leaves the submission's environment."""

    def make(**options):
        gate = workspace.parent / "gate"
        with monkeypatch.context() as patch:
            patch.setenv("SCALE", "100")
            patch.setenv("HF_TOKEN", SECRET)
            handle = tuneline.map(["sh", "-c", TRIAL, gate], {"n": [1, 2]}, max_concurrent=1, **options)
        eventually(lambda: handle.status().counts["RUNNING"])
        kill(handle.id, "driver")
        gate.touch()
        eventually(lambda: not processes_of(handle.id))
        return handle

    return make


def metrics(handle):
    return [task.metrics for task in handle.wait().tasks]


def kept(handle):
    return handle.tracker._backend._scratch / "environment.json"


def test_a_revived_driver_gets_the_submissions_values_and_asks_for_its_credentials(orphan, monkeypatch):
    handle = orphan()
    error = cli_json("wait", handle.id, code=2)["error"]
    assert error["reason"] == "EnvironmentDiffers" and ": HF_TOKEN is missing. " in error["message"]
    assert SECRET not in kept(handle).read_text()
    monkeypatch.setenv("HF_TOKEN", "a-renewed-token")
    monkeypatch.setenv("EXTRA", "7")
    assert metrics(handle) == [{"loss": 100, "token": 1}] * 2


def test_after_a_reboot_it_names_what_differs_until_that_is_accepted(orphan, monkeypatch):
    Path("secrets.txt").write_text("OTHER=1\n")
    handle = orphan(env_file="secrets.txt")
    kept(handle).unlink()
    monkeypatch.setenv("SCALE", "5")
    monkeypatch.setenv("SSH_TTY", "/dev/pts/9")
    os.utime("secrets.txt", (0, 0))
    with pytest.raises(
        tuneline.InputError, match=r"txt has changed, HF_TOKEN is missing, SCALE has changed\."
    ):
        handle.wait()
    monkeypatch.setenv("TUNELINE_ACCEPT_ENVIRONMENT", "1")
    assert metrics(handle) == [{"loss": 100, "token": 1}, {"loss": 5}]


def test_a_retry_takes_the_callers_environment_and_says_so(monkeypatch, caplog):
    monkeypatch.setenv("CODE", "3")
    batch = tuneline.map(["sh", "-c", "exit $CODE"])
    assert batch.wait().state == "FAILED"
    monkeypatch.setenv("CODE", "0")
    assert batch.retry_failed().wait().state == "SUCCEEDED"
    assert "CODE has changed" in caplog.text


@pytest.mark.parametrize("way", ["flag", "profile"])
def test_an_env_file_reaches_the_task_and_nothing_that_is_stored(way, monkeypatch):
    Path("sub").mkdir()
    Path("settings.txt").write_text(f"DOOR={SECRET}\ndb_password=k9z!\nSCALE=3\n")
    if way == "profile":
        Path("tuneline.toml").write_text('env_file = "settings.txt"\nstore = ".tuneline"\n')
    with monkeypatch.context() as patch:
        patch.chdir("sub" if way == "profile" else ".")
        flags = ["--env-file", "settings.txt"] if way == "flag" else ["--code-dir", ".."]
        script = "echo loss=$SCALE size=${#DOOR}; echo $DOOR $db_password; env > /dev/stderr; exit 1"
        status = cli_json("map", *flags, "--", "sh", "-c", script, code=1)
    assert status["tasks"][0]["metrics"].items() >= {"loss": 3, "size": len(SECRET)}.items()
    assert "\n*** ***\n" in tuneline.attach(status["id"]).logs()
    for path in filter(Path.is_file, Path(".tuneline").rglob("*")):
        assert SECRET.encode() not in path.read_bytes() and b"k9z!" not in path.read_bytes()
        assert path.suffix != ".zip" or "settings.txt" not in zipfile.ZipFile(path).namelist()


def test_an_env_file_that_cannot_be_used_is_refused_with_the_way_out():
    assert "Cannot read" in cli("map", "--env-file", "absent", "--", "true", code=2).stderr
    with pytest.raises(tuneline.InputError, match="not a plain file"):
        tuneline.map("true", env_file=".")
    with pytest.raises(tuneline.InputError, match="kubectl create secret generic NAME --from-env-file="):
        tuneline.map("true", env_file=".env", backend="kubernetes")
    assert not Path(".tuneline").exists()
