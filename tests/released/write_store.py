"""Adds local runs, models and a schedule to a fixture store, and notes what the release says of them.

Run it in the release's environment, not this checkout's: `python write_store.py STORE`.
While WRITING is set, some tasks of `project/` fail or hang.
"""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

import tuneline
from tuneline import Choice, Float, Int, kubeflow
from tuneline.models import ModelRegistry

HOME = Path("/tmp/example")  # Records name their folder, so it is one that says nothing of this machine.
RETRAIN = """
apiVersion: kubeflow.org/v1beta1
kind: Experiment
metadata: {name: line}
spec:
  objective: {type: minimize, objectiveMetricName: error}
  algorithm: {algorithmName: grid}
  maxTrialCount: 2
  parameters: [{name: slope, parameterType: discrete, feasibleSpace: {list: ["2.0", "3.5"]}}]
"""


def cut_the_power(handle):
    """Once a trial is held, kill the run's driver and then all that it started."""
    while "held" not in handle.logs():
        time.sleep(0.2)
    time.sleep(3)  # For the driver's summary.
    ours = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("TUNELINE_STORE") == str(HOME / ".tuneline"):
                ours.append(process)
    for process in sorted(ours, key=psutil.Process.create_time):
        with suppress(psutil.NoSuchProcess):
            process.kill()


def write_runs():
    import work

    work.square.run_async_map([2, 3], id="of-a-module").wait()
    subprocess.run([sys.executable, "main.py"], check=True)

    space = {"lr": Float(1e-4, 1, log=True), "units": Int(8, 64, step=8), "act": Choice(["relu", "tanh"])}
    search = {"algorithm": "tpe", "seed": 0, "max_trials": 12}
    search["early_stopping"] = {"min_trials_required": 2, "start_step": 2}
    common = {"minimize": "loss", "max_concurrent": 1}
    cut_the_power(tuneline.tune_async("sh train.sh {lr} {units} {act}", space, id="tpe", **search, **common))

    space = {"x": Choice([1.0, 2.0, 4.0]), "shape": Choice([{"layers": [8, None]}])}
    search = {"algorithm": "grid", "fixed": {"offset": 0.5}}
    cut_the_power(tuneline.tune_async(work.bowl, space, id="function", **search, **common))

    script = 'echo loss={x} {epochs}; [ "$TUNELINE_TASK_INDEX$WRITING" != 5yes ] || { echo held; sleep 600; }'
    search = {"algorithm": ("hyperband", {"resource_name": "epochs", "eta": 2, "r_l": 4}), "max_trials": 50}
    space = {"x": Float(0, 1), "epochs": Int(1, 4)}
    common["max_concurrent"] = 4
    cut_the_power(tuneline.tune_async(["sh", "-c", script], space, id="hyperband", **search, **common))

    cut_the_power(tuneline.KatibController().submit("by-hand.yaml"))


def write_models():
    """Versions 1, 2 and 4 are promoted, 3 is refused, and 4 is rolled back."""
    registry = ModelRegistry()
    for score in (0.5, 0.7, 0.6, 0.8):
        Path("score").write_text(str(score))
        version = registry.add("history", "score", params={"units": 8}, metrics={"accuracy": score})
        registry.promote("history", version.number, metric="accuracy")
    registry.rollback("history")
    Path("score").unlink()


def write_schedule():
    values = {"name": "line", "data": "data", "trainer": "work:fit", "evaluator": "work:evaluate"}
    values |= {"experiment": RETRAIN, "metric": "error", "direction": "minimize"}
    for other in kubeflow.list_schedules():
        shutil.rmtree(HOME / ".tuneline/schedules" / other.name)  # Or it would run too. The fixture keeps it.
    kubeflow.create_schedule("retrain", "retrain", values, every="1s")
    time.sleep(1)
    assert kubeflow.serve_schedules(once=True), kubeflow.schedule_logs("retrain")


def answers():
    """What the command line prints, of all that has ended."""
    commands = [f"models list --json {name}" for name in ModelRegistry().names()] + ["schedule logs retrain"]
    for run in tuneline.list_runs():
        if run.state.final:
            commands += [f"status --json {run.id}", f"logs {run.id}"]
            commands += [] if run.kind == "job" else [f"report --csv -o - {run.id}"]
    said = {}
    for command in sorted(commands):
        done = subprocess.run([sys.executable, "-m", "tuneline", *command.split()], capture_output=True)
        assert not done.stderr, done.stderr
        said[command] = json.loads(done.stdout) if "--json" in command else done.stdout.decode()
    return said


def anonymise(store):
    source = str(Path(tuneline.__file__).parents[1])
    for path in [path for path in store.rglob("*") if path.is_file()]:
        if path.suffix == ".lock" or path.name == "report.html":  # The report is 5 MB, and nothing reads it.
            path.unlink()
        elif path.suffix not in (".pkl", ".zip"):
            text = path.read_bytes().decode().replace(f',"{source}"', "").replace(source, "/site-packages")
            text = text.replace(sys.prefix, "/venv").replace(sys.base_prefix, "/python")
            path.write_bytes(re.sub(rf"\b{re.escape(socket.gethostname())}\b", "laptop", text).encode())


if __name__ == "__main__":
    fixture = Path(sys.argv[1]).resolve()
    shutil.copytree(Path(__file__).with_name("project"), HOME)
    shutil.copytree(fixture, HOME / ".tuneline")
    os.chdir(HOME)
    sys.path[0], os.environ["WRITING"] = str(HOME), "yes"
    sys.dont_write_bytecode = True
    write_schedule()
    write_runs()
    write_models()
    anonymise(HOME / ".tuneline")
    shutil.copytree(HOME / ".tuneline", fixture, dirs_exist_ok=True)
    fixture.with_suffix(".json").write_text(json.dumps(answers(), indent=1) + "\n")
    shutil.rmtree(HOME)
