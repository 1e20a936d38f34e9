"""The callbacks in real searches, against the same fit left alone."""

import json
import re
import shutil
from pathlib import Path

import pytest
from helpers import REPO

import tuneline
from tuneline import Choice

pytestmark = pytest.mark.slow
RATES = {"lr": Choice([0.1, 1e-5, 2e-5, 3e-5])}
HALVING = {"minimize": "loss", "algorithm": "grid", "max_concurrent": 1, "trial_steps": 8}


@pytest.fixture(autouse=True)
def project():
    shutil.copy(REPO / "tests/support/project/keras_trials.py", ".")


def unbroken(trainer):
    import keras_trials

    getattr(keras_trials, trainer)(0.1)
    return outcome(".")


def outcome(folder):
    return json.loads(Path(folder, "outcome.json").read_text())


@pytest.mark.parametrize(
    ("trainer", "reuse", "epochs", "saved"),
    [
        ("two_fits", True, [1, 1, 2, 3, 4, 5, 6], "fit-1/4 fit-2/8 fit-2/24"),
        ("two_callbacks", False, [1, 2, 3, 4, 5, 6, 7, 8], "fit-1/12 fit-1/32"),
    ],
)
def test_a_paused_trial_ends_as_an_unbroken_one_and_no_epoch_runs_twice(trainer, reuse, epochs, saved):
    search = tuneline.tune_async(
        f"keras_trials:{trainer}", RATES, min_trial_steps=3, reuse_workers=reuse, **HALVING
    )
    result = search.wait()

    winner, *others = result.trials
    assert (result.best_trial, winner.attempts, result.warnings) == (winner.name, 2, [])
    assert [(trial.state, trial.steps) for trial in others] == [("EARLY_STOPPED", 3)] * 3
    assert [int(epoch) for epoch in re.findall(r"ran (\d) of", search.logs(0))] == epochs
    assert [step for step, _ in winner.curves["loss"]] == list(range(1, len(epochs) + 1))
    assert outcome(result.download()) == unbroken(trainer)
    # In batches. Nothing is saved but at the pause, and at the end of a fit that must not run again.
    assert re.findall(r"holds (.*)", search.logs(0))[-1] == saved


def test_a_fit_that_is_cut_off_within_an_epoch_ends_as_an_unbroken_one():
    rate = {"lr": Choice([0.1])}
    search = tuneline.tune_async("keras_trials:preempted", rate, minimize="loss", max_trials=1, retries=1)
    result = search.wait()

    assert result.trials[0].attempts == 2
    assert re.findall(r"ran (\d) of", search.logs(0)) == ["1", "2", "3", "4"]
    assert outcome(result.download()) == unbroken("preempted")


def test_trials_with_other_decays_and_dropout_rates_compile_once_and_train_as_keras_does():
    from keras_trials import build, fit

    space = {"strength": Choice([0.01, 0.5])}
    options = {"minimize": "loss", "algorithm": "grid", "max_concurrent": 1, "reuse_workers": True}
    first, second = tuneline.tune("keras_trials:regularized", space, **options).trials

    assert first.metrics["programs"] == second.metrics["programs"] > 0
    assert first.metrics["loss"] != pytest.approx(second.metrics["loss"], rel=0.01)
    assert second.metrics["loss"] == pytest.approx(fit(build(0.1, 2.0, 0.5), 2)["loss"][-1], rel=1e-5)
