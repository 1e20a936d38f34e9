"""Scripts that hold no tuneline code, written as their frameworks' users write them, tune as they are."""

import shutil
from importlib.util import find_spec

import pytest
from helpers import REPO

import tuneline
from tuneline import Choice

pytestmark = pytest.mark.slow


def tune(script, needs, arguments, space, **options):
    if missing := [name for name in needs if not find_spec(name)]:
        pytest.skip(f"needs {' and '.join(missing)}")
    shutil.copy(REPO / "tests/support/project/scripts" / script, script)
    result = tuneline.tune(f"python3 {script} {arguments}", space, algorithm="grid", **options)
    assert {trial.state for trial in result.trials} == {"SUCCEEDED"}
    assert result.warnings == []
    return result


def test_pytorch_with_argparse_tqdm_and_loader_workers():
    space, fixed = {"lr": Choice([0.0001, 0.1, 0.95])}, {"batch-size": 32, "nesterov": True}
    result = tune("torch_train.py", ["torch", "tqdm"], "{*}", space, fixed=fixed, minimize="val_loss")
    assert result.params["lr"] == 0.1
    assert result.objective.value < 0.02
    assert [len(trial.curves["val_loss"]) for trial in result.trials] == [3] * 3


def test_keras_fit_with_its_default_output():
    space = {"lr": Choice([0.00001, 0.05, 0.001])}
    result = tune("keras_train.py", ["keras", "jax"], "{*}", space, minimize="val_loss")
    assert result.params == {"lr": 0.05}
    for metric in ["val_loss", "loss", "val_accuracy"]:
        assert [len(trial.curves[metric]) for trial in result.trials] == [3] * 3


def test_scikit_learn_with_a_yaml_config():
    # A gamma of 1 learns its training set by heart, so reading the wrong line would make it a winner.
    space, fixed = {"model.gamma": Choice([1.0, 0.001, 1e-6])}, {"model": {"C": 10, "shrinking": False}}
    arguments = "--config {*.yaml}"
    result = tune("sklearn_train.py", ["sklearn"], arguments, space, fixed=fixed, maximize="test_accuracy")
    assert result.params["model.gamma"] == 0.001
    assert 0.98 < result.objective.value < 1


def test_xgboost_with_its_default_log():
    space = {"learning-rate": Choice([0.001, 0.3, 0.03])}
    result = tune("xgboost_train.py", ["xgboost", "sklearn"], "{*}", space, minimize="validation_1-logloss")
    assert result.params == {"learning-rate": 0.3}
    assert [len(trial.curves["validation_1-logloss"]) for trial in result.trials] == [10] * 3
