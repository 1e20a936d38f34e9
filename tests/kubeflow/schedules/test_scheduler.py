"""Schedules in the store, run by real `tuneline schedule serve` processes."""

import os
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest
from disk_events import disk_events
from helpers import TUNELINE, cli, cli_json, eventually
from small_pipelines import visitor

from tuneline import kubeflow
from tuneline.errors import InputError, NotFound
from tuneline.kubeflow.schedules.ticks import KEPT_TICKS, MAX_ATTEMPTS, ScheduleFolder, Tick, TickResult, owed
from tuneline.store import Store

HOUR = 3600


@pytest.fixture
def serve(workspace):
    """Starts servers, and stops those that are left."""
    servers = []

    def start():
        with (workspace / "server.log").open("a") as log:
            servers.append(subprocess.Popen([*TUNELINE, "schedule", "serve"], stderr=log))
        return servers[-1]

    yield start
    (workspace / "hold").unlink(missing_ok=True)
    for server in servers:
        server.terminate()
        server.wait()


def create(name="hourly", *, every="1h", hours_ago=0):
    kubeflow.create_schedule(name, visitor, {"folder": os.getcwd()}, every=every)
    folder = ScheduleFolder(Store(".tuneline"), name)
    folder.save(folder.existing().model_copy(update={"created": time.time() - hours_ago * HOUR}))
    return folder


def visits():
    return Path("visits").read_text().split() if Path("visits").exists() else []


def result(folder, number):
    return TickResult.read(folder.store, f"{folder.tick_prefix(number)}/result.json")


def said(text):
    return Path("server.log").read_text().count(text)


def claim_elsewhere(folder, started):
    tick = Tick(**owed(folder, time.time()), started=started, host="another-machine", pid=1, mark="theirs")
    assert folder.claim(tick)
    return tick


def test_the_commands_keep_a_schedule_in_the_store():
    create("b", hours_ago=2)
    made = kubeflow.create_schedule("a", visitor, {"folder": "."}, cron="0 2 * * 1", timezone="Asia/Tokyo")
    assert len(made.next_runs) == 3 and all(moment.endswith("T02:00:00+09:00") for moment in made.next_runs)
    listed = cli("schedule", "list")
    assert "02:00 Asia/Tokyo" in listed.stdout and "every 1h" in listed.stdout
    assert listed.stderr == "b: A run is overdue. Is `tuneline schedule serve` running?\n"

    assert cli_json("schedule pause", "b")["paused"]
    assert kubeflow.serve_schedules(once=True) and visits() == []
    assert not kubeflow.resume_schedule("b").paused
    assert kubeflow.create_schedule("a", visitor, {"folder": "."}, every="90m").when == "every 1h30m"
    kubeflow.delete_schedule("b")
    assert [each.name for each in kubeflow.list_schedules()] == ["a"]
    assert os.listdir(".tuneline/schedules") == ["a"]
    with pytest.raises(NotFound, match="tuneline schedule list"):
        kubeflow.resume_schedule("b")
    with pytest.raises(InputError, match="not a valid schedule name"):
        kubeflow.delete_schedule("../runs")


def test_many_missed_times_run_once_even_with_two_servers(serve, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "a-secret-value")
    folder = create(hours_ago=5.5)
    Path("hold").touch()
    serve(), serve()
    eventually(lambda: said("run 1 started") == 2)
    Path("hold").unlink()
    eventually(lambda: said("run 1 SUCCEEDED") == 2)
    assert visits() == ["start", "end"]
    assert folder.last_tick().due == folder.existing().created + 5 * HOUR
    assert owed(folder, time.time()) is None
    assert "[visit] visiting with ***" in kubeflow.schedule_logs("hourly")


def test_neither_a_failed_run_nor_a_damaged_schedule_stops_the_server(serve):
    create("damaged").store.put("schedules/damaged/schedule.json", b"{")
    Path("fail").touch()
    folder = create(every="1s")
    serve()
    assert "told to fail" in eventually(lambda: result(folder, 1)).message
    Path("fail").unlink()
    eventually(
        lambda: any((result(folder, n) or result(folder, 1)).state == "SUCCEEDED" for n in range(2, 9))
    )
    assert said("is damaged") == 1


def test_a_run_outlives_a_killed_server_and_the_next_server_does_not_overlap_it(serve):
    Path("hold").touch()
    folder = create(every="1s")
    first = serve()
    eventually(visits)
    first.kill()
    first.wait()
    Path("server.log").write_text("")
    serve()
    eventually(lambda: said("run 1 started"))
    assert folder.last_tick().number == 1
    Path("hold").unlink()
    eventually(lambda: len(visits()) >= 3)
    assert result(folder, 1).state == "SUCCEEDED"
    assert visits()[:3] == ["start", "end", "start"]


@pytest.mark.parametrize(("how", "reason"), [("killed", "Lost"), ("stopped", "ServerStopped")])
def test_a_run_that_is_cut_short_runs_again_after_a_restart(serve, how, reason):
    Path("hold").touch()
    folder = create(hours_ago=1.5)
    server = serve()
    eventually(visits)
    processes = psutil.Process(server.pid).children(recursive=True)
    if how == "killed":
        server.kill()
        os.kill(folder.last_tick().pid, signal.SIGKILL)
    else:
        server.terminate()
    server.wait()
    eventually(lambda: not any(each.is_running() and each.status() != "zombie" for each in processes))
    Path("hold").unlink()
    assert kubeflow.serve_schedules(once=True)
    assert (result(folder, 1).reason, result(folder, 2).state) == (reason, "SUCCEEDED")
    assert visits() == ["start", "end"] * 2


def test_a_run_on_another_machine_holds_the_schedule_until_it_falls_silent():
    folder = create(hours_ago=1.5)
    tick = claim_elsewhere(folder, started=time.time() - HOUR)
    folder.beat(tick, time.time())
    kubeflow.serve_schedules(once=True)
    assert folder.result(tick) is None and folder.last_tick() == tick

    folder.beat(tick, time.time() - HOUR)
    folder.pause(time.time())
    kubeflow.serve_schedules(once=True)
    assert folder.result(tick).reason == "Lost"


def test_a_run_that_is_always_lost_is_given_up_until_its_next_time():
    folder = create(hours_ago=1.5)
    for _ in range(MAX_ATTEMPTS):
        folder.commit(claim_elsewhere(folder, 0), TickResult(state="FAILED", reason="Lost", finished=0))
    assert owed(folder, time.time()) is None
    assert owed(folder, time.time() + HOUR)["attempt"] == 1


def test_a_namesake_waits_for_the_run_of_a_deleted_schedule():
    folder = create(hours_ago=1.5)
    tick = claim_elsewhere(folder, time.time())
    kubeflow.delete_schedule("hourly")
    assert kubeflow.list_schedules() == []
    create()
    assert owed(folder, time.time() + 2 * HOUR) is None
    folder.commit(tick, TickResult(state="SUCCEEDED", finished=0))
    assert owed(folder, time.time() + 2 * HOUR)["number"] == 2


def test_old_ticks_are_removed():
    folder = create()
    for number in range(1, KEPT_TICKS + 3):
        folder.claim(Tick(number=number, due=0, started=0, host="h", pid=1, mark="m"))
    folder.tidy()
    assert len(folder.store.children(f"{folder.prefix}/ticks")) == KEPT_TICKS
    assert folder.last_tick().number == KEPT_TICKS + 2


@pytest.mark.parametrize(
    "damage", [lambda text: "", lambda text: text.replace('"every":3600', '"every":null')]
)
def test_a_damaged_schedule_hides_no_other_and_can_be_deleted(damage, caplog):
    create("a"), create("b")
    path = Path(".tuneline/schedules/a/schedule.json")
    path.write_text(damage(path.read_text()))
    Path(".tuneline/schedules/b copy").mkdir()
    assert [each.name for each in kubeflow.list_schedules()] == ["b"]
    assert "a/schedule.json is damaged" in caplog.text and "b copy is left out" in caplog.text
    kubeflow.delete_schedule("a")
    assert not path.parent.exists()


@pytest.mark.parametrize("name", ["tick", "alive", "result"])
def test_a_damaged_record_of_one_run_does_not_hold_up_the_next(name):
    folder = create(hours_ago=1.5)
    claim_elsewhere(folder, 0)
    folder.store.put(f"{folder.tick_prefix(1)}/{name}.json", b"")
    folder.pause(0)
    kubeflow.serve_schedules(once=True)
    assert kubeflow.resume_schedule("hourly").last_run.state == "FAILED"
    assert owed(folder, time.time() + HOUR)["number"] == 2


def test_a_schedule_its_pause_and_its_runs_reach_the_disk(workspace):
    home = workspace / ".tuneline/schedules/hourly"
    with disk_events() as events:
        folder = create(hours_ago=1.5)
        folder.commit(claim_elsewhere(folder, 0), TickResult(state="SUCCEEDED", finished=0))
        kubeflow.pause_schedule("hourly")
    for name in ("schedule", "paused", "ticks/000000001/tick", "ticks/000000001/result"):
        path = home / f"{name}.json"
        assert path in events.before_name(path) and path.parent in events.after_name(path)
    for change in (kubeflow.resume_schedule, kubeflow.delete_schedule):
        with disk_events() as events:
            change("hourly")
        assert home in events.synced()


@pytest.mark.parametrize(
    "wrong",
    [{"values": ["a"]}, {"cron": 5}, {"every": [1]}, {"timezone": 1}, {"code_dir": 1}, {"store": 1}],
    ids=str,
)
def test_a_wrong_type_is_refused(wrong):
    with pytest.raises(InputError, match=f"{next(iter(wrong))} is"):
        kubeflow.create_schedule("a", visitor, **{"values": {"folder": "."}, "every": 60} | wrong)
    with pytest.raises(InputError, match="say is of type str"):
        kubeflow.serve_schedules(once=True, say="print")
    assert kubeflow.list_schedules() == []


def test_a_parameter_that_holds_a_credential_gets_a_warning(caplog):
    kubeflow.create_schedule("a", visitor, {"folder": "https://me:hunter2hunter2@example.com/x"}, every=60)
    assert "keeps folder as given" in caplog.text and "hunter2" not in caplog.text
