"""What `when`, `objectives`, `constraints` and `warm_start` refuse, and what they warn about."""

import goals
import pytest

import tuneline
from tuneline import Choice, ExperimentFailed, InputError, Int
from tuneline.tuning.goals import read_constraint

SIZES = {"size": Int(1, 2)}
BOTH = {"accuracy": "maximize", "seconds": "minimize"}
OPTIONAL = SIZES | {"wasteful": Choice([True], when={"size": 2})}
REQUIRED = {"wasteful": Choice([False, True]), "size": Int(1, 2, when={"wasteful": True})}


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("megabytes<=50", ["megabytes <= 50"]),
        (" 5e1 > val/size.mb ", ["val/size.mb < 50"]),
        ("-1 < gap ≤ 1_000", ["gap > -1", "gap <= 1000"]),
    ],
)
def test_a_constraint_is_read(text, meant):
    assert list(map(str, read_constraint(text))) == meant


@pytest.mark.parametrize(
    "text",
    [
        "a",
        "a == 1",
        "a <= b",
        "1 < 2",
        "a <= 50MB",
        "a + b < 1",
        "a < 1e999",
        "a < 1 < b",
        "a < 1, b < 2",
        "exit() < 1",
    ],
)
def test_anything_else_is_refused(text):
    with pytest.raises(InputError, match="cannot be read"):
        read_constraint(text)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"objectives": {"accuracy": "max"}}, "Give metrics and their directions"),
        ({"objectives": BOTH, "minimize": "seconds"}, "objectives begins with 'accuracy'"),
        ({"objectives": BOTH, "algorithm": "cmaes"}, "cmaes sees one objective"),
        ({"objectives": BOTH, "early_stopping": True}, "Use trial_steps instead"),
        ({"objectives": BOTH, "constraints": ["size < 2"]}, "names a parameter"),
        ({"objectives": BOTH, "space": REQUIRED}, "Give it a default, as in size=None"),
        ({"objectives": BOTH, "space": REQUIRED, "initial": {"size": 1}}, "size is active only when"),
        (
            {"maximize": "accuracy", "space": OPTIONAL, "engine": "katib"},
            "Katib cannot leave a parameter out",
        ),
        ({"objectives": BOTH, "warm_start": 7}, "Give an earlier search's id"),
    ],
)
def test_what_cannot_be_done_is_refused_before_anything_is_stored(options, said):
    with pytest.raises(InputError, match=said):
        tuneline.tune(goals.trades, **{"space": SIZES, "max_trials": 2} | options)
    assert tuneline.list_runs() == []


def test_if_no_trial_is_feasible_the_search_fails_and_names_the_nearest():
    options = {"objectives": BOTH, "constraints": ["megabytes <= 5"], "goal": 0.1, "algorithm": "grid"}
    with pytest.raises(ExperimentFailed, match=r"nearest is none-0, with megabytes=10 \(size=1\)") as raised:
        tuneline.tune(goals.trades, SIZES, id="none", max_concurrent=1, **options)
    result = raised.value.result
    assert (raised.value.reason, result.front, result.params) == ("NoFeasibleTrial", [], {})
    assert len(result.trials) == 2


def test_a_trial_that_is_feasible_only_because_it_was_stopped_does_not_win():
    options = {
        "maximize": "accuracy",
        "constraints": "accuracy < 0.2",
        "trial_steps": 4,
        "min_trial_steps": 1,
    }
    with pytest.raises(ExperimentFailed, match="No trial that was trained to the end met") as raised:
        tuneline.tune(
            goals.trades_in_steps, {"size": Int(1, 3)}, max_total_steps=8, max_concurrent=1, **options
        )
    stopped = [trial for trial in raised.value.result.trials if trial.step < 4]
    assert any(trial.metrics["accuracy"] < 0.2 for trial in stopped)


def test_guesses_about_a_flag_and_about_a_step_are_warned_of():
    command = ["sh", "-c", "echo a=9; echo a=1 b=1; echo a=1 b=2", "--verbose", "{wasteful}", "-s", "{size}"]
    result = tuneline.tune(command, OPTIONAL, objectives={"a": "maximize", "b": "minimize"}, max_trials=1)
    assert [warning[:40] for warning in result.warnings[:2]] == [
        "--verbose is taken for the flag of waste",
        "A trial's best a came with no b, so its ",
    ]


def test_a_trial_that_lacks_a_metric_cannot_win():
    with pytest.raises(ExperimentFailed, match=r"never printed size_mb=NUMBER.*: loss"):
        tuneline.tune("echo loss={size}", SIZES, minimize="loss", constraints="size_mb < 1", max_trials=1)


def test_other_metrics_are_read_where_the_objective_was_best():
    lines = "sh -c 'echo loss=2 mb=9; echo loss={size} mb=1; echo loss=3 mb=9'"
    result = tuneline.tune(lines, {"size": Choice([1])}, minimize="loss", constraints="mb < 5", max_trials=1)
    assert result.front[0].metrics == {"loss": 1, "mb": 1}


def test_a_warm_start_says_what_it_cannot_use_and_what_it_guesses():
    first = tuneline.tune("echo error={size}", SIZES, minimize="error", max_trials=2, id="first")

    def again(space, **options):
        command = ["echo", *(f"loss={{{name}}}" for name in space)]
        return tuneline.tune(command, space, minimize="loss", max_trials=1, warm_start=[first], **options)

    guided = again({"size": Int(0, 9)}, id="second")
    assert guided.params == {"size": 1}
    assert guided.warnings == ["first has no loss, so this search is guided by its error instead."]
    assert again({"size": Int(0, 9)}, id="second").best_trial == guided.best_trial
    assert "no usable trial within this space" in again({"size": Int(5, 9)}).warnings[0]
    assert "no parameter of this space" in again({"depth": Int(5, 9)}).warnings[0]
    with pytest.raises(InputError, match="Katib cannot learn from an earlier search"):
        again(SIZES, engine="katib")
    batch = tuneline.map("true {n}", [{"n": 1}], id="batch")
    with pytest.raises(InputError, match="which is a batch"):
        tuneline.tune(goals.bowl, {"x": Int(0, 1)}, minimize="loss", max_trials=1, warm_start=batch.id)
