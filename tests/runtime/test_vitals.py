"""A task that is stopped, or shows no sign of life, says so."""

import subprocess
import sys
import threading

import pytest
from helpers import cli, eventually, kill, processes_of, role_of

import tuneline
from tuneline.jobs.backends import open_backend
from tuneline.jobs.driver import loop
from tuneline.jobs.driver.source import Listed
from tuneline.records import Task
from tuneline.runtime import recorder, vitals


@pytest.fixture
def sleeper():
    handle = tuneline.map(["sh", "-c", "sleep 600; true"])
    eventually(lambda: any(process.name() == "sleep" for process in processes_of(handle.id)))
    yield handle
    handle.delete()


def test_status_names_a_stopped_process_until_it_goes_on(sleeper):
    for role in ("sleep", "runner", "driver"):
        (process,) = [each for each in processes_of(sleeper.id) if role in (role_of(each), each.name())]
        process.suspend()
        eventually(lambda: sleeper.status().reason == "Stopped")
        assert f"kill -CONT {process.pid}" in cli("status", sleeper.id).stdout
        assert sleeper.status().state == "RUNNING"
        process.resume()
        eventually(lambda: sleeper.status().reason is None)


@pytest.mark.parametrize(
    ("source", "reason"), [("import time; time.sleep(600)", "Silent"), ("while 1: 0", None)]
)
def test_a_task_is_silent_only_if_it_does_no_work_either(source, reason, monkeypatch):
    monkeypatch.setattr(vitals, "SILENCE_SECONDS", 0.1)
    monkeypatch.setattr(vitals, "_LOOK_SECONDS", 1.0)
    with subprocess.Popen([sys.executable, "-S", "-c", source]) as child:
        try:
            watch = vitals.Vitals("7")
            for _ in range(3 if reason is None else 0):
                before = watch._looked
                eventually(lambda before=before: watch.look(child.pid) and watch._looked > before)
            eventually(lambda: watch.look(child.pid).reason == reason)
        finally:
            child.kill()


def test_an_idle_runner_writes_only_its_heartbeat(sleeper, monkeypatch):
    folder, now = sleeper.folder, 0.0
    monkeypatch.setattr(folder.store, "pace", 5.0)
    with monkeypatch.context() as patch:
        patch.setattr(recorder.time, "monotonic", lambda: now)
        idle, beats = recorder.Recorder(folder, sleeper.run, Task(index=1, name="idle")), set()
        for now in range(601):  # noqa: B007
            idle.tick()
            beats.add(getattr(folder.interim("idle", 1), "time", None))
    assert len(beats - {None}) == 600 // (vitals.HEARTBEAT_SECONDS + 5)


def test_a_runner_that_is_not_heard_from_is_named(sleeper, monkeypatch):
    monkeypatch.setattr(loop, "SILENCE_SECONDS", 0.5)
    kill(sleeper.id, "driver")
    run, folder = sleeper.run, sleeper.folder
    driver = loop.Driver(run, folder, Listed(run, folder), open_backend(run, folder))
    (thread := threading.Thread(target=driver.drive, daemon=True)).start()
    eventually(lambda: folder.summary().reason == "Silent")
    assert "Task 0 has shown no sign of life since" in folder.summary().message
    sleeper.tracker.cancel()
    thread.join()
