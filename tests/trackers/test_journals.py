"""Searches as a real MLflow server and TensorBoard's own reader show them."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
import stepping
from helpers import eventually, kill

import tuneline
from tuneline.errors import InputError
from tuneline.trackers.copying import Copy

LEVELS = [3.0, 1.0, 2.0]
SPACE = {"level": tuneline.Choice(LEVELS)}
OPTIONS = {"minimize": "loss", "algorithm": "grid", "max_concurrent": 1}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture
def mlflow_client(tmp_path, monkeypatch):
    port = free_port()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "weekly")
    command = [sys.executable, "-m", "mlflow", "server", "--workers=1", "--host=127.0.0.1", f"--port={port}"]
    server = subprocess.Popen(
        [*command, f"--backend-store-uri=sqlite:///{tmp_path}/mlflow.db"],
        env=os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
        cwd=tmp_path,
        stdout=subprocess.DEVNULL,
        start_new_session=True,
    )

    def listens():
        assert server.poll() is None
        with closing(socket.socket()) as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        from mlflow import MlflowClient

        eventually(listens, timeout=400)
        yield MlflowClient()
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def scalars(folder):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    reader = EventAccumulator(str(folder), purge_orphaned_data=False).Reload()
    return reader, {
        tag: [(each.step, each.value) for each in reader.Scalars(tag)] for tag in reader.Tags()["scalars"]
    }


@pytest.mark.slow
def test_a_driver_that_is_killed_in_mid_search_leaves_each_trial_once_in_both_trackers(
    mlflow_client, tmp_path
):
    from tensorboard.plugins.hparams.metadata import (
        SESSION_START_INFO_TAG,
        parse_session_start_info_plugin_data,
    )

    def mlflow_runs():
        experiment = mlflow_client.get_experiment_by_name("weekly")
        return mlflow_client.search_runs([experiment.experiment_id]) if experiment else []

    trackers, release = ["mlflow", "tensorboard"], tmp_path / "release"
    search = tuneline.tune_async(
        stepping.held_half_way, SPACE, fixed={"release": str(release)}, trackers=trackers, **OPTIONS
    )
    board = search.folder.store.local_path(f"{search.folder.prefix}/tensorboard")
    # The second trial waits at step 2, so both trackers show it as it runs.
    eventually(lambda: any(each.data.metrics.get("loss") == 1.5 for each in mlflow_runs()), timeout=400)
    eventually(lambda: (board / f"{search.id}-1").exists())

    kill(search.id, "driver")
    release.touch()
    result = search.wait()

    assert not [each for each in result.warnings if "tracker" in each]
    parent, *children = sorted(mlflow_runs(), key=lambda each: each.data.tags.get("tuneline.trial", ""))
    assert {each.info.status for each in [parent, *children]} == {"FINISHED"}
    assert parent.data.metrics == {"best_loss": 1.25}
    assert parent.data.tags["tuneline.best_run_id"] == children[1].info.run_id
    assert json.loads(parent.data.tags["tuneline.best_params"]) == {"level": 1.0}
    for level, trial, child in zip(LEVELS, result.trials, children, strict=True):
        curve = [(step, pytest.approx(level + 1 / step)) for step in (1, 2, 3, 4)]
        assert (child.data.tags["mlflow.parentRunId"], child.data.params) == (
            parent.info.run_id,
            {"level": str(level)},
        )
        history = mlflow_client.get_metric_history(child.info.run_id, "loss")
        assert sorted((each.step, each.value) for each in history) == curve

        reader, found = scalars(board / trial.name)
        assert found == {"loss": curve, "score": curve[-1:]}
        start = parse_session_start_info_plugin_data(
            reader.PluginTagToContent("hparams")[SESSION_START_INFO_TAG]
        )
        assert start.hparams["level"].number_value == level
    assert scalars(board / "search")[1]["best_loss"] == [(1, 3.25), (2, 1.25), (3, 1.25)]


def test_a_tracker_that_hears_only_of_the_end_gets_the_whole_curve_and_both_kinds_of_score():
    search = tuneline.tune_async("echo loss={level} score=7", SPACE, **OPTIONS)
    search.wait()

    Copy(search.folder, "tensorboard").update(search.status())

    board = search.folder.store.local_path(f"{search.folder.prefix}/tensorboard")
    assert scalars(board / "search")[1] == {"best_loss": [(1, 3), (2, 1), (3, 1)]}
    first = {name: curve[-1][1] for name, curve in scalars(board / f"{search.id}-0")[1].items()}
    assert first == {"loss": 3, "score": 7, "tuneline.score": 3}


@pytest.mark.slow
def test_a_tracker_that_is_down_costs_a_warning_and_no_trial(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://ada:hunter2-hunter2@127.0.0.1:{free_port()}")
    result = tuneline.tune("echo loss={level}", SPACE, trackers="mlflow", **OPTIONS)

    assert [trial.state for trial in result.trials] == [tuneline.State.SUCCEEDED] * 3
    assert [each for each in result.warnings if "mlflow does not have all" in each and "refused" in each]
    assert not [path for path in Path().rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"trackers": ["wandb"]}, '"mlflow" and "tensorboard"'),
        ({"trackers": ["mlflow"]}, "needs MLFLOW_TRACKING_URI"),
        (
            {
                "trackers": ["mlflow"],
                "backend": "kubernetes",
                "env": {"MLFLOW_TRACKING_URI": "http://localhost:5000"},
            },
            "as pods reach it",
        ),
        (
            {"trackers": ["tensorboard"], "backend": "kubernetes", "env": {"TENSORBOARD_LOGDIR": "logs"}},
            "bucket URL",
        ),
    ],
)
def test_a_tracker_that_could_not_work_is_refused(given, words, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    with pytest.raises(InputError, match=words):
        tuneline.tune("echo loss={level}", SPACE, **OPTIONS, **given)
