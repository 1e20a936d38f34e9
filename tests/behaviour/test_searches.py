"""Searches, on both engines: the embedded one on each backend, and Katib, doubled or real.

Katib tries a grid's points in any order, so no test here depends on the order.
"""

import json
from pathlib import Path

import pytest
import tasks
import trainers
from helpers import REPO
from katib_bench import LIMIT, UNPRIVILEGED, container_of, experiment, states
from katib_fixtures import KATIBS

import tuneline
from tuneline import Choice, State

PROJECT = REPO / "tests" / "support" / "project"
EMBEDDED = ["embedded_local", pytest.param("embedded_kubernetes", marks=pytest.mark.cluster)]


@pytest.fixture(params=[*EMBEDDED, *KATIBS], autouse=True)
def katib(request, workspace):
    """Runs a test on each engine. Gives Katib's bench, or None on the embedded engine."""
    if request.param == "embedded_kubernetes":
        request.getfixturevalue("nothing_left")
    return None if request.param.startswith("embedded") else request.getfixturevalue(request.param)


@pytest.fixture
def grid(katib):
    """Makes a hand-written Experiment that the engine's namespace admits."""

    def make(*args, **spec):
        manifest = experiment(*args, **spec)
        container_of(manifest).update({} if katib else {"securityContext": UNPRIVILEGED})
        return manifest

    return make


def submit(manifest):
    return tuneline.KatibController().submit(manifest)


def failure(handle):
    with pytest.raises(tuneline.ExperimentFailed) as caught:
        handle.wait(LIMIT)
    return caught.value


def test_a_function_gets_awkward_values_and_data_unchanged(katib):
    values = ['say "hi" \\ $(HOME) $$ `id`; exit 3\n é', "", {"layers": [64, None], "on": True}]
    Path("data.txt").write_text("rows")
    handle = tuneline.tune_async(
        trainers.echo,
        {"value": Choice(values)},
        fixed={"data": tuneline.Data("data.txt")},
        maximize="score/val",
        algorithm="grid",
        max_concurrent=3,
        code_dir=PROJECT,
    )
    result = handle.wait(LIMIT)
    assert result.status.counts[State.SUCCEEDED] == 3
    tried = {trial.name: json.dumps(trial.params["value"]) for trial in result.trials}
    assert sorted(tried.values()) == sorted(map(json.dumps, values))
    for name, value in tried.items():
        assert f"got {value}\n" in handle.logs(name)
    seen = json.loads((result.download() / "seen.json").read_text())
    assert (seen["value"], seen["data"]) == (values[0], "rows") and result.params == {"value": values[0]}
    if katib:
        assert katib.get(handle.id)["status"]["currentOptimalTrial"]["bestTrialName"] == result.best_trial


def test_a_function_gets_typed_values_and_the_winners_outputs_are_kept():
    space = {"x": Choice([0.3, 2.0]), "kind": Choice([{"a": "$(x) 'y'"}])}
    result = tuneline.tune(tasks.bowl, space, fixed={"units": 2}, minimize="loss", algorithm="grid")
    assert result.params == {"x": 0.3, "kind": {"a": "$(x) 'y'"}}
    assert (result.objective.name, result.objective.value) == ("loss", 2.0)
    assert (result.download() / "params.txt").read_text() == repr((0.3, 2, {"a": "$(x) 'y'"}))


def test_a_command_takes_all_its_values_and_is_judged_by_what_it_prints():
    space = {"fast": Choice([False, True]), "model.box": Choice([[-2e-5, 3]]), "shift": Choice([-1e-5])}
    result = tuneline.tune_async(
        "python3 takes_flags.py {*.yaml} {*}",
        space,
        fixed={"norm": False},
        minimize="loss",
        algorithm="grid",
        code_dir=PROJECT / "scripts",
    ).wait(LIMIT)
    assert sorted(trial.metrics["loss"] for trial in result.trials) == [0.25, 0.5]
    assert result.params["fast"] is True
    assert ["Train loss: 0.01" in warning for warning in result.warnings] == [True]


def test_a_function_that_falls_behind_is_stopped_early():
    result = tuneline.tune(
        trainers.slow_unless_first,
        {"x": tuneline.Int(1, 2)},
        minimize="loss",
        algorithm="grid",
        max_concurrent=1,
        early_stopping={"min_trials_required": 1, "start_step": 2},
        code_dir=PROJECT,
    )
    seen = [(trial.state, trial.metrics["loss"]) for trial in result.trials]
    assert seen == [(State.SUCCEEDED, 1.0), (State.EARLY_STOPPED, 9.0)]


def test_each_trial_has_its_own_log_and_a_failed_one_never_wins(grid):
    script = "echo trying $(X); case $X in 3) echo broken; exit 7;; esac; echo loss=0.$X"
    handle = submit(grid("mixed", script, ["1", "2", "3"], maxFailedTrialCount=3))
    result = handle.wait(LIMIT)
    trials = {trial.params["x"]: trial for trial in result.trials}
    assert (result.params, result.objective.value) == ({"x": 1}, 0.1)
    assert handle.logs(trials[2].name) == "trying 2\nloss=0.2\n"
    assert (trials[3].state, trials[3].exit_code) == (State.FAILED, 7)
    assert trials[3].message == "It exited with code 7: broken"


def test_a_grid_of_doubles_has_exact_points(grid):
    """Katib's own stepping ends this grid at 0.30000000000000004."""
    space = {"min": "0.1", "max": "0.3", "step": "0.1"}
    parameters = [{"name": "x", "parameterType": "double", "feasibleSpace": space}]
    objective = {"type": "maximize", "objectiveMetricName": "loss"}
    manifest = grid("exact", "echo loss=$X", "abc", parameters=parameters, objective=objective)
    result = submit(manifest).wait(LIMIT)
    assert (result.params, result.objective.name, result.objective.value) == ({"x": 0.3}, "loss", 0.3)
    assert states(result.trials) == dict.fromkeys([0.1, 0.2, 0.3], State.SUCCEEDED)


def test_the_goal_stops_the_running_trials(grid, katib):
    objective = {"type": "minimize", "objectiveMetricName": "loss", "goal": 0.15}
    result = submit(grid("goal", "echo loss=0.$X; [ $X = 1 ] || sleep 600", objective=objective)).wait(LIMIT)
    assert (result.status.reason, result.params) == ("GoalReached", {"x": 1})
    assert states(result.trials) == {1: State.SUCCEEDED, 2: State.CANCELLED}
    if katib:
        katib.soon(lambda: not katib.running("goal"))
        assert katib.get("goal"), "it stays for the UI"


def test_nan_fails_its_trial_and_never_wins(grid):
    result = submit(grid("nan", "[ $X = 1 ] && echo loss=nan || echo loss=0.$X")).wait(LIMIT)
    assert result.params == {"x": 2}
    assert {trial.params["x"]: trial.reason for trial in result.trials} == {1: "NonFiniteMetric", 2: None}


def test_a_search_whose_trials_all_fail_shows_their_last_words(grid):
    error = failure(submit(grid("failing", "echo out of cheese; exit 3")))
    assert error.reason == "NoUsableTrial" and "exited with code 3: out of cheese" in str(error)
    assert [(trial.exit_code, trial.log_tail) for trial in error.result.trials] == [(3, "out of cheese")] * 2


def test_a_metric_that_is_never_printed_is_named_beside_those_that_are(grid):
    error = failure(submit(grid("silent", "echo val_loss=0.3 acc=1", ["1"])))
    assert error.reason == "NoUsableTrial"
    assert "never printed loss=NUMBER. The metrics that it did print: acc, val_loss." in str(error)
    assert error.result.trials[0].log_tail == "val_loss=0.3 acc=1"


def test_the_failure_budget_ends_the_search(grid):
    manifest = grid("budget", "exit $X", ["1", "2", "3"], maxFailedTrialCount=2, parallelTrialCount=1)
    error = failure(submit(manifest))
    assert (error.reason, len(error.result.trials)) == ("TooManyFailures", 2)
