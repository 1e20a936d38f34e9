"""The driver and a search's trials, talking to each other."""

import datetime
import math
import os
import re
import sys
from pathlib import Path

import pytest
import stepping
import yaml
from helpers import cli, cli_json, eventually, kill, processes_of
from made import HALVING, LEVELS, doubts

import tuneline
from tuneline import Choice, Float
from tuneline.reports import write_report


def steps_run(search, trial):
    return [int(step) for step in re.findall(r"ran (\d+)", search.logs(trial))]


def hold_second(level, release):
    while level == 1 and not Path(release).exists():
        stepping.time.sleep(0.05)
    stepping.train(level)


@pytest.mark.parametrize("roles", [["driver"], ["driver", "runner", "child"]])
def test_a_paused_trial_goes_on_from_its_step_after_the_driver_is_killed(workspace, roles):
    release = workspace / "release"
    search = tuneline.tune_async(hold_second, LEVELS, fixed={"release": str(release)}, **HALVING)
    eventually(lambda: [task.state for task in search.status().tasks] == ["PENDING", "RUNNING"])
    paused = search.status().tasks[0]
    assert (paused.reason, paused.step, steps_run(search, 0)) == ("Paused", 2, [1, 2])
    assert search.status().reason is None, "a pause is not a stall"

    kill(search.id, *roles)
    eventually(lambda: search.status().reason == "DriverStopped")
    release.touch()
    result = tuneline.attach(search.id).wait()

    assert (result.params, result.trials[0].attempts) == ({"level": 0.0}, 2)
    assert [steps_run(search, trial) for trial in range(4)] == [list(range(1, 9)), [1, 2], [1, 2], [1, 2]]


def test_a_seeded_search_keeps_to_its_budget_and_repeats_exactly():
    def search():
        options = {
            "trial_steps": 8,
            "max_total_steps": 30,
            "seed": 3,
            "max_concurrent": 1,
            "reuse_workers": True,
        }
        handle = tuneline.tune_async(stepping.train, {"level": Float(0, 1)}, minimize="loss", **options)
        trials = handle.wait().trials
        assert handle.status().reason == "MaxStepsReached"
        assert all(steps_run(handle, each.index) == list(range(1, each.steps + 1)) for each in trials)
        return [(trial.params, trial.state, trial.steps) for trial in trials]

    first = search()
    assert 8 < sum(steps for *_, steps in first) <= 30 and len(first) > 30 / 8
    assert ("SUCCEEDED", 8) in [each[1:] for each in first]
    assert search() == first


@pytest.mark.parametrize(
    ("habit", "words"), [({"saves": False}, "saves no checkpoint"), ({"loads": False}, "started again")]
)
def test_a_trainer_that_cannot_resume_is_warned_of_once(habit, words):
    result = tuneline.tune(stepping.train, LEVELS, fixed=habit, **HALVING)
    assert (result.params, result.trials[0].state) == ({"level": 0.0}, "SUCCEEDED")
    assert result.trials[0].curves["loss"] == [(step, 1 / step) for step in range(1, 9)]
    assert [trial.steps for trial in result.trials[1:]] == [2, 2, 2]
    assert len(doubts(result)) == 1 and words in doubts(result)[0]


def test_a_command_that_only_prints_is_stopped_by_a_signal():
    Path("train.py").write_text(
        "import sys, time\nlevel = float(sys.argv[1])\nfor step in range(1, 9):\n"
        "    print(f'loss={level + 1 / step}', flush=True)\n    time.sleep(600 * (level > 0 and step == 2))\n"
    )
    result = tuneline.tune([sys.executable, "train.py", "{level}"], LEVELS, **HALVING)
    assert [(trial.state, trial.steps) for trial in result.trials] == [
        ("SUCCEEDED", 8),
        *[("EARLY_STOPPED", 2)] * 3,
    ]
    assert len(doubts(result)) == 1 and "only prints" in doubts(result)[0]


def test_steps_that_cannot_be_seen_or_do_not_fit_are_warned_of():
    assert "only returns loss" in doubts(tuneline.tune(lambda level: level, LEVELS, **HALVING))[0]
    result = tuneline.tune(stepping.train, LEVELS, fixed={"steps": 20}, **HALVING)
    assert "goes on past trial_steps=8" in doubts(result)[0] and result.params == {"level": 0.0}
    assert "missing from its outputs" in doubts(result)[1]
    too_quick_to_stop = tuneline.tune("printf 'loss={level}\\n%.0s' 1 2 3", LEVELS, max_trials=1, **HALVING)
    assert "only prints" in doubts(too_quick_to_stop)[0]


def test_a_running_trial_shows_its_metrics_everywhere(workspace):
    release = str(workspace / "release")
    search = tuneline.tune_async(
        stepping.until_told, {"release": Choice([release])}, minimize="loss", max_trials=1
    )
    eventually(lambda: [task.step for task in search.status().tasks] == [20])

    [trial] = cli_json("status", search.id)["trials"]
    assert (trial["state"], trial["metrics"]["loss"]) == ("RUNNING", 0.25)
    assert "loss=0.25" in cli("status", search.id).stdout
    assert search.result().trials[0].curves["loss"] == [(10, 0.5), (20, 0.25)]
    assert re.search(r'"x": ?\[10, ?20\]', write_report(search, "report.html").read_text())
    search.cancel()
    eventually(lambda: not processes_of(search.id))


def scored(name):
    for step, loss in enumerate({"early": [0.1, 0.9, 0.8], "late": [0.9, 0.6, 0.4], "even": [0.5] * 3}[name]):
        tuneline.report(step=step, loss=loss)


@pytest.mark.parametrize(("score", "winner"), [(None, "early"), ("last", "late"), ("mean", "even")])
def test_score_chooses_which_value_counts(score, winner):
    space = {"name": Choice(["early", "late", "even"])}
    result = tuneline.tune(scored, space, minimize="loss", algorithm="grid", score=score)
    assert result.params == {"name": winner}
    assert ["before any training" in warning for warning in doubts(result)] == [True] * (score is None)


@pytest.mark.parametrize(
    ("trainer", "words"),
    [
        (lambda x: 1.0, "Every trial has the same loss"),
        (lambda x: x, "bound of the space: x=0"),
        (lambda x: abs(x - 1), ""),
    ],
)
def test_a_doubtful_winner_is_warned_of(trainer, words):
    result = tuneline.tune(trainer, {"x": tuneline.Int(0, 2)}, minimize="loss", algorithm="grid")
    assert [words in warning for warning in doubts(result)] == [True] * bool(words)
    assert cli_json("status", result.id)["warnings"] == result.warnings
    assert words in cli("status", result.id).stderr
    assert words in write_report(tuneline.attach(result.id), "report.html").read_text()


def test_a_goal_and_a_limit_of_failures_end_a_search():
    space, options = (
        {"x": tuneline.Int(0, 9)},
        {"algorithm": "grid", "max_concurrent": 1, "reuse_workers": True},
    )
    result = tuneline.tune(lambda x: x, space, maximize="score", goal=2, **options)
    assert (result.status.reason, len(result.trials)) == ("GoalReached", 3)
    with pytest.raises(
        tuneline.ExperimentFailed, match="2 failed, which is all that max_failed_trials allows"
    ):
        tuneline.tune(lambda x: 1 / 0, space, maximize="score", max_failed_trials=2, **options)


def test_a_fixed_value_that_a_command_never_gets_is_warned_of():
    result = tuneline.tune(
        "echo loss={x}", {"x": Choice([1])}, minimize="loss", algorithm="grid", fixed={"epochs": 3}
    )
    assert len(doubts(result)) == 1 and "no {epochs}" in doubts(result)[0]


def test_a_winner_that_the_budget_cut_short_says_so():
    options = {"minimize": "loss", "algorithm": "grid", "max_total_steps": 5, "max_concurrent": 1}
    result = tuneline.tune(stepping.train, LEVELS, **options)
    assert [(trial.steps, trial.message) for trial in result.trials] == [
        (5, "The search's max_total_steps ran out.")
    ]
    assert "stopped at step 5" in doubts(result)[0]


def late_objective(level):
    for step in range(1, 9):
        tuneline.report(step=step, train_loss=1 / step)
    tuneline.report(loss=level)


def test_an_objective_that_misses_the_steps_is_warned_of_and_a_misspelt_one_ends_the_search_soon():
    assert "other steps before its first loss" in doubts(tuneline.tune(late_objective, LEVELS, **HALVING))[0]
    with pytest.raises(tuneline.ExperimentFailed, match="The first 3 trials all failed"):
        tuneline.tune(
            late_objective, {"level": Float(0, 1)}, minimize="los", max_total_steps=99, max_concurrent=1
        )


def test_a_first_point_outside_the_space_warns_and_a_stray_fixed_name_is_refused():
    options = {"minimize": "loss", "max_trials": 1, "algorithm": "random"}
    result = tuneline.tune(lambda x: x, {"x": Float(0, 1)}, initial={"x": 5}, **options)
    assert "x=5.0 is outside" in doubts(result)[0]
    assert tuneline.reports.write_report(result, "new/report.html").exists()
    with pytest.raises(tuneline.InputError, match="takes no 'z'"):
        tuneline.tune(lambda x: x, {"x": Float(0, 1)}, fixed={"z": 5}, **options)
    for wrong in (
        lambda: result.download(3),
        lambda: result.bind(3),
        lambda: tuneline.reports.write_csv(result.id, 3),
    ):
        with pytest.raises(tuneline.InputError):
            wrong()


def test_a_line_that_names_the_objective_and_cannot_be_read_is_quoted():
    with pytest.raises(tuneline.ExperimentFailed, match="such as 'val loss 1', give metric_pattern"):
        tuneline.tune("echo val loss {x}", {"x": Choice([1])}, minimize="val_loss", algorithm="grid")


def test_a_base_configuration_reaches_its_file_with_its_types():
    base = {"weights": {0: 1.0, 1: 5.0}, "clip": math.inf, "since": datetime.date(2020, 1, 2)}
    options = {"minimize": "loss", "algorithm": "grid", "fixed": base}
    result = tuneline.tune(
        ["sh", "-c", 'cp "$0" "$TUNELINE_OUTPUT_DIR"; echo loss=1', "{*.yaml}"], {"x": Choice([1])}, **options
    )
    assert yaml.safe_load((result.download() / "params.yaml").read_text()) == base | {"x": 1}
    with pytest.raises(tuneline.InputError, match="would get the key 0 as text"):
        tuneline.map("cat {*.yaml}", [base])


def overfitting(x):
    saved = Path(os.environ["TUNELINE_CHECKPOINT_DIR"], "step")
    for step in range(int(saved.read_text()) + 1 if saved.exists() else 1, 17):
        saved.write_text(str(step))
        tuneline.report(step=step, loss=1 - x + max(0, x - 0.3) * (step - 1))


def test_halving_goes_by_the_score():
    options = {
        "trial_steps": 16,
        "max_total_steps": 160,
        "seed": 0,
        "max_concurrent": 1,
        "reuse_workers": True,
    }
    result = tuneline.tune(overfitting, {"x": Float(0, 1)}, minimize="loss", score="last", **options)
    assert result.objective.value < 1


def slow_to_start(x):
    stepping.time.sleep(0.25)
    stepping.train(x, steps=128)


def test_a_trial_is_finished_although_time_is_too_short_to_fill_the_rungs():
    # The four rungs would finish one in 256, and the time starts 120 at most. The goal only ends the test.
    options = {
        "trial_steps": 128,
        "min_trial_steps": 1,
        "max_duration": "30s",
        "goal": 2,
        "max_concurrent": 1,
    }
    result = tuneline.tune(slow_to_start, {"x": Float(0, 1)}, minimize="loss", **options)
    assert result.status.reason == "GoalReached"


def hold_best_half_way(level, release):
    stepping.train(level, steps=4)
    while level == 0 and not Path(release).exists():
        stepping.time.sleep(0.05)
    stepping.train(level)


def test_a_better_trial_that_time_cuts_off_is_named_and_a_resume_finishes_it(workspace):
    # The first four fill a rung, so that one of them is finished before the best starts.
    release, levels = workspace / "release", {"level": Choice([1.0, 2.0, 3.0, 4.0, 0.0])}
    options = {"fixed": {"release": str(release)}, "max_duration": "10s"} | HALVING
    search = tuneline.tune_async(hold_best_half_way, levels, **options)
    result = search.wait()

    [warning] = doubts(result)
    assert result.params == {"level": 1.0}
    assert f"{search.id}-4 (level=0)" in warning and "step 4 of 8 it had loss=0.25" in warning

    release.touch()
    result = search.resume(max_duration="10m").wait()
    assert (result.params, doubts(result)) == ({"level": 0.0}, [])
