"""Sweeps of a plain script, on every backend."""

import shutil
from pathlib import Path

import pytest
from helpers import REPO, cli, cli_json, eventually

import tuneline

AWKWARD = ["two words", 'it\'s "quoted"', "line\nbreak", "$(HOME)", "$$", "a; exit 1", "{score}", "", "é,*"]


@pytest.fixture(autouse=True)
def script(workspace):
    shutil.copy(REPO / "tests/support/project/echo_args.py", workspace)


def test_values_arrive_byte_for_byte(backend):
    values = {f"v{index}": value for index, value in enumerate(AWKWARD)}
    command = ["python3", "echo_args.py", "{score}", *(f"{{{name}}}" for name in values), "{undeclared}"]
    batch = tuneline.map(command, args=[{"score": 1, **values}])
    assert batch.wait().state == "SUCCEEDED"
    received = [
        bytes.fromhex(line[4:]).decode() for line in batch.logs(0).splitlines() if line.startswith("arg ")
    ]
    assert received == [*AWKWARD, "{undeclared}"]


def test_the_command_line_names_the_winner(backend):
    Path(".env").write_text("PASSWORD=hunter2")
    words = ["python3", "echo_args.py", "{score}", "{tag}", ":::", "score=0.5,nan,0.25", ":::", r"tag=a\,b"]
    document = cli_json("map", "--minimize", "score", "--tasks-per-pod", "3", "--", *words)
    assert [task["metrics"] for task in document["tasks"]] == [
        {"score": 0.5},
        {"score": None},
        {"score": 0.25},
    ]
    assert document["tasks"][document["best_task"]]["args"] == {"score": "0.25", "tag": "a,b"}
    assert document["counts"]["SUCCEEDED"] == 3


def test_a_failing_canary_starts_no_other_task(backend):
    done = cli("map", "--name", "bad", "--", "python3", "echo_args.py", "{s}", ":::", "s=fail,1,2", code=1)
    assert "1 x ExitCode: It exited with code 3" in done.stdout
    assert "| score=fail" in done.stdout
    batch = tuneline.attach_batch("bad")
    assert [(task.state, task.attempts) for task in batch.statuses()] == [
        ("FAILED", 1),
        *[("SKIPPED", 0)] * 2,
    ]
    assert batch.folder.store.children(f"{batch.folder.prefix}/tasks") == ["0"]
    with pytest.raises(tuneline.TaskFailed, match="exited with code 3"):
        batch.wait_canary()


def test_the_command_line_passes_flags_and_a_file_of_every_type(backend):
    shutil.copy(REPO / "tests/support/project/scripts/takes_flags.py", ".")
    values = ["norm=false", "fast=false,true", "shift=-1e-5", "model.box=[-2e-5,3]"]
    words = ["python3", "takes_flags.py", "{*.json}", "--shift", "{shift}", "{*}", ":::", *values]
    document = cli_json("map", "--minimize", "val_loss", "--tasks-per-pod", "2", "--", *words)
    assert [task["metrics"]["val_loss"] for task in document["tasks"]] == [0.5, 0.25]
    assert cli("map", "--dry-run", "--", *words).stdout.splitlines()[1] == (
        "python3 takes_flags.py params.json --shift -0.00001 --fast --model.box -0.00002 3"
    )


def test_values_that_no_file_can_hold_are_refused_before_anything_starts():
    with pytest.raises(tuneline.InputError, match="cannot be nested"):
        tuneline.map("cat {*.json}", {"model": [{}, "svm"], "model.C": [1]})
    assert cli_json("list")["runs"] == []


def test_a_task_that_is_stopped_says_so(backend, gone):
    batch = tuneline.map(["sh", "-c", "kill -STOP $$"])
    eventually(lambda: batch.status().reason == "Stopped")
    assert (batch.status().state, batch.statuses()[0].reason) == ("RUNNING", "Stopped")
    assert batch.cancel().state == "CANCELLED"
    gone(batch.id)


def test_a_client_follows_a_batch_through_its_pages(backend):
    options = {"tasks_per_pod": 40, "max_concurrent": 1, "canary": False, "minimize": "loss", "id": "paged"}
    batch, sizes = tuneline.map("echo loss={n}", {"n": range(20, 0, -1)}, **options), set()
    assert batch.wait(progress=lambda status: sizes.add(len(status.tasks))).best_task.args == {"n": 1}
    assert sizes == {20}
    assert tuneline.map("echo loss={n}", {"n": range(20, 0, -1)}, **options).status().state == "SUCCEEDED"
    with pytest.raises(tuneline.InputError, match=r"What differs: argument n\."):
        tuneline.map("echo loss={n}", {"n": range(20)}, **options)
