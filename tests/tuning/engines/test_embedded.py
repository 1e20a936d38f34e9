"""The embedded engine, with hand-written Experiments and with Python spaces."""

import json
from dataclasses import dataclass
from pathlib import Path

import pytest
import tasks
from helpers import cli, cli_json, eventually, processes_of

import tuneline
from tuneline import Choice, Float, Int


def listed(name, *values, kind="categorical"):
    return {"name": name, "parameterType": kind, "feasibleSpace": {"list": list(values)}}


def experiment(script, parameters, container=None, references=(), **spec):
    """A grid search whose trial is a shell script, in which `<x>` stands for a parameter."""
    pairs = [*((each["name"].lstrip("-"), each["name"]) for each in parameters), *references]
    for name, _ in pairs:
        script = script.replace(f"<{name}>", f"${{trialParameters.{name}}}")
    container = {"name": "main", "image": "any", "command": ["sh", "-c", script], **(container or {})}
    pod = {"spec": {"restartPolicy": "Never", "containers": [container]}}
    template = {
        "primaryContainerName": "main",
        "trialParameters": [{"name": name, "reference": reference} for name, reference in pairs],
        "trialSpec": {"apiVersion": "batch/v1", "kind": "Job", "spec": {"template": pod}},
    }
    defaults = {
        "objective": {"type": "minimize", "objectiveMetricName": "loss"},
        "algorithm": {"algorithmName": "grid"},
        "maxTrialCount": len(parameters[0]["feasibleSpace"].get("list", [])),
        "parallelTrialCount": 1,
        "parameters": parameters,
        "trialTemplate": template,
    }
    header = {"apiVersion": "kubeflow.org/v1beta1", "kind": "Experiment", "metadata": {"name": "test"}}
    return header | {"spec": defaults | spec}


def run(manifest, **options):
    return tuneline.KatibController().submit(manifest, **options).wait()


def test_the_command_line_runs_an_unchanged_experiment():
    lr = {
        "name": "lr",
        "parameterType": "double",
        "feasibleSpace": {"min": "0.1", "max": "0.3", "step": "0.1"},
    }
    manifest = experiment(
        "echo loss=9; echo loss=-<lr> acc=1; echo loss=5 acc=2; echo $(GREETING) <batch_size> <tag> <trial>",
        [lr, listed("--batch_size", "32", kind="discrete"), listed("tag", "007")],
        {"env": [{"name": "WHO", "value": "you"}, {"name": "GREETING", "value": "hi-$(WHO)"}]},
        [("trial", "${trialSpec.Name}")],
        maxTrialCount=3,
        parallelTrialCount=2,
        objective={"type": "minimize", "objectiveMetricName": "loss", "additionalMetricNames": ["acc"]}
        | {"metricStrategies": [{"name": "acc", "value": "latest"}]},
    )
    Path("e.yaml").write_text(json.dumps(manifest))
    document = cli_json("tune", "e.yaml")
    assert json.dumps(document["params"]) == '{"lr": 0.3, "batch_size": 32, "tag": "007"}'
    assert (document["objective"]["name"], document["objective"]["value"]) == ("loss", -0.3)
    assert document["trials"][2]["metrics"] == {"loss": -0.3, "acc": 2}
    assert f"hi-you 32 007 {document['best_trial']}\n" in cli("logs", "test", "--trial", "2").stdout
    assert [(each["id"], each["kind"]) for each in cli_json("list")["runs"]] == [
        (document["id"], "experiment")
    ]
    assert tuneline.KatibController().wait("test").params == document["params"]


def test_a_spoilt_objective_fails_its_trial_and_never_wins():
    result = run(experiment("echo loss=-5; echo loss=<x>", [listed("x", "nan", "-inf", "'", "1", "-1e999")]))
    assert [trial.state for trial in result.trials] == ["FAILED"] * 3 + ["SUCCEEDED", "FAILED"]
    assert result.params == {"x": "1"}


def test_no_usable_trial_is_a_failure_that_shows_the_log():
    Path("e.yaml").write_text(json.dumps(experiment("echo val_los=<x>", [listed("x", "1", "2")])))
    output = cli("tune", "e.yaml", code=1).stdout
    assert "2 x NoMetric" in output and "did print: val_los" in output and "| val_los=1" in output


def test_the_goal_stops_the_other_trials():
    objective = {"type": "minimize", "objectiveMetricName": "loss", "goal": 0.5}
    manifest = experiment(
        "sleep <x>; echo loss=<x>",
        [listed("x", "600", "0", "601")],
        objective=objective,
        parallelTrialCount=2,
    )
    result = run(manifest)
    assert (result.status.reason, [trial.state for trial in result.trials]) == (
        "GoalReached",
        ["CANCELLED", "SUCCEEDED"],
    )
    eventually(lambda: not processes_of(result.id))


def test_max_duration_returns_the_best_so_far():
    result = run(experiment("sleep <x>; echo loss=<x>", [listed("x", "0", "600")]), max_duration="8s")
    assert (result.status.reason, result.params) == ("MaxDurationReached", {"x": 0})


def test_trials_that_the_end_of_a_search_stops_are_not_shown_as_preempted():
    # The second is slow to stop, so the run's state is published in between.
    script = "trap 'sleep <x>; exit 143' TERM; sleep 600 & wait"
    manifest = experiment(script, [listed("x", "0", "3")], parallelTrialCount=2)
    search, reasons = tuneline.KatibController().submit(manifest, max_duration="4s"), set()
    search.follow(progress=lambda status: reasons.update(task.reason for task in status.tasks))
    assert reasons - {None} == {"MaxDurationReached"}


@pytest.mark.parametrize(
    ("script", "source"),
    [
        ("echo loss=<x> >/var/log/katib/metrics.log; echo loss=0", {}),
        (
            """echo '{"loss": "<x>"}' >/no/m.json; echo junk >>/no/m.json""",
            {"path": "/no/m.json", "format": "JSON"},
        ),
        (
            "echo '{name: loss, value: <x>}' >/no/m",
            {"path": "/no/m", "filter": r"name: (\w+), value: ([\d.]+)"},
        ),
    ],
)
def test_file_collectors(script, source):
    collector = {"collector": {"kind": "File"}}
    if source:
        collector["source"] = {
            "fileSystemPath": {"kind": "File", "path": source["path"], "format": source.get("format", "TEXT")}
        }
    if "filter" in source:
        collector["source"]["filter"] = {"metricsFormat": [source["filter"]]}
    result = run(
        experiment(script, [listed("x", "2", "1")], metricsCollectorSpec=collector, parallelTrialCount=2)
    )
    assert [trial.metrics for trial in result.trials] == [{"loss": 2}, {"loss": 1}]


def test_what_it_cannot_run_is_refused_by_name():
    error = cli_json("tune", "pbt", code=2)["error"]
    assert error["reason"] == "Unsupported" and "pbt" in error["message"]
    with pytest.raises(tuneline.InputError, match="the Push metrics collector"):
        run(experiment("echo <x>", [listed("x", "1")], metricsCollectorSpec={"collector": {"kind": "Push"}}))
    assert cli_json("list") == {"runs": []}


def test_median_stop_ends_processes():
    space, rule = {"level": Choice([1.0, 2.0, 9.0, 0.5])}, {"min_trials_required": 2, "start_step": 3}
    result = tuneline.tune(
        tasks.curve, space, minimize="loss", algorithm="grid", max_concurrent=1, early_stopping=rule
    )
    assert [trial.state for trial in result.trials] == [
        "SUCCEEDED",
        "SUCCEEDED",
        "EARLY_STOPPED",
        "SUCCEEDED",
    ]
    assert result.objective.value == 0.47


def test_a_command_initial_points_and_binding():
    @dataclass
    class Config:
        learning_rate: float
        n: str

    space = {"learning-rate": Float(0.1, 1), "n": Int(1, 9)}
    initial = {"learning-rate": 0.1, "n": 3}
    result = tuneline.tune(
        "echo loss={learning-rate} n={n}", space, minimize="loss", max_trials=3, initial=initial
    )
    assert result.params == initial
    assert result.bind(Config) == Config(0.1, "3")
    assert "learning-rate=0.1" in result._repr_html_()


def test_hyperband_gives_the_best_trials_larger_budgets():
    epochs = {"name": "epochs", "parameterType": "int", "feasibleSpace": {"min": "1", "max": "1"}}
    x = {"name": "x", "parameterType": "double", "feasibleSpace": {"min": "0", "max": "1"}}
    settings = [
        {"name": n, "value": v} for n, v in {"resource_name": "epochs", "eta": "2", "r_l": "4"}.items()
    ]
    algorithm = {"algorithmName": "hyperband", "algorithmSettings": settings}
    manifest = experiment(
        "echo loss=<x> <epochs>", [x, epochs], algorithm=algorithm, maxTrialCount=50, parallelTrialCount=4
    )
    trials = run(manifest).trials
    budgets = {}
    for trial in trials:
        budgets.setdefault(trial.params["x"], []).append(trial.params["epochs"])
    assert sorted(budgets.values()) == [[1], [1], [1, 2], [1, 2, 4], [2], [2, 4], [2, 4], [4], [4], [4]]
    assert budgets[min(trial.params["x"] for trial in trials[:4])] == [1, 2, 4]


def test_an_edit_does_not_reach_a_hand_written_trial(tmp_path):
    Path("loss.txt").write_text("loss=1\n")
    script = f"until [ -e {tmp_path}/edited ]; do sleep 0.05; done; echo <x>; cat loss.txt"
    handle = tuneline.KatibController().submit(experiment(script, [listed("x", "a", "b")]))
    Path("loss.txt").write_text("loss=2\n")
    (tmp_path / "edited").touch()
    assert [trial.metrics["loss"] for trial in handle.wait().trials] == [1, 1]
