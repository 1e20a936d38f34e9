"""What `prepare` makes of a user's values, before anything runs."""

import json
import zipfile
from functools import cache
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kfp import dsl
from line_model import SEARCH

from tuneline.components import train, tune
from tuneline.errors import InputError
from tuneline.kubeflow import compile_pipeline
from tuneline.kubeflow.compile.parameters import prepare
from tuneline.kubeflow.escaping import protect, restore
from tuneline.settings import Settings, load_settings

REWRITTEN = [
    "$$",
    "$(KFP_POD_NAME)",
    "{{workflow.name}}",
    "{{$.x}}",
    "[[RunUUID]]",
    "python3",
    "/kfp-workspace",
]


@cache
def retrain():
    return compile_pipeline("retrain", Settings())


def prepared(values, *, settings=None, **options):
    return prepare(retrain(), values, load_settings(**settings or {}), **options)


@given(
    st.lists(st.sampled_from([*REWRITTEN, "tuneline-text:", '"', "\\"]) | st.text(max_size=3)).map("".join)
)
def test_protected_text_holds_nothing_that_kfp_rewrites_and_comes_back_whole(text):
    assert restore(protect(text)) == text
    assert not any(pattern in protect(text) for pattern in REWRITTEN)


def test_text_is_typed_by_the_pipeline_and_python_values_travel_as_json():
    values = prepared({"max-trials": "3.0", "margin": "1", "spot": "yes", "name": "007", "fixed": {"a": 2.0}})
    expected = {"max_trials": 3, "margin": 1.0, "spot": True, "name": "007", "fixed": '{"a": 2.0}'}
    assert json.dumps(values) == json.dumps(expected)


def test_every_mistake_is_reported_at_once():
    with pytest.raises(InputError) as caught:
        prepared({"margn": "1", "hosts": "2.5", "margin": "nan", "spot": "maybe", "max_trials": 2**53 + 1})
    lines = str(caught.value).splitlines()
    assert [len(lines), lines[0]] == [5, "retrain has no parameter 'margn'. Did you mean 'margin'?"]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"data": "absent.csv"}, "absent.csv does not exist"),
        ({"data": "s3://user:hunter2@bucket/key"}, "password"),
        ({"experiment": "digits-randum"}, "Did you mean 'digits-random'"),
        ({"experiment": SEARCH.replace("minimize", "smallest")}, "smallest"),
        ({"evaluator": "modle:evaluate"}, "no module modle"),
        ({"fixed": "epochs=3"}, "JSON object"),
        ({"direction": "up"}, "maximize or minimize"),
        ({"margin": "-1"}, "0 or more"),
        ({"accelerator": "gpu-l44"}, "gpu-l4"),
        ({"options": '{"retrys": 1}'}, "retries"),
        ({"max_duration": "soon"}, "max_duration"),
        ({"max_trials": "-1"}, "max_trials"),
        ({"trial_steps": "-1"}, "trial_steps"),
        ({"min_trial_steps": "2"}, "min_trial_steps needs trial_steps"),
        ({"trial_steps": "9", "max_total_steps": "8"}, "does not cover one training"),
        ({"algorithm": "autp"}, "Did you mean 'auto'"),
        ({"score": "latest"}, "'best', 'last' or 'mean'"),
        ({"engine": "optuna"}, "'embedded' or 'katib'"),
        ({"name": "a/b"}, "not a valid model name"),
    ],
)
def test_a_bad_value_is_refused_before_anything_is_stored(values, message):
    with pytest.raises(InputError, match=message):
        prepared({"trainer": "python3 train.py {learning_rate} {units} {activation}"} | values)
    assert not Path(".tuneline").exists()


@pytest.mark.parametrize("values", [{"trial_steps": 20}, {"max_total_steps": 50}, {"algorithm": "auto"}])
def test_what_katib_cannot_do_is_refused_with_the_way_out(values, caplog):
    cluster = {"backend": "kubernetes", "image": "team/image:1"}
    with pytest.raises(InputError, match="embedded"):
        prepared(values, settings=cluster)
    for way_out in ({"engine": "embedded"}, {"options": '{"engine": "embedded"}'}):
        assert prepared(values | way_out, settings=cluster) == values | way_out
    assert caplog.messages == []


def test_a_search_that_a_pipeline_fixes_is_checked_too():
    @dsl.pipeline
    def own(experiment: str):
        tune(experiment=experiment, trainer="tuneline.nothing:train", engine="embedded", trial_steps=8)
        tune(experiment=SEARCH, trainer="tuneline.nothing:train", max_total_steps=8)

    cluster = load_settings(backend="kubernetes", image="team/image:1")
    with pytest.raises(InputError, match="Katib cannot count steps"):
        prepare(compile_pipeline(own, cluster), {"experiment": SEARCH}, cluster)


def test_a_required_parameter_may_be_missing_only_from_a_partial_set():
    component = compile_pipeline("train")
    with pytest.raises(InputError, match="--set trainer=VALUE"):
        prepare(component, {}, load_settings())
    assert "trainer" not in prepare(component, {}, load_settings(), partial=True)


def test_an_experiment_file_travels_as_its_content():
    Path("search.yaml").write_bytes(SEARCH.replace("\n", "\r\n").encode("utf-16"))
    assert restore(prepared({"experiment": "search.yaml"})["experiment"]) == SEARCH


def test_code_is_uploaded_only_for_the_users_own_and_without_the_data():
    Path("mine.py").write_text("def train(): ...")
    Path("rows.csv").write_text("1,2")
    assert "code" not in prepared({"data": "rows.csv"})
    assert prepared({"trainer": "mine:train", "code": ""})["code"] == ""
    values = prepared({"trainer": "mine:train", "data": "rows.csv"})
    assert zipfile.ZipFile(f".tuneline/code/{values['code']}.zip").namelist() == ["mine.py"]
    assert values["data"] == str(Path("rows.csv").absolute())


def test_for_a_server_local_data_is_uploaded_but_never_frozen_into_a_schedule():
    Path("rows.csv").write_text("1,2")
    server = {"kfp_host": "http://127.0.0.1:1"}
    stored = Path(prepared({"data": "rows.csv"}, settings=server)["data"])
    assert stored.is_relative_to(Path(".tuneline").absolute())
    assert (stored.name, stored.read_text()) == ("rows.csv", "1,2")
    with pytest.raises(InputError, match="cannot see new data"):
        prepared({"data": "rows.csv"}, settings=server, recurring=True)


def test_only_text_that_goes_to_tunelines_steps_alone_is_escaped():
    @dsl.component(base_image="python:3.12")
    def mine(text: str): ...

    @dsl.pipeline
    def own(ours: str, both: str, within: str):
        train(trainer=ours)
        train(trainer=both).after(mine(text=both))
        train(trainer=f"{within} --fast")

    values = prepare(
        compile_pipeline(own), dict.fromkeys(["ours", "both", "within"], "a $$"), load_settings()
    )
    assert values == {"ours": protect("a $$"), "both": "a $$", "within": "a $$"}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"when": {"units": {"activation": "tanh"}}}, "Give one of its values"),
        ({"when": "activation=relu"}, "Give a JSON object"),
        ({"objectives": {"val_loss": "minimize"}}, "Put the same one first"),
        ({"constraints": ["size < 5", "size = 3"]}, "cannot be read"),
        ({"constraints": "[size < 5]"}, "constraints: .* is not JSON"),
        ({"constraints": "size < 5", "engine": "katib"}, "Katib cannot apply constraints"),
        ({"when": {"units": {"activation": "relu"}}, "engine": "katib"}, "without its when"),
        ({"warm_start": "never-ran"}, "No run 'never-ran'"),
        ({"warm_budget": 33}, "Give a share"),
    ],
)
def test_a_mistake_in_goals_conditions_or_warm_starts_is_refused_at_once(values, message):
    with pytest.raises(InputError, match=message):
        prepared(values)
