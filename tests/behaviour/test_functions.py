"""Jobs and batches of functions, on every backend."""

import subprocess
import sys
from pathlib import Path

import pytest
import tasks
from helpers import cli, cli_json, eventually

import tuneline
from tuneline.errors import NotFound


def test_a_job_gets_its_environment_and_data_and_keeps_its_outputs(backend, gone):
    Path("data").mkdir()
    Path("data/a.txt").write_text("payload")
    note = "$(HOME) $$ 'quoted'\n"
    job = tasks.inspect_task.options(env={"NOTE": note}).run_async({"folder": tuneline.Data("data")})
    expected = {"TUNELINE_TASK_INDEX": "0", "TUNELINE_TASK_COUNT": "1", "TUNELINE_HOST_COUNT": "1"}
    expected |= {"NOTE": note, "KERAS_BACKEND": "jax", "data": "payload", "nested": ((1,), {})}
    assert job.result() == expected
    gone(job.id)

    again = tuneline.attach(job.id)
    assert again.cancel().state == "SUCCEEDED"
    assert again.result() == expected
    assert (again.download() / "sub folder" / "é #1.txt").read_text() == "kept"
    assert "echoing" in cli("logs", job.id).stdout
    status = cli_json("status", job.id)
    assert [status[key] for key in ("kind", "state", "exit_code", "attempts")] == ["job", "SUCCEEDED", 0, 1]

    again.delete()
    assert job.folder.store.list(job.folder.prefix) == []
    with pytest.raises(NotFound):
        tuneline.attach(job.id)


def test_a_call_streams_its_log_and_raises_with_the_remote_traceback(backend, capsys):
    with pytest.raises(tasks.Refusal, match="not this one") as raised:
        tasks.echo("refuse")
    assert 'raise Refusal("not this one")' in raised.value.__notes__[0]
    assert "echoing" in capsys.readouterr().err


def test_a_batch_keeps_order_and_failures(backend):
    inputs = [{"a": 1}, (1, 2), [1, 2], "refuse"]
    batch = tasks.echo.run_async_map(inputs, name="shapes", max_concurrent=2, tasks_per_pod=2)
    with pytest.raises(tuneline.BatchError, match="1 x Exception: Refusal: not this one") as raised:
        batch.results()
    assert set(raised.value.failures) == {3}

    batch = tuneline.attach_batch("shapes")
    *values, error = batch.results(return_exceptions=True)
    assert values == [((), {"a": 1}), ((1, 2), {}), (([1, 2],), {})]
    assert isinstance(error, tasks.Refusal)
    assert [task.index for task in batch.failures()] == [3]
    assert sorted(task.index for task in batch.as_completed()) == [0, 1, 2, 3]
    assert batch.jobs[1].result() == ((1, 2), {})
    assert {state: count for state, count in batch.status_counts().items() if count} == {
        "SUCCEEDED": 3,
        "FAILED": 1,
    }


def test_retries_get_the_checkpoint_and_retry_failed_starts_afresh(backend):
    batch = tasks.fails_at_first.run_async_map([2, 0], retries=1, fail_fast=True, max_concurrent=1)
    assert [(task.state, task.attempts) for task in batch.wait().tasks] == [("FAILED", 2), ("SKIPPED", 0)]
    assert batch.retry_failed().results() == [3, 1]


def test_twelve_tasks_finish_after_the_client_is_killed_during_the_canary(backend, gone):
    script = (
        "import tasks, time\n"
        "batch = tasks.span.run_async_map([2.0] + [0.1] * 11, max_concurrent=2, canary=True,\n"
        "                                 tasks_per_pod=4)\n"
        "print(batch.id, flush=True)\n"
        "batch.wait()\n"
    )
    prelude = f"import sys; sys.path.insert(0, {str(Path(tasks.__file__).parent)!r})\n"
    with subprocess.Popen(
        [sys.executable, "-c", prelude + script], stdout=subprocess.PIPE, text=True
    ) as client:
        batch_id = client.stdout.readline().strip()
        client.kill()
    # `status` never restarts anything, so the batch is finishing by itself.
    batch = tuneline.attach_batch(batch_id)
    eventually(lambda: batch.folder.summary() and batch.folder.summary().state.final, timeout=400)

    spans = batch.results()
    assert all(began >= spans[0][1] for began, _ in spans[1:])
    assert max(sum(began <= moment < ended for began, ended in spans) for moment, _ in spans) <= 2
    assert [task.logs() for task in batch.jobs] == [f"task {index} is here\n" for index in range(12)]
    gone(batch_id)


def test_a_wait_that_times_out_leaves_the_work_and_cancel_ends_all_of_it(backend, gone):
    batch = tasks.hang.run_async_map([(), ()], max_concurrent=1)
    eventually(lambda: "hanging" in batch.logs(0))
    assert cli_json("wait", batch.id, "--timeout", "0.2s", code=3)["state"] == "RUNNING"

    status = batch.cancel()
    assert (status.state, [task.state for task in status.tasks]) == ("CANCELLED", ["CANCELLED", "SKIPPED"])
    gone(batch.id)
    assert cli_json("wait", batch.id, code=1)["state"] == "CANCELLED"
