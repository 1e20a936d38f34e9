"""Multi-host and elastic jobs, as real processes of this machine."""

import os
import shutil
import signal
import subprocess
import sys

import host_tasks
import pytest
from helpers import REPO, cli, eventually
from host_helpers import announced, events

import tuneline
from tuneline import katib_experiments
from tuneline.jobs.submit import submit
from tuneline.runtime.multihost.group import is_running

pytestmark = pytest.mark.slow
PROJECT = REPO / "tests/support/project"


@pytest.fixture
def start():
    jobs = []

    def start(function, *args, **options):
        jobs.append(tuneline.run(**{"hosts": 2} | options)(function).run_async(*args))
        return jobs[-1]

    yield start
    for job in jobs:
        job.cancel()


def test_every_host_runs_and_the_first_gives_the_value_and_metrics(start):
    job = start(host_tasks.greet, accelerator="tpu-v6e-2x4", hosts=1)
    assert job.result() == (0, 2)
    assert job.status().tasks[0].metrics == {"rank": 0}
    assert sorted(os.listdir(job.download())) == ["from-0", "from-1"]
    assert "[host 1] [tuneline] rank=1.0\n" in job.logs()


def test_hosts_compile_the_same_program_from_their_own_copies_of_the_code(start):
    job = start(host_tasks.print_program)
    job.result()
    first, second = [line.split()[-1] for line in job.logs().splitlines() if "program" in line]
    assert first == second


def test_an_exception_on_any_host_fails_the_job_with_that_hosts_traceback(start):
    job = start(host_tasks.fail_on, 1, min_hosts=1)
    with pytest.raises(KeyError, match="only on 1") as raised:
        job.result()
    assert "Host 1" in "".join(raised.value.__notes__)
    assert "in fail_on" in "".join(raised.value.__notes__)
    assert (job.status().tasks[0].attempts, events(job)) == (1, [])


def test_a_host_that_is_killed_again_and_again_ends_the_job(start):
    job = start(host_tasks.die_always)
    with pytest.raises(tuneline.TaskFailed, match=r"Host 1 was killed.*5 times"):
        job.result()
    assert job.status().tasks[0].reason == "TooManyRestarts"


def test_losing_every_host_at_once_loses_no_job(start, workspace):
    job = start(host_tasks.wait_for, str(workspace / "go"))
    first = announced(job, "waiting", 2)
    for _, runner in first.values():
        os.kill(runner, signal.SIGKILL)
    eventually(lambda: not any(is_running(child) for child, _ in first.values()))
    (workspace / "go").touch()
    assert job.result() == 2


def test_cancelling_ends_every_host(start):
    job = start(host_tasks.wait_for, "never")
    pids = [pid for pair in announced(job, "waiting", 2).values() for pid in pair]
    job.cancel()
    eventually(lambda: not any(map(is_running, pids)))
    assert job.status().state is tuneline.State.CANCELLED


def test_a_plain_script_is_joined_on_loopback():
    batch = tuneline.map("python3 hosts_script.py", args=[{}], code_dir=PROJECT, hosts=2)
    batch.wait()
    assert batch.status().tasks[0].metrics == {"total": 3}, batch.logs()
    addresses = {line.split()[-1] for line in batch.logs().splitlines() if "listening on" in line}
    assert {address.removeprefix("::ffff:") for address in addresses} == {"127.0.0.1"}


def test_a_script_that_exits_leaves_no_host_waiting_in_a_collective():
    batch = tuneline.map("python3 hosts_script.py quit", args=[{}], code_dir=PROJECT, hosts=2)
    task = eventually(lambda: [task for task in batch.status().tasks if task.state.final])[0]
    assert (task.exit_code, task.events) == (7, [])
    assert task.message.startswith("Host 1: ")


def test_trials_may_span_hosts():
    space = {"x": tuneline.Choice([1.0, 3.0])}
    result = tuneline.tune(host_tasks.score, space, minimize="loss", algorithm="grid", max_trials=2, hosts=2)
    assert (result.params, result.objective.value) == ({"x": 1.0}, 0)


def test_keras_restarts_at_full_size_after_the_first_host_is_killed(start):
    job = start(host_tasks.fit, [(8, 2)])
    child, _ = announced(job, "step 8", 2)[0]
    os.kill(child, signal.SIGKILL)
    assert job.result() == pytest.approx(host_tasks.unbroken_weights(), abs=1e-5)
    assert events(job) == [("HostLost", 2, 2)]
    assert "Host 0 was killed" in cli("status", job.id).stdout


def test_keras_shrinks_when_a_host_is_killed_and_grows_when_it_returns(start):
    job = start(host_tasks.fit, [(8, 2), (15, 1)], min_hosts=1)
    _, runner = announced(job, "step 8", 2)[1]
    os.kill(runner, signal.SIGKILL)
    assert job.result() == pytest.approx(host_tasks.unbroken_weights(), abs=1e-5)
    assert events(job) == [("HostLost", 1, 2), ("HostJoined", 2, 0)]


def test_a_frozen_host_is_left_behind(start, workspace):
    job = start(host_tasks.wait_for, str(workspace / "go"), min_hosts=1)
    _, runner = announced(job, "waiting", 2)[0]
    os.kill(runner, signal.SIGSTOP)
    assert list(announced(job, "waiting", 1)) == [1]
    (workspace / "go").touch()
    eventually(lambda: job.status().tasks[0].state.final)
    os.kill(runner, signal.SIGCONT)
    assert (job.result(), events(job)) == (1, [("HostLost", 1, 0)])


def test_the_shipped_trainer_trains_one_model_on_two_hosts():
    job = submit(katib_experiments.TRAINER, {"epochs": 2}, hosts=2, task_timeout="8m")
    job.result()
    assert job.status().tasks[0].metrics["val_accuracy"] > 0.8
    assert os.listdir(job.download()) == ["model.keras"]


def test_the_example():
    example = shutil.copy(REPO / "examples/elastic_training.py", ".")
    done = subprocess.run([sys.executable, example], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert float(done.stdout.rpartition("accuracy: ")[2]) > 0.9
