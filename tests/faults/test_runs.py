"""Batches and searches on this machine, while their processes are killed and their store fails."""

import os
import subprocess
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from fault_checks import check_halving, check_run, results_so_far
from helpers import REPO, eventually, processes_of, role_of

import tuneline
from tuneline.layout import RunFolder
from tuneline.store import Store

pytestmark = [pytest.mark.faults, pytest.mark.timeout(3600)]
TASKS = 24


def mount(*args):
    return subprocess.run(["mount", *map(str, args)], capture_output=True).returncode == 0


@pytest.fixture
def disk(workspace, monkeypatch):
    """The store, on a small disk of its own where this user may mount one."""
    folder = workspace.parent / "disk"
    folder.mkdir()
    monkeypatch.setenv("TUNELINE_STORE", str(folder / "store"))
    mount("-t", "tmpfs", "-o", "size=16m", "tmpfs", folder)
    yield folder
    if folder.is_mount():
        subprocess.run(["umount", "--lazy", folder], check=True)


def fill(disk, seconds):
    with suppress(OSError), (disk / "filler").open("wb", buffering=0) as file:
        while True:
            file.write(bytes(4096))
    time.sleep(seconds)
    (disk / "filler").unlink()
    return True


def freeze(disk, seconds):
    frozen = mount("-o", "remount,ro", disk)  # Refused while a file is open for writing.
    time.sleep(seconds)
    assert mount("-o", "remount,rw", disk)
    return frozen


def kill_one(chaos, processes):
    with suppress(IndexError, psutil.NoSuchProcess):
        chaos.choice(processes).kill()
        return True
    return False


@pytest.mark.parametrize("kind", ["batch", "experiment", "halving"])
def test_a_run_loses_and_repeats_nothing(kind, chaos, spawn, disk):
    faults = ["kill client", "kill driver", "kill runner", "kill child", "second client"]
    faults += ["full store", "read-only store"] if disk.is_mount() else []
    left = chaos.share(0.2)
    while left:
        left = one_run(
            kind, f"{kind}-{os.getpid()}-{left}-{chaos.randrange(999)}", faults, left, chaos, spawn, disk
        )


def one_run(kind, run_id, faults, left, chaos, spawn, disk):
    log = Path("..", run_id).absolute()
    folder = RunFolder(Store(str(disk / "store")), run_id)

    def new_client():
        script = REPO / "tests/support/project/fault_client.py"
        clients.append(
            spawn(script, kind, run_id, TASKS, log, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        )
        return True

    clients, seen = [], {}
    while left and not ((summary := folder.summary()) and summary.state.final):
        if all(client.poll() is not None for client in clients):
            new_client()
        time.sleep(chaos.uniform(0, 1.5))
        seen |= results_so_far(folder)
        match fault := chaos.choice(faults):
            case "kill client":
                landed = kill_one(chaos, [client for client in clients if client.poll() is None])
            case "second client":
                landed = new_client()
            case "full store":
                landed = fill(disk, chaos.uniform(0.2, 1.5))
            case "read-only store":
                landed = freeze(disk, chaos.uniform(0.2, 1.5))
            case _:
                landed = kill_one(
                    chaos, [each for each in processes_of(run_id) if f"kill {role_of(each)}" == fault]
                )
        if landed:
            chaos.count(f"{kind}: {fault}")
            left -= 1

    new_client()
    for client in clients:
        output = client.communicate()[0].decode()
        assert "Traceback" not in output
        assert client.returncode in (0, -9) or (client.returncode == 2 and "Cannot" in output), output
    assert clients[-1].returncode == 0
    handle = tuneline.attach(run_id)
    if kind == "halving":
        check_halving(handle, TASKS, seen)
    else:
        status = check_run(handle, TASKS, seen)
        runs = Counter(map(int, log.read_text().split()))
        assert all(1 <= runs[task.index] <= task.attempts for task in status.tasks)
    eventually(lambda: not processes_of(run_id))
    handle.delete()
    return left
