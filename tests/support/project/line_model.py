"""A trainer that needs no framework: it fits y = slope * x, and keeps the parameters that it was given."""

import json
import os
import time
from pathlib import Path

import tuneline

AWKWARD = {
    "text": "a 'b' \"c\"\n$$ $(HOME) {{$.x}} {{workflow.name}} [[RunUUID]] python3 /kfp-workspace é",
    "code": "007",
    "n": 3,
    "whole": 2.0,
    "large": 2**53 + 1,
    "nothing": None,
}
SEARCH = """\
apiVersion: kubeflow.org/v1beta1
kind: Experiment
metadata: {name: line}
spec:
  objective: {type: minimize, objectiveMetricName: error}
  algorithm: {algorithmName: grid}
  maxTrialCount: 2
  parallelTrialCount: 2
  parameters:
    - {name: slope, parameterType: discrete, feasibleSpace: {list: ["2.0", "3.5"]}}
"""
WIDE = SEARCH.replace("grid", "auto").replace("maxTrialCount: 2", "maxTrialCount: 18")
WIDE = WIDE.replace(
    'discrete, feasibleSpace: {list: ["2.0", "3.5"]}', "double, feasibleSpace: {min: 0, max: 9}"
)


def write_data(folder):
    Path(folder, "train.json").write_text("[[1, 2], [2, 4]]")
    Path(folder, "test.json").write_text("[[3, 6]]")


def error(slope, rows):
    return sum(abs(slope * x - y) for x, y in rows) / len(rows)


def train(data, slope, **others):
    Path(os.environ["TUNELINE_OUTPUT_DIR"], "model.json").write_text(json.dumps({"slope": slope, **others}))
    return {"error": error(slope, json.loads(Path(data, "train.json").read_text()))}


def descend(data, slope):
    """`train` in four steps, from which it can resume."""
    saved = Path(os.environ["TUNELINE_CHECKPOINT_DIR"], "step")
    for step in range(int(saved.read_text()) + 1 if saved.exists() else 1, 5):
        saved.write_text(str(step))
        tuneline.report(step=step, error=train(data, slope)["error"] + 1 / step)


def evaluate(model, data):
    slope = json.loads(Path(model, "model.json").read_text())["slope"]
    return {"error": error(slope, json.loads(Path(data, "test.json").read_text())), "broken": float("nan")}


def wait_for_release(gate):
    """Note each start in `gate`, and finish once it holds a file named `open`."""
    Path(gate, f"{os.getpid()}.pid").touch()
    while not Path(gate, "open").exists():
        time.sleep(0.1)
    Path(os.environ["TUNELINE_OUTPUT_DIR"], "model.json").write_text("{}")


def fail(**_):
    raise RuntimeError("the loss exploded")


def count_hosts():
    if os.environ["TUNELINE_HOST_INDEX"] == "0":
        Path(os.environ["TUNELINE_OUTPUT_DIR"], "hosts").write_text(os.environ["TUNELINE_HOST_COUNT"])


def fail_once(marker):
    if not Path(marker).exists():
        Path(marker).touch()
        raise OSError("a passing fault")
    Path(os.environ["TUNELINE_OUTPUT_DIR"], "model.json").write_text("{}")
