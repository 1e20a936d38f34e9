"""Single components: retries, leases, sweeps, and someone else's Experiment."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import psutil
import pytest
from helpers import REPO, TUNELINE, cli, cli_json, eventually
from line_model import SEARCH, WIDE

import tuneline
from tuneline import State

RETRIED = """
from kfp import dsl
from tuneline.components import train

@dsl.pipeline
def retried(trainer: str, params: str, code: str = "") -> str:
    return train(trainer=trainer, params=params, code=code).set_retry(1).outputs["job_id"]
"""
PRINT_LOSS = "python3 -c 'import sys; print(\"loss=\" + sys.argv[1])' {x}"


@pytest.fixture(autouse=True)
def project():
    shutil.copy(REPO / "tests/support/project/line_model.py", ".")
    Path("retried.py").write_text(RETRIED)


def assignments(values):
    return [f"--set={name}={value}" for name, value in values.items()]


def run(pipeline, code=0, **values):
    document = cli_json("pipeline run", pipeline, *assignments(values), code=code)
    return document["error"]["message"] if code else document["outputs"]


@pytest.fixture
def waiting(tmp_path):
    """Starts a train step whose job waits for the file `open`; gives the client, the step and that folder."""
    gate = tmp_path / "gate"
    gate.mkdir()
    clients = []

    def start(pipeline, **env):
        values = {"trainer": "line_model:wait_for_release", "params": json.dumps({"gate": str(gate)})}
        client = subprocess.Popen(
            [*TUNELINE, "pipeline", "run", pipeline, *assignments(values)],
            env=os.environ | env,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        clients.append(client)
        eventually(lambda: list(gate.glob("*.pid")) or client.poll() is not None)
        family = psutil.Process(client.pid).children(recursive=True)
        step = next(each for each in family if each.cmdline()[1:3] == ["-m", "kfp.dsl.executor_main"])
        return client, step, gate

    yield start
    (gate / "open").touch()
    for client in clients:
        client.wait()


def only_job():
    (listed,) = tuneline.list_runs()
    return tuneline.attach(listed.id)


def test_a_retried_step_attaches_to_its_job(waiting):
    client, step, gate = waiting("retried.py")
    step.kill()
    (log,) = Path(".tuneline/pipelines").glob("*/logs/train.log")
    eventually(lambda: log.read_text().count("Following the job") == 2)
    (gate / "open").touch()
    assert client.wait() == 0
    assert len(list(gate.glob("*.pid"))) == 1
    assert only_job().status().state is State.SUCCEEDED


def test_a_retried_step_runs_a_failed_job_again(tmp_path):
    params = json.dumps({"marker": str(tmp_path / "marker")})
    job_id = run("retried.py", trainer="line_model:fail_once", params=params)["Output"]
    states = {listed.id == job_id: listed.state for listed in tuneline.list_runs()}
    assert states == {True: State.SUCCEEDED, False: State.FAILED}


def test_a_killed_step_leaves_no_job_running(waiting):
    client, step, _ = waiting("train", TUNELINE_LEASE_SECONDS="10")
    step.kill()
    assert client.wait() == 1
    assert only_job().wait().reason == "LeaseLapsed"


def test_ctrl_c_has_cancelled_the_job_when_the_command_returns(waiting):
    client, _, _ = waiting("train")
    client.send_signal(signal.SIGINT)
    assert client.wait() == 130
    assert only_job().status().state is State.CANCELLED


def test_the_train_component_spans_hosts():
    assert Path(run("train", trainer="line_model:count_hosts", hosts=2)["model"], "hosts").read_text() == "2"


def test_a_trainer_that_saves_nothing_is_told_where_to():
    assert "TUNELINE_OUTPUT_DIR" in run("train", code=1, trainer="true")


def test_a_sweep_gives_the_winner_and_every_result():
    outputs = run("sweep", command=PRINT_LOSS, args='{"x": [3, 1.0, 2]}', minimize="loss")
    assert (json.dumps(outputs["params"]), outputs["metrics"]) == ('{"x": 1.0}', {"loss": 1.0})
    assert [result["metrics"]["loss"] for result in json.loads(outputs["results"])] == [3, 1, 2]


def test_an_existing_experiment_gives_its_typed_result():
    handle = tuneline.tune_async(PRINT_LOSS, {"x": tuneline.Int(4, 5)}, minimize="loss", algorithm="grid")
    outputs = run("experiment_result", name=handle.id)
    assert (json.dumps(outputs["params"]), outputs["objective"]) == ('{"x": 4}', 4)


@pytest.mark.parametrize(("initial", "first"), [(0.123, True), (7.0, False)])
def test_tuning_starts_from_given_parameters_if_they_lie_in_the_space(initial, first):
    search = SEARCH.replace("grid", "random").replace("slope", "x").replace("error", "loss")
    search = search.replace(
        'discrete, feasibleSpace: {list: ["2.0", "3.5"]}', "double, feasibleSpace: {min: 0, max: 1}"
    )
    start = json.dumps({"x": initial, "not_searched": 1})
    outputs = run("tune", experiment=search, trainer=PRINT_LOSS, initial=start, max_trials=1)
    assert (outputs["params"]["x"] == initial) is first


def test_tuning_goes_on_with_an_earlier_search_under_a_lease_and_is_safe_to_repeat(backend):
    search = WIDE.replace("slope", "x").replace("error", "loss")
    first = run("tune", experiment=search, trainer=PRINT_LOSS, max_trials=1)["experiment_id"]
    handle = tuneline.attach(first)
    (before,), lapses = handle.status().tasks, handle.folder.lease().time

    refusal = run("tune", code=2, experiment=search.replace("max: 9", "max: 8"), resume=first, score="last")
    assert "another space, score" in refusal
    for experiment in (search, ""):
        outputs = run("tune", experiment=experiment, resume=first, max_trials=3)
        trials = handle.status().tasks
        assert (outputs["experiment_id"], len(trials), trials[0]) == (first, 3, before)
        assert outputs["objective"] == min(trial.params["x"] for trial in trials)
    assert handle.folder.lease().time > lapses


def test_without_a_trainer_the_experiments_own_trial_runs():
    Path("toy.yaml").write_text(cli("render", "random", "--set", "command=echo loss={lr} {momentum}").stdout)
    outputs = run("tune", experiment="toy.yaml", max_trials=1)
    assert outputs["objective"] == outputs["params"]["lr"]
