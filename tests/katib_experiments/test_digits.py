"""The demo and the ready Experiments, with real Keras."""

import subprocess
import sys
from pathlib import Path

import pytest
from helpers import cli_json

from tuneline import KatibController, State
from tuneline.katib_experiments.digits_data import load_split, write_dataset
from tuneline.tuning.experiment.load import as_experiment
from tuneline.tuning.experiment.sources import shipped

pytestmark = pytest.mark.slow
READY = [each.name for each in shipped() if each.kind == "experiment"]


def test_the_demo_from_an_empty_folder():
    demo = cli_json("demo")
    types = {name: type(value) for name, value in demo["params"].items()}
    assert types == {"learning_rate": float, "units": int, "activation": str}
    assert demo["scores"]["accuracy"] >= 0.96
    assert "val_accuracy" in Path(demo["report"]).read_text()
    script = "import keras, sys; print(keras.saving.load_model(sys.argv[1]).layers[0].units)"
    assert (
        int(subprocess.check_output([sys.executable, "-c", script, demo["model"]])) == demo["params"]["units"]
    )


def test_the_splits_share_no_image_and_are_the_same_from_files():
    write_dataset(Path("digits"))
    splits = [load_split(name, "digits")[0] for name in ("train", "validation", "test")]
    assert len({image.tobytes() for split in splits for image in split}) == sum(map(len, splits)) == 1797
    assert (splits[2] == load_split("test")[0]).all()


@pytest.mark.parametrize("name", READY)
def test_a_trial_of_each_ready_experiment_runs(name):
    experiment = as_experiment(KatibController().render(name, image="team/image:1"), "katib")
    (container,) = experiment.spec["trialTemplate"]["trialSpec"]["spec"]["template"]["spec"]["containers"]
    assert container["image"] == "team/image:1"

    container["command"].append("--epochs=1")
    experiment.spec["objective"]["goal"] = 0.0  # The first trial reaches it.
    handle = KatibController().submit(experiment, max_concurrent=1)
    (trial,) = handle.wait().trials
    assert trial.state is State.SUCCEEDED
    assert set(trial.metrics) == {"val_accuracy", "val_loss"}


@pytest.mark.parametrize("name", READY)
def test_each_ready_experiment_spends_its_whole_budget(name):
    """With a trial that costs nothing, in place of Keras."""
    experiment = KatibController().render(name)
    (container,) = experiment.spec["trialTemplate"]["trialSpec"]["spec"]["template"]["spec"]["containers"]
    container["command"][:3] = ["echo", "val_accuracy=${trialParameters.learning_rate}"]
    result = KatibController().submit(experiment).wait()
    assert len(result.trials) == experiment.max_trials
    assert result.params["learning_rate"] == max(trial.params["learning_rate"] for trial in result.trials)


def test_the_forms_trainer_learns_and_prints_the_forms_metrics(capsys):
    from tuneline.katib_experiments import digits_form

    digits_form.train(lr=0.01, num_layers=3, optimizer="adam", epochs=3)
    last = dict(word.split("=") for word in capsys.readouterr().out.splitlines()[-1].split()[1:])
    assert float(last["Validation-accuracy"]) > 0.85 and float(last["Train-accuracy"]) > 0.85
