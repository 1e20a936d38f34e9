"""A Python search as a Katib Experiment."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from made import exported
from strategies import json_values

import tuneline
from tuneline import Choice, Float, InputError, Int
from tuneline.tuning.experiment.load import as_experiment


@given(st.lists(json_values, min_size=1, max_size=4))
def test_any_choice_survives_yaml_and_katibs_unescaped_substitution(values):
    made = exported({"--x": Choice(values)}, algorithm="grid")
    read = as_experiment(made.to_yaml(), engine="katib")
    listed = read.spec["parameters"][0]["feasibleSpace"]["list"]
    for value in values:
        text = read.text("x", value)
        assert (
            text in listed
            and json.loads(f'"{text}"') == text == text.strip()
            and not re.search("[,$<\n]", text)
        )
        assert json.dumps(read.typed({"x": text}), sort_keys=True) == json.dumps({"x": value}, sort_keys=True)


def test_a_generated_trial_names_its_experiment_and_its_values():
    made = exported({"größe": Int(1, 9), "act": Choice(["relu", "tanh"])}, max_trials=3)
    job = made.renamed("other").fill_trial({"größe": "3", "act": "tanh"}, "t", "n")
    [container] = job["spec"]["template"]["spec"]["containers"]
    assert container["command"] == ["python3", "-m", "tuneline.runtime.trial", "other"]
    assert container["env"][0]["value"] == "größe=3\nact=tanh\n"


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([(64, 32), None, "two words", {"depth": 3}], ["[64 32]", "null", "two words", "{'depth': 3}"]),
        ([1, "1", 8, ""], ["1 #0", "1 #1", "8", "#3"]),
        ([0, 1, "relu"], ["0", "1", "relu"]),
    ],
)
def test_a_choice_is_readable_in_the_ui(values, labels):
    assert (
        exported({"x": Choice(values)}, algorithm="grid").spec["parameters"][0]["feasibleSpace"]["list"]
        == labels
    )


def test_an_export_has_the_options_of_tune():
    space = {"lr": Float(0.001, 0.01, step=0.001), "n": Int(1, 2)}
    options = {"max_trials": 99, "max_concurrent": 50, "seed": 0, "early_stopping": {"start_step": 2}}
    made = exported(space, algorithm="grid", **options)
    assert (made.max_trials, made.parallel_trials, made.space) == (20, 20, space)
    assert made.algorithm_settings == {"random_state": "0"}
    assert made.early_stopping == {"min_trials_required": 3, "start_step": 2}
    assert made.spec["parameters"][0]["feasibleSpace"]["list"][-1] == "0.01"


@pytest.mark.parametrize(
    ("space", "options", "message"),
    [
        ({}, {}, "at least one parameter"),
        ({"x": [1, 2]}, {}, "Use tuneline.Float, Int or Choice"),
        ({"a b": Int(1, 2)}, {}, "cannot name a parameter"),
        ({"x": Int(1, 2), "--x": Int(1, 2)}, {}, "declared twice"),
        ({"x": Float(0, 1)}, {"algorithm": "grid"}, "needs a step"),
        ({"x": Int(1, 2)}, {"algorithm": "tep"}, "Did you mean 'tpe'"),
        ({"x": Int(1, 2)}, {"algorithm": ("tpe", {"gama": 0.1})}, "Did you mean 'gamma'"),
        ({"x": Int(1, 2)}, {"max_trials": None}, "how many trials"),
        ({"x": Int(1, 2)}, {"max_concurrent": 0}, "from 1"),
    ],
)
def test_a_search_that_is_wrong_is_refused(space, options, message):
    with pytest.raises(InputError, match=message):
        tuneline.tune("module:train", space, minimize="loss", **{"max_trials": 2} | options)
