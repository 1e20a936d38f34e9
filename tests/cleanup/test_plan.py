"""What `gc` removes, what it never does, and that rivals and kills do no harm."""

import itertools
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from helpers import cli, cli_json, eventually
from kfp_server import KfpServer

import tuneline
from tuneline import State, holds
from tuneline.cleanup import Cleanup
from tuneline.errors import InputError, NotFound, SetupError
from tuneline.jobs.snapshot import upload_snapshot
from tuneline.models import ModelRegistry, current_path
from tuneline.settings import load_settings
from tuneline.store import Store


@pytest.fixture
def store(workspace):
    Path("code.sh").write_text("cat $1")
    Path("rows.txt").write_text("loss=1")
    return Store.open(load_settings())


def submit(command="sh code.sh {rows}", **options):
    return tuneline.map(command, {"rows": [tuneline.Data("rows.txt")]}, **options)


def kinds(garbage):
    return sorted(each.kind for each in garbage)


def add_versions(count):
    registry = ModelRegistry()
    for number in range(1, count + 1):
        Path("weights").write_text(str(number))
        registry.promote("m", registry.add("m", "weights", key=str(number)).number)
    return registry


def test_it_shows_and_asks_and_spares_what_is_new_or_running(store, tmp_path):
    submit(id="old").wait()
    Path("code.sh").write_text(f"until [ -e {tmp_path}/go ]; do sleep 0.1; done; cat $1")
    running = submit(id="running")

    assert Cleanup().garbage == []
    assert "--yes" in cli("gc", "--older-than", "0s", code=2, input="").stderr
    assert "runs/old" in cli("gc", "--older-than", "0s", "--dry-run").stdout
    assert store.exists("runs/old/run.json") and len(store.list("code")) == 2
    report = cli_json("gc", "--older-than", "0s", "--yes")

    assert [each["kind"] for each in report["items"]] == ["runs", "snapshots"] and report["bytes"] > 1000
    (tmp_path / "go").touch()
    assert running.wait().state is State.SUCCEEDED and "loss=1" in running.logs()
    assert kinds(eventually(lambda: Cleanup(0).remove())) == ["data", "runs", "snapshots"]
    assert store.list("") == [".gitignore"]


def test_what_a_compiled_pipeline_or_an_unreadable_run_may_need_is_kept(store):
    pinned = upload_snapshot(store, ".")
    Path("code.sh").write_text("true")
    submit(id="spoilt").wait()
    record = store.get("runs/spoilt/run.json")
    store.put("runs/spoilt/run.json", b"{")

    cleanup = Cleanup(0)
    assert cleanup.garbage == [] and "tuneline delete spoilt" in cleanup.notes[-1]
    store.put("runs/spoilt/run.json", record)
    Cleanup(0).remove()
    assert store.list("code") == [f"code/{pinned}.zip"]


def test_what_others_keep_beside_a_store_stays(store):
    theirs = ["runs/exp1/events.out", "pipelines/mine/etl.py", "sweeps/lr.yaml", "models/bert/files/a/w"]
    ours = ["runs/cut/function.pkl", "pipelines/7f3a/decisions/m.json", "sweeps/0123456789abcdef.json"]
    for key in theirs + ours:
        store.put(key, b"")
        os.utime(store.local_path(key), (0, 0))

    Cleanup().remove()

    assert set(store.list("")) == {".gitignore", *theirs}


def test_an_experiment_from_the_katib_ui_counts_as_running_for_a_day_after_its_last_sign(store):
    store.put(key := "runs/from-ui/katib/indexes/0", b"trial")
    assert Cleanup(0).garbage == []
    os.utime(store.local_path(key), (0, 0))
    assert kinds(Cleanup(0).garbage) == ["leftovers"]


def test_what_the_last_run_of_a_schedule_on_a_server_decided_stays(store):
    with KfpServer() as server:
        weekly = server.add("recurringruns")["recurring_run_id"]
        earlier, last = (
            server.add(
                "runs", state="SUCCEEDED", recurring_run_id=weekly, created_at=f"2026-01-0{day}T02:00:00Z"
            )
            for day in (1, 8)
        )
        for run in (earlier, last):
            store.put(f"pipelines/{run['run_id']}/decisions/m.json", b"{}")
        garbage = Cleanup(0, kfp_host=server.url).garbage
        server.shutdown()
    assert [each.name for each in garbage] == [earlier["run_id"]]


def test_an_age_with_no_unit_is_not_taken_for_seconds(store):
    with pytest.raises(InputError, match="such as 30d"):
        Cleanup("30")
    assert Cleanup("0").garbage == []


def test_a_version_that_goes_while_it_is_exported_is_not_passed_off_as_whole(store, monkeypatch):
    registry, download = add_versions(3), Store.download_tree

    def beside_gc(*arguments):
        Cleanup(keep_versions=1).remove()
        download(*arguments)

    monkeypatch.setattr(Store, "download_tree", beside_gc)
    with pytest.raises(NotFound, match="gc has removed it"):
        registry.export("m", "out", 1)
    assert not Path("out").exists()


def test_the_current_model_and_its_next_rollback_outlast_newer_versions(store):
    registry = add_versions(5)
    registry.rollback("m", to=2)
    assert Cleanup(0).garbage == []

    assert len(Cleanup(keep_versions=1).remove()) == 2

    assert [each.number for each in registry.versions("m")] == [1, 2, 5]
    assert len(store.children("models/m/files")) == 3
    assert [each.version for each in registry.history("m") if each.event == "trained"] == [1, 2, 3, 4, 5]
    with pytest.raises(NotFound, match="gc has removed it"):
        registry.rollback("m", to=3)
    registry.rollback("m")
    assert (current_path("m") / "weights").read_text() == "1"
    assert registry.add("m", "weights").number == 6


def test_what_comes_into_use_after_the_survey_stays(store):
    registry = add_versions(4)
    submit().wait()
    cleanup = Cleanup(0, keep_versions=1)
    assert kinds(cleanup.garbage) == ["data", "model versions", "model versions", "runs", "snapshots"]

    registry.rollback("m", to=1)
    with holds.holding():
        upload_snapshot(store, ".", [Path("rows.txt")])  # As a submission does, before its record.
        assert kinds(cleanup.remove()) == ["data", "model versions", "runs"]
    assert (current_path("m") / "weights").read_text() == "1"


def test_a_submission_waits_for_a_sweep_of_its_code_and_then_sends_that_again(store):
    first = submit()
    first.wait()
    with ThreadPoolExecutor() as pool, holds.sweeping(store, [first.run.work.code]):
        second = pool.submit(submit)
        eventually(lambda: store.list(holds.HOLDS))
        store.delete_tree("code")
        assert not second.done()
        pool.shutdown(wait=False)
    assert second.result().wait().state is State.SUCCEEDED


def test_submissions_beside_a_gc_that_never_rests_all_succeed(store):
    done = threading.Event()

    def collect():
        while not done.wait(0.02):
            Cleanup(0).remove()

    with ThreadPoolExecutor() as pool:
        collector = pool.submit(collect)
        try:
            for _ in range(3):
                with holds.holding():  # Keeps the finished run until it has been read.
                    assert submit(code_dir=".").wait().state is State.SUCCEEDED
        finally:
            done.set()
    collector.result()


def test_killed_before_any_removal_it_leaves_nothing_broken_and_the_next_one_finishes(store, monkeypatch):
    add_versions(3)
    submit(id="old").wait()
    whole = {key: store.get(key) for key in store.list("")}

    for survives in itertools.count():
        for key, content in whole.items():
            store.put(key, content)
        left = itertools.count(survives, -1)

        def mortal(real, left=left):
            def call(*args, **kwargs):
                if next(left) == 0:
                    raise KeyboardInterrupt
                return real(*args, **kwargs)

            return call

        with monkeypatch.context() as patch:
            patch.setattr(os, "unlink", mortal(os.unlink))
            try:
                Cleanup(0, keep_versions=1).remove()
                break
            except KeyboardInterrupt:
                pass
        for version in ModelRegistry().versions("m"):
            assert (ModelRegistry().path("m", version.number) / "weights").exists()
        if tuneline.list_runs():
            assert "loss=1" in tuneline.attach("old").logs() and store.list("code") and store.list("data")
        Cleanup(0, keep_versions=1).remove()
        assert not [key for top in ("runs", "code", "data") for key in store.list(top)]
        assert len(store.children("models/m/files")) == 2
    assert survives > 10


def test_a_sweep_that_was_held_up_removes_nothing_more(store, monkeypatch):
    with holds.sweeping(store, ["a"]) as check:
        check()
        later = time.time() + 25
        monkeypatch.setattr(time, "time", lambda: later)
        with pytest.raises(SetupError, match="Run it again"):
            check()


@pytest.mark.cluster
def test_a_bucket_is_emptied_too(kubernetes, store):
    submit(backend="local").wait()
    bucket = Store.open(load_settings())
    time.sleep(1)  # A bucket's times are whole seconds.
    assert kinds(Cleanup(0).remove()) == ["data", "runs", "snapshots"]
    assert bucket.list("") == []


@pytest.mark.live
def test_only_tunelines_own_finished_experiments_go(real_katib):
    from katib_bench import LIMIT, experiment

    from tuneline.tuning.engines.katib.objects import EXPERIMENTS

    ours = real_katib.controller.submit(experiment("ours", "sleep 8; echo loss=0.$X", ["5"]))
    theirs = real_katib.from_the_ui(experiment("theirs", "sleep 8; echo loss=0.$X", ["5"]))
    for each in (ours, theirs):
        each.wait(LIMIT)
    time.sleep(1)

    assert kinds(Cleanup(0).remove()).count("runs") == 2
    assert [each["metadata"]["name"] for each in real_katib.admin.list(EXPERIMENTS)] == [theirs.id]
