"""A trainer that is stored for the Katib UI. The scenarios and the live tests run such trainers."""

import re
from pathlib import Path

import pytest
import yaml

from tuneline import InputError
from tuneline.records import Run
from tuneline.runtime.staging import snapshot_key
from tuneline.runtime.trial import _typed
from tuneline.runtime.trial_terms import TemplateFolder
from tuneline.store import Store
from tuneline.tuning.engines.katib.stored_templates import store_template, whole_experiment
from tuneline.tuning.engines.katib.trainer_job import form_job, map_name, template_of
from tuneline.tuning.experiment.load import as_experiment
from tuneline.tuning.experiment.values import parse_values
from tuneline.tuning.experiment.yaml_writer import dump
from tuneline.tuning.from_values import describe
from tuneline.tuning.launch import of_experiment

VALUES = {"parameters": {"lr": {"min": 0.01, "max": 0.1}, "act": ["relu", "a: #b"]}}


@pytest.fixture
def stored(tmp_path_factory):
    """The store is a folder on a claim, so nothing is contacted."""
    Path("model.py").write_text("def fit_Model(lr, act):\n    return {'loss': lr, 'size': 1}\n")
    folder = str(tmp_path_factory.mktemp("claim"))
    settings = {"store": folder, "store_claim": "shared", "image": "trainer:1", "namespace": "team"}

    def store(trainer="model:fit_Model", source="tpe", **values):
        submission = describe(source, trainer, VALUES | values, settings)
        return store_template(submission, submission.run.settings)

    return store


def test_a_template_names_what_it_needs_and_changes_its_id_with_its_code(stored):
    first = stored()
    store = Store.open(first.settings)
    assert store.children("templates") == [first.id] and store.list("runs") == []
    assert store.exists(snapshot_key(Run.read(store, TemplateFolder(store, first.id).run_key).work.code))
    assert stored().id == first.id != stored(memory="1Gi").id
    Path("more.py").write_text("x = 1")
    assert stored().id != first.id


def test_the_whole_experiment_lints_clean_and_is_recognised(stored):
    template = stored(other_metrics=["f1"], memory="1Gi")
    experiment = as_experiment(whole_experiment(template).to_yaml(), "katib")
    assert (experiment.name, experiment.namespace) == ("fit-model", "team")
    assert experiment.strategies == {"loss": "latest", "f1": "min", "size": "latest"}
    assert template_of(experiment.manifest) == template.id and 'memory: "1Gi"' in experiment.to_yaml()


def test_the_form_finds_each_parameter_once_and_any_value_stays_text(stored):
    template = stored()
    text = dump(form_job(template))
    assert re.findall(r"\${trialParameters\.(.*)}", text) == ["lr", "act"]
    filled = text.replace("${trialParameters.lr}", "0.1").replace("${trialParameters.act}", "a: 'b\" #c")
    [container] = yaml.safe_load(filled)["spec"]["template"]["spec"]["containers"]
    assert container["name"] == "training-container"
    assert "lr=0.1\nact=a: 'b\" #c\n" in [each.get("value") for each in container["env"]]

    for name, path, found in [(map_name(template), template.id, template.id), ("tuneline-cpu", "cpu", None)]:
        source = {"configMap": {"configMapName": name, "templatePath": f"{path}.yaml"}}
        assert template_of({"spec": {"trialTemplate": source}}) == found


def test_a_function_gets_its_fixed_values_typed_and_a_command_as_they_are_spelt(tmp_path_factory):
    Path("model.py").write_text("def fit(**params): ...\n")
    settings = {"store": str(tmp_path_factory.mktemp("claim")), "store_claim": "shared", "image": "trainer:1"}
    text = "fixed: {decay: 1e-4, steps: [0.00001, 2], amp: False, tag: '1e-4', version: 3.10, norm: off}"
    values = VALUES | parse_values(text, "search.yaml")
    parcel = describe(None, "model:fit", values, settings).parcel
    assert repr([*parcel.fixed.values()]) == "[0.0001, [1e-05, 2], False, '1e-4', '3.10', 'off']"
    assert parcel.warnings == [
        "In fixed, 3.10 is taken as text. Write 3.1, or put it in quotes.",
        "In fixed, off is taken as text. Write false, or put it in quotes.",
    ]
    assert describe(None, "python model.py {*}", values, settings).parcel.fixed["decay"] == "1e-4"


def test_the_values_files_namespace_beats_the_profiles(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("TUNELINE_NAMESPACE", "mine")
    settings = {"store": str(tmp_path_factory.mktemp("claim")), "store_claim": "shared", "image": "trainer:1"}
    for flag, used in [(None, "team"), ("flagged", "flagged")]:
        run = describe(None, "true {*}", VALUES | {"namespace": "team"}, settings | {"namespace": flag}).run
        assert run.settings.namespace == used


def test_a_misspelt_trainer_gets_a_warning_before_a_colleague_runs_it(stored):
    assert stored().warnings == []
    assert "No module modle is here" in stored("modle:fit_Model").warnings[0]
    assert "model does not seem to define fit," in stored("model:fit").warnings[0]


@pytest.mark.parametrize("given", [{"notify_secret": "webhook"}, {"trackers": ["tensorboard"]}])
def test_a_webhook_or_tracker_that_will_hear_nothing_gets_a_warning(stored, given):
    [warning] = stored(**given).warnings
    assert "reaches no webhook and no tracker" in warning


def test_tune_says_how_a_whole_experiment_is_run(stored):
    with pytest.raises(InputError, match=r"give it to kubectl .* tuneline wait fit-model"):
        of_experiment(whole_experiment(stored()), None, {})


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"command": "train"}, "takes the place of command"),
        ({"trial_steps": 5}, "Katib"),
        ({"reuse_workers": True}, "cannot honour reuse_workers"),
        ({"fixed": {"lr": 1}}, "both searched and fixed"),
        ({"parameters": {"layers": [[64, 32], [16]]}}, r"layers lists \[64, 32\], .* in quotes"),
        ({"metrc": "loss"}, "'metrc' is unused"),
    ],
)
def test_what_katib_could_not_run_is_refused(stored, given, message):
    with pytest.raises(InputError, match=message):
        stored(**given)


def test_a_trial_names_a_parameter_that_was_added_to_the_pasted_yaml(stored):
    with pytest.raises(InputError, match="stored without momentum"):
        _typed(stored(), {"lr": "0.1", "momentum": "0.9"})
