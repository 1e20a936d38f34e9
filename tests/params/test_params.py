import enum
import json
import math
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lint_cases import CONTAINER, TRIAL, experiment, third_parameter

from tuneline import Choice, Experiment, Float, InputError, Int, SetupError
from tuneline.params import bind, decode, encode, grid_points
from tuneline.params.space import ANNOTATION
from tuneline.records import Objective
from tuneline.tuning.experiment.export import generate
from tuneline.tuning.experiment.load import as_experiment
from tuneline.tuning.experiment.manifest import shell_argv

LOSS = Objective(name="loss", direction="minimize")
REWRITTEN = ["$$", "$(KFP_POD_NAME)", "{{workflow.name}}", "[[RunUUID]]", "python3", "/kfp-workspace"]
texts = st.text(st.characters(codec="utf-8"), max_size=8) | st.sampled_from(
    [*REWRITTEN, "1", "true", "a b", '\\"']
)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=4,
)


def typed(kind, space, text):
    parameter = {"name": "--x", "parameterType": kind, "feasibleSpace": space}
    return Experiment(experiment({"spec.parameters": [parameter]})).typed({"--x": text})["x"]


@pytest.mark.parametrize(
    ("kind", "space", "text", "expected"),
    [
        ("int", {"min": "1", "max": "9"}, "3.0", 3),
        ("int", {"min": "1", "max": str(2**60)}, str(2**53 + 1), 2**53 + 1),
        ("double", {"min": "1", "max": "9"}, "3", 3.0),
        ("double", {"min": "0.1", "max": "0.5", "step": "0.1"}, "0.30000000000000004", 0.3),
        ("double", {"min": "0.1", "max": "0.5", "step": "0.1"}, "0.24", 0.24),
        ("discrete", {"list": ["1", "2"]}, "2", 2),
        ("discrete", {"list": ["1", "2.5"]}, "1", 1.0),
        ("discrete", {"list": ["1", "1.0", "2"]}, "1.0", 1.0),
        ("discrete", {"list": ["1", "2"]}, "8", 8),  # Hyperband's resource.
        ("categorical", {"list": ["32", "-1"]}, "-1", -1),
        ("categorical", {"list": ["0", "1e-5", "0.5"]}, "0", 0.0),
        ("categorical", {"list": ["True", "false"]}, "false", False),
        ("categorical", {"list": ["007", "8"]}, "8", "8"),
        ("categorical", {"list": ["3.9", "3.10"]}, "3.9", "3.9"),
        ("categorical", {"list": ["1", "1.0"]}, "1", "1"),
        ("categorical", {"list": ["1", "true"]}, "1", "1"),
        ("categorical", {"list": ["nan", "inf"]}, "nan", "nan"),
        ("categorical", {"list": ["yes", "no"]}, "no", "no"),
    ],
)
def test_the_declared_space_gives_the_type(kind, space, text, expected):
    assert repr(typed(kind, space, text)) == repr(expected)


@pytest.mark.parametrize(("kind", "text"), [("int", "3.5"), ("int", ""), ("double", "nan"), ("double", "x")])
def test_a_value_that_does_not_fit_its_type_is_an_error(kind, text):
    with pytest.raises(InputError, match="The parameter --x is declared as"):
        typed(kind, {"min": "1", "max": "9"}, text)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Float(1, 0), "Swap them"),
        (lambda: Float(0, 1, log=True), "cannot reach zero"),
        (lambda: Float(0, math.inf), "finite"),
        (lambda: Float("0", 1), "finite number"),
        (lambda: Float(0, 1, 0.1), "step=0.1"),
        (lambda: Int(0.5, 2), "Use Float"),
        (lambda: Int(1, 2, step=0), "above 0"),
        (lambda: Choice([]), "at least one"),
        (lambda: Choice("adam"), "takes a list"),
        (lambda: Choice([math.sin]), "JSON values"),
        (lambda: Choice([{1: 2}]), "JSON values"),
    ],
)
def test_a_bad_dimension_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()


@given(st.integers(-999, 999), st.integers(1, 99), st.integers(0, 20), st.integers(0, 9))
def test_a_grid_has_exactly_the_decimal_points(low, step, count, places):
    points = [float(f"{low + n * step}e-{places}") for n in range(count + 1)]
    assert grid_points(Float(points[0], points[-1], step=float(f"{step}e-{places}"))) == points


@given(st.lists(json_values, min_size=1, max_size=4))
def test_any_choice_survives_yaml_and_katibs_unescaped_substitution(values):
    made = generate("made", {"--x": Choice(values)}, LOSS, algorithm="grid")
    read = as_experiment(made.to_yaml(), engine="katib")
    listed = read.spec["parameters"][0]["feasibleSpace"]["list"]
    for value in values:
        text = read.text("x", value)
        assert text in listed and re.fullmatch(r"[\w.+:/@%=-]+", text)
        assert json.dumps(read.typed({"--x": text}), sort_keys=True) == json.dumps(
            {"x": value}, sort_keys=True
        )


def test_a_generated_trial_names_its_experiment_and_its_values():
    made = generate("made", {"größe": Int(1, 9), "act": Choice(["relu", "tanh"])}, LOSS, max_trials=3)
    job = made.renamed("other").fill_trial({"größe": "3", "act": "tanh"}, "t", "n")
    argv = shell_argv(["echo"], job["spec"]["template"]["spec"]["containers"][0]["command"])
    assert (
        subprocess.check_output(argv, text=True)
        == "python3 -m tuneline.runtime.trial other größe=3 act=tanh\n"
    )


def test_generate_takes_the_options_of_tune():
    space = {"lr": Float(0.001, 0.01, step=0.001), "n": Int(1, 2)}
    options = {"max_trials": 99, "max_concurrent": 50, "seed": 0, "early_stopping": {"start_step": 2}}
    made = generate("made", space, LOSS, algorithm="grid", **options)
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
        ({"x": Int(1, 2)}, {"algorithm": "tep"}, "Katib has: random"),
        ({"x": Int(1, 2)}, {"algorithm": ("tpe", {"gama": 0.1})}, "Did you mean 'gamma'"),
        ({"x": Int(1, 2)}, {"max_trials": None}, "how many trials"),
        ({"x": Int(1, 2)}, {"max_concurrent": 0}, "from 1"),
    ],
)
def test_generate_refuses_bad_input(space, options, message):
    with pytest.raises(InputError, match=message):
        generate("made", space, LOSS, **{"max_trials": 2} | options)


def test_a_newer_annotation_asks_for_an_upgrade():
    newer = Experiment(experiment({"metadata.annotations": {ANNOTATION: '{"version": 2}'}}))
    with pytest.raises(SetupError, match="Upgrade tuneline"):
        newer.typed({})


def test_a_trial_is_filled_in_one_pass_and_keeps_its_structure():
    labelled = {f"{TRIAL}.metadata": {"labels": {"team": "a"}}} | third_parameter(
        "team", "${trialSpec.Labels[team]}"
    )
    source = as_experiment(experiment(labelled))
    job = source.fill_trial({"lr": '"\n', "act": "${trialParameters.lr}"}, "t-1", "ml")
    expected = experiment(
        labelled,
        {f"{CONTAINER}.args": ["a"]},
        {f"{CONTAINER}.command": ["train", '--lr="\n', "--act=${trialParameters.lr}"]},
    )
    assert job["spec"] == expected["spec"]["trialTemplate"]["trialSpec"]["spec"]
    assert job["metadata"] == {"labels": {"team": "a"}, "name": "t-1", "namespace": "ml"}


class Optimizer(enum.Enum):
    ADAM = "adam"


@dataclass
class Config:
    learning_rate: float
    units: "int"
    version: str = ""
    shuffle: bool = True
    layers: tuple[int, ...] = ()
    optimizer: Optimizer | None = None
    mode: Literal[1, "fast"] = 1
    data: Path | None = None


def test_a_dataclass_is_built_and_its_annotations_win():
    params = {"--learning-rate": 1, "units": 3.0, "version": 7, "shuffle": "False", "layers": [8.0, "4"]}
    params |= {"optimizer": "adam", "mode": "1", "data": "a"}
    assert repr(bind(params, Config)) == repr(
        Config(1.0, 3, "7", False, (8, 4), Optimizer.ADAM, 1, Path("a"))
    )


def test_a_function_gets_keyword_arguments():
    def train(data, batch_size: int, model: "Unimported", depth: int | None, size: int | str, **rest): ...  # noqa: F821

    params = {"batch-size": "8", "model": [1], "depth": "None", "size": "8", "--extra": 2}
    assert bind(params, train) == {"batch_size": 8, "model": [1], "depth": None, "size": "8", "extra": 2}


def test_binding_names_every_misfit():
    with pytest.raises(InputError) as caught:
        bind({"units": 3.5, "learning_rte": 0.1}, Config)
    assert str(caught.value).splitlines() == [
        "units is 3.5, but Config takes int. Change one to fit the other.",
        "Config takes no 'learning_rte'. Did you mean 'learning_rate'?",
        "Config needs 'learning_rate'. Pass a value, or give it a default.",
    ]


@given(json_values)
def test_the_carrier_is_exact_and_holds_nothing_that_kfp_rewrites(value):
    text = encode([[value]])
    assert repr(decode(text)) == repr([[value]])
    assert not re.search(r"\$|\{\{|\[\[|python3|/kfp-workspace", text)
