"""The objective is the number that the user meant, through real processes."""

import sys
from pathlib import Path

import pytest
from helpers import cli_json
from katib_bench import LIMIT, experiment

import tuneline
from tuneline import Choice, State


def grid(trainer, values, **options):
    return tuneline.tune(trainer, {"x": Choice(values)}, algorithm="grid", **options)


def test_each_source_outranks_those_below_it():
    def train(x):
        if x >= 3:
            tuneline.report(loss=3)
        if x >= 2:
            print("loss=2")
        print("loss: 1")
        sys.stderr.write("\r1it [00:00, 9.1it/s, loss=0.5]\n")
        return 4 if x == 4 else None

    result = grid(train, [1, 2, 3, 4], minimize="loss")
    assert [trial.metrics["loss"] for trial in result.trials] == [
        trial.params["x"] for trial in result.trials
    ]
    assert result.warnings == []


def test_a_printed_configuration_crowds_nothing_out():
    def train(x):
        print(*(f"a{index}={index} b{index}: {index}" for index in range(150)), sep=", ")
        print(f"Loss: {x}")
        tuneline.report(f1=0.8)
        return {"accuracy": 0.9}

    metrics = grid(train, [2], minimize="loss").trials[0].metrics
    assert (metrics["loss"], metrics["f1"], metrics["accuracy"]) == (2, 0.8, 0.9)


def test_a_returned_tuple_fails_and_is_not_replaced_by_a_stale_line():
    def train(x):
        print("loss=0.9")
        return (0.2, "history") if x else 0.95

    result = grid(train, [0, 1], minimize="loss")
    (failed,) = (trial for trial in result.trials if trial.state is State.FAILED)
    assert result.params == {"x": 0}
    assert "(0.2, 'history')" in failed.message


@pytest.mark.parametrize(("score", "winner", "value"), [("best", 1, 1), ("last", 0, 0.75), ("mean", 1, 0.75)])
def test_score_says_which_value_counts(score, winner, value):
    def train(x):
        for accuracy in [1, 0.5] if x else [0.25, 0.75]:
            print({"accuracy": accuracy})

    result = grid(train, [0, 1], maximize="accuracy", score=score)
    assert (result.params["x"], result.objective.value) == (winner, value)


def test_the_command_line_shows_each_doubt_with_its_line():
    lines = r"line=loss=1\,234.5,train loss=0.1\nval loss=0.5,loss=1.2k"
    document = cli_json("map", "--minimize", "loss", "--", "printf", "{line}", ":::", lines)
    assert [task["metrics"].get("loss") for task in document["tasks"]] == [1234.5, 0.5, None]
    assert [len(task["warnings"]) for task in document["tasks"]] == [0, 1, 1]
    for line in ['"train loss=0.1"', '"loss=1.2k"']:
        assert any(line in warning for warning in document["warnings"])


def test_a_pattern_replaces_the_printed_forms():
    options = ["--minimize", "loss", "--metric-pattern", r"error is (\S+)"]
    document = cli_json("map", *options, "--", "echo", "loss=0 error is {x}", ":::", "x=2,1e-3")
    assert [task["metrics"] for task in document["tasks"]] == [{"loss": 2}, {"loss": 0.001}]


def test_halving_compares_validation_lines_and_not_the_batches_before_them():
    # By its batches the last trial is the worst, and would be stopped before its first validation.
    Path("train.py").write_text(
        "import sys, time\n"
        "x = int(sys.argv[1])\n"
        "for epoch in range(4):\n"
        "    print(*[f'train loss={x}'] * 5, sep='\\n', flush=True)\n"
        "    time.sleep(0.2)\n"
        "    print(f'val loss={10 - x - epoch / 10}', flush=True)\n"
    )
    options = {"trial_steps": 4, "max_concurrent": 1, "initial": [{"x": 1}, {"x": 2}, {"x": 3}]}
    result = grid("python3 train.py {x}", [1, 2, 3], minimize="loss", **options)
    assert (result.params, result.objective.value) == ({"x": 3}, 6.7)


def test_an_experiment_s_filter_that_cuts_a_number_short_is_doubted():
    result = tuneline.KatibController().submit(experiment("cut", "echo loss=1,234.5", ["1"])).wait(LIMIT)
    assert result.objective.value == 1
    assert any('"loss=1,234.5"' in warning for warning in result.warnings)
