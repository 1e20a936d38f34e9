"""The shipped `retrain` pipeline on a schedule in the store."""

import json
import shutil
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from helpers import REPO, TUNELINE, eventually

from tuneline import kubeflow
from tuneline.kubeflow.schedules.ticks import MARK_VARIABLE, ScheduleFolder
from tuneline.models import ModelRegistry, current_path
from tuneline.store import Store

EXPERIMENT = """
apiVersion: kubeflow.org/v1beta1
kind: Experiment
metadata: {name: line}
spec:
  objective: {type: minimize, objectiveMetricName: error}
  algorithm: {algorithmName: grid}
  maxTrialCount: 2
  parameters:
    - {name: slope, parameterType: discrete, feasibleSpace: {list: ["1.5", "2.0"]}}
"""
# Promotion scores the current model again, and this evaluator can be held while it does.
EVALUATOR = """
import json, pathlib, time, line_model

def evaluate(model, data):
    hold = pathlib.Path({hold!r})
    while hold.exists() and hold.read_text() in pathlib.Path(model, "model.json").read_text():
        hold.with_name("held").touch()
        time.sleep(0.1)
    return line_model.evaluate(model, data)
"""


@pytest.fixture(autouse=True)
def weekly(workspace, tmp_path):
    shutil.copy(REPO / "tests/support/project/line_model.py", workspace)
    Path("judge.py").write_text(EVALUATOR.format(hold=str(tmp_path / "hold")))
    write_data(2, 2)
    values = {"name": "line", "data": "data", "trainer": "line_model:train", "evaluator": "judge:evaluate"}
    values |= {"experiment": EXPERIMENT, "metric": "error", "direction": "minimize"}
    kubeflow.create_schedule("weekly", "retrain", values, every="1s")


def write_data(train, test):
    Path("data").mkdir(exist_ok=True)
    Path("data/train.json").write_text(json.dumps([[1, train]]))
    Path("data/test.json").write_text(json.dumps([[1, test]]))


def tick():
    time.sleep(1)  # The schedule's interval.
    assert kubeflow.serve_schedules(once=True), kubeflow.schedule_logs("weekly")
    return kubeflow.schedule_logs("weekly")


def decided():
    (decision,) = kubeflow.list_schedules()[0].last_run.decisions
    return decision.outcome, decision.version, decision.current, {"error": decision.metrics["error"]}


def current_slope():
    return json.loads((current_path("line") / "model.json").read_text())["slope"]


def test_a_schedule_trains_with_its_frozen_code_then_skips_unchanged_data():
    Path("line_model.py").write_text("raise RuntimeError('edited after the schedule was made')")
    tick()
    assert current_slope() == 2 and decided() == ("promoted", 1, 1, {"error": 0})
    log = tick()
    assert decided() == ("unchanged", None, 1, {"error": 0})
    assert "are unchanged" in log and "[tune]" not in log
    assert len(ModelRegistry().versions("line")) == 1


@pytest.mark.faults
def test_a_schedule_promotes_only_better_models_and_survives_kill_9_during_promotion(tmp_path):
    tick()
    write_data(1.5, 2)
    tick()
    assert current_slope() == 2 and len(ModelRegistry().versions("line")) == 2
    assert decided() == ("rejected", 2, 1, {"error": 0.5})

    write_data(1.5, 1.5)
    (tmp_path / "hold").write_text("2.0")
    with subprocess.Popen([*TUNELINE, "schedule", "serve"]) as server:
        eventually((tmp_path / "held").exists, timeout=400)
        server.kill()
    mark = ScheduleFolder(Store(".tuneline"), "weekly").last_tick().mark
    eventually(lambda: not kill_marked(mark))
    assert current_slope() == 2

    (tmp_path / "hold").unlink()
    tick()
    assert current_slope() == 1.5
    assert [each.params["slope"] for each in ModelRegistry().versions("line")] == [2, 1.5, 1.5, 1.5]


def kill_marked(mark):
    """Kill every process of a tick, as a power cut would, and say whether there was one."""
    found = False
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(MARK_VARIABLE) == mark:
                process.kill()
                found = True
    return found
