"""KFP's own compiler: with a profile its steps keep their results, and without one they refuse to start."""

from pathlib import Path

import pytest
from kfp import compiler, dsl

from tuneline import kubeflow
from tuneline.components import train
from tuneline.errors import SetupError
from tuneline.kubeflow.compile.configuration import step_settings
from tuneline.kubeflow.compile.pipeline_spec import Spec
from tuneline.kubeflow.steps import run_step
from tuneline.runtime.staging import extract_snapshot
from tuneline.settings import load_settings
from tuneline.store import Store

PROFILE = {"image": "team/train:1", "store_claim": "shared", "store_secret": "keys"}


@dsl.pipeline
def fit(code: str = ""):
    """Fit a model."""
    train(trainer="model:fit", code=code)


def test_kfps_compiler_keeps_the_profile_and_the_code(workspace, tmp_path):
    Path("model.py").write_text("def fit(): ...\n")
    profiled, code = kubeflow.with_profile(fit, **PROFILE), kubeflow.snapshot()
    compiler.Compiler().compile(profiled, "fit.yaml")

    spec = Spec(Path("fit.yaml").read_text())
    ((label, container),) = spec.steps().items()
    assert (container["image"], step_settings(container)["store"]) == ("team/train:1", load_settings().store)
    assert spec.pods()[label].keys() >= {"pvcMount", "secretAsVolume"}
    assert spec.inputs["code"]["defaultValue"] == code
    extract_snapshot(Store.open(load_settings()), code, tmp_path / "copy")
    assert (tmp_path / "copy/model.py").exists()

    with pytest.raises(SetupError, match="cannot reach the folder"):
        kubeflow.with_profile(fit, image="team/train:1")


@pytest.mark.parametrize(
    ("variables", "options", "cause"),
    [
        ({}, "", "compiled without a profile"),
        ({"STORE": "/no-such-mount/store", "STORE_CLAIM": "shared"}, "", "shared is not mounted"),
        ({"STORE": "s3://bucket"}, '{"store": "here"}', "in its own pod"),
        ({"STORE": "s3://bucket"}, "", None),
        ({"STORE": "/proc/store", "STORE_CLAIM": "shared"}, "", None),
    ],
)
def test_a_step_in_a_pod_needs_a_store_that_outlives_it(monkeypatch, capsys, variables, options, cause):
    monkeypatch.setattr("logging.basicConfig", lambda **_: None)
    monkeypatch.setenv("KFP_POD_NAME", "step")
    for name, value in {"KFP_RUN_ID": "", **variables}.items():
        monkeypatch.setenv(f"TUNELINE_{name}", value)
    inputs = {"run_id": "r", "step_name": "s", "options": options}
    if not cause:
        assert run_step(lambda step: step.run_id, inputs) == "r"
        return
    with pytest.raises(SystemExit):
        run_step(pytest.fail, inputs)
    said = capsys.readouterr().err
    assert cause in said and "with_profile" in said


def test_steps_get_the_profiles_pod_settings_in_place_of_an_earlier_ones(caplog):
    demands = {
        "node_selector": {"pool": "cpu", "nvidia.com/gpu.present": "true"},
        "tolerations": ["team=ml:NoSchedule"],
        "labels": {"team": "ml"},
        "annotations": {"owner": "ml", "template": "{{ secret }}"},
        "image_pull_secrets": ["hub"],
    }
    Path("fit.yaml").write_text(text := kubeflow.compile_pipeline(fit, **demands))
    assert Spec(text).pods()["exec-train"] == {
        "nodeSelector": {"labels": {"pool": "cpu"}},
        "tolerations": [{"key": "team", "operator": "Equal", "value": "ml", "effect": "NoSchedule"}],
        "podMetadata": {"labels": {"team": "ml"}, "annotations": {"owner": "ml"}},
        "imagePullSecret": [{"secretName": "hub"}],
    }
    assert "{{ secret" not in text and "annotation template" in caplog.text
    other = {"labels": {"team": "vision"}}
    assert kubeflow.compile_pipeline("fit.yaml", **other) == kubeflow.compile_pipeline(fit, **other)
