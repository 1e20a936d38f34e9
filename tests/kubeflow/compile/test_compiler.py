"""Compiling: equal bytes, the profile in every step of ours, and nothing in the user's."""

import os
from pathlib import Path

import pytest
import yaml
from helpers import cli
from kfp import compiler, components, dsl

import tuneline.components
from tuneline.errors import InputError
from tuneline.kubeflow import compile_pipeline
from tuneline.kubeflow.compile.pipeline_spec import NO_IMAGE, RUN_ID, Spec
from tuneline.settings import load_settings

COMPONENTS = sorted(set(tuneline.components.__all__) - {"with_accelerator"})
CLUSTER = {
    "backend": "kubernetes",
    "image": "team/trainer:1",
    "store": "s3://bucket/prefix",
    "namespace": "123",
}
MIXED = """
from kfp import dsl
from tuneline.components import train, with_accelerator

@dsl.component(base_image="python:3.12")
def mine(text: str): ...

@dsl.pipeline
def mixed():
    with_accelerator(mine(text="python3 $$"), "gpu-l4x2", spot=True)
    train(trainer="python3 train.py").set_env_variable("KEPT", "yes")
    train(trainer="a:b").set_container_image("special:2")
"""


def variables(container):
    return {entry["name"]: entry["value"] for entry in container.get("env", [])}


def pods(spec):
    return spec.platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"]


def test_equal_inputs_give_equal_bytes_in_any_folder_and_touch_no_store():
    texts = []
    for seed in "12":
        Path(seed).mkdir()
        environment = os.environ | {"PYTHONHASHSEED": seed}
        texts.append(
            cli("pipeline", "compile", "retrain", "--image", "i:1", cwd=seed, env=environment).stdout
        )
        assert os.listdir(seed) == []
    assert texts[0] == texts[1] == compile_pipeline("retrain", image="i:1")
    assert "pip install" not in texts[0]


def test_steps_get_the_settings_as_pods_see_them_and_the_secret_by_name_only():
    given = {
        "store_endpoint": "http://localhost:9000",
        "store_pod_endpoint": "http://s3:9000",
        "context": "laptop",
    }
    text = compile_pipeline("retrain", store_secret="keys", **CLUSTER, **given)
    spec = Spec(text)
    assert len(spec.steps()) == len(spec.executors) == 6
    for label, container in spec.steps().items():
        env = variables(container)
        assert container["image"] == env["TUNELINE_IMAGE"] == "team/trainer:1"
        assert (env["TUNELINE_STORE_ENDPOINT"], env["TUNELINE_NAMESPACE"]) == ("http://s3:9000", "123")
        assert [mount["secretName"] for mount in pods(spec)[label]["secretAsVolume"]] == ["keys"]
    assert not any(word in text for word in ("laptop", "localhost", os.environ["AWS_SECRET_ACCESS_KEY"]))


def test_a_store_on_a_claim_is_mounted_where_the_client_has_it():
    spec = Spec(compile_pipeline("retrain", store="/mnt/store", store_claim="shared"))
    assert [(m["constant"], m["mountPath"]) for m in pods(spec)["exec-train"]["pvcMount"]] == [
        ("shared", "/mnt/store")
    ]
    assert variables(spec.steps()["exec-train"])["TUNELINE_STORE"] == "/mnt/store"


def test_a_compiled_file_takes_the_current_profile():
    Path("mixed.py").write_text(MIXED)
    first = compile_pipeline("mixed.py", store_secret="keys", **CLUSTER)
    Path("mixed.yaml").write_text(first)
    assert compile_pipeline("mixed.yaml", store_secret="keys", **CLUSTER) == first
    other = CLUSTER | {"image": "team/trainer:2", "namespace": None}
    assert compile_pipeline("mixed.yaml", **other) == compile_pipeline("mixed.py", **other)


def test_what_the_user_set_is_kept_and_their_own_step_is_only_placed():
    Path("mixed.py").write_text(MIXED)
    spec = Spec(compile_pipeline("mixed.py:mixed", provider="eks", **CLUSTER))
    mine = spec.executors["exec-mine"]["container"]
    assert (mine["image"], variables(mine)) == ("python:3.12", {})
    assert mine["command"][:2] == ["python3", "-c"]  # The device check.
    assert mine["resources"]["accelerator"]["resourceType"] == "nvidia.com/gpu"
    assert mine["resources"]["accelerator"]["resourceCount"] == "2"
    pod = pods(spec)["exec-mine"]
    selectors = {"karpenter.k8s.aws/instance-gpu-name": "l4", "karpenter.sh/capacity-type": "spot"}
    assert pod["nodeSelector"]["labels"] == selectors
    assert {each["key"] for each in pod["tolerations"]} == {"nvidia.com/gpu", "karpenter.sh/capacity-type"}
    assert "resources" not in spec.steps()["exec-train"]
    assert variables(spec.steps()["exec-train"])["KEPT"] == "yes"
    assert spec.steps()["exec-train-2"]["image"] == "special:2"


def test_no_step_is_cached_even_under_the_plain_compiler():
    from tuneline.pipelines import retrain

    compiler.Compiler().compile(retrain, "plain.yaml")
    steps = [
        task for task, component in Spec(Path("plain.yaml").read_text()).tasks() if "dag" not in component
    ]
    assert len(steps) == 6
    for task in steps:
        assert not task["cachingOptions"].get("enableCache")
        assert task["inputs"]["parameters"]["run_id"] == {"runtimeValue": {"constant": RUN_ID}}


@pytest.mark.parametrize("name", COMPONENTS)
def test_each_component_loads_from_its_file_and_is_documented(name):
    Path("component.yaml").write_text(compile_pipeline(name, image="i:1"))
    loaded = components.load_component_from_file("component.yaml").component_spec
    original = getattr(tuneline.components, name)
    assert loaded.implementation.container.image == "i:1"
    assert "TUNELINE_IMAGE=i:1" in loaded.implementation.container.command
    assert set(loaded.inputs) == set(original.component_spec.inputs)
    assert all(f"{output}: " in original.python_func.__doc__ for output in loaded.outputs)


def test_a_component_from_a_file_is_configured_in_the_pipeline_that_uses_it():
    Path("train.yaml").write_text(compile_pipeline("train"))
    train = components.load_component_from_file("train.yaml")

    @dsl.pipeline
    def own():
        train(trainer="a:b")

    assert NO_IMAGE in compile_pipeline(own)
    spec = Spec(compile_pipeline(own, **CLUSTER))
    ((task, _),) = spec.tasks()
    assert (task["cachingOptions"], spec.steps()["exec-train"]["image"]) == ({}, "team/trainer:1")
    assert task["inputs"]["parameters"]["run_id"] == {"runtimeValue": {"constant": RUN_ID}}


def test_text_that_looks_like_a_number_is_quoted_for_the_server():
    @dsl.pipeline
    def own(commit: str = "1e5"):
        tuneline.components.train(trainer=commit)

    assert "defaultValue: '1e5'" in compile_pipeline(own)


@pytest.mark.parametrize(
    ("reference", "source", "message"),
    [
        ("retrian", "", "Did you mean 'retrain'"),
        ("absent.py:p", "", "absent.py is not a Python file"),
        ("own.py:other", MIXED, "its pipelines are: mixed"),
        ("own.py:p", "def p(): ...", "@kfp.dsl.pipeline"),
        ("own.py:p", "x = 1\n1 / 0", "own.py:2: ZeroDivisionError"),
        ("own.py:p", "def (", "SyntaxError"),
        ("own.py:mixed", "from __future__ import annotations" + MIXED, "remove `from __future__"),
        ("own.py:mixed", MIXED.replace("gpu-l4x2", "tpu-v6e-4x4"), "spans 4 hosts"),
        ("own.yaml", yaml.safe_dump({"kind": "Workflow"}), "not a compiled KFP v2 pipeline"),
    ],
)
def test_a_bad_pipeline_is_refused_with_its_cause(reference, source, message):
    Path("own.py").write_text(source)
    Path("own.yaml").write_text(source)
    with pytest.raises(InputError, match=message):
        compile_pipeline(reference)


def test_a_step_on_any_gpu_gets_the_model_that_the_profile_selects():
    model = {"cloud.google.com/gke-accelerator": "nvidia-tesla-t4"}
    Path("mixed.py").write_text(MIXED.replace("gpu-l4x2", "gpu-any"))
    spec = Spec(compile_pipeline("mixed.py", load_settings(**CLUSTER, node_selector=model)))
    assert pods(spec)["exec-mine"]["nodeSelector"]["labels"].items() >= model.items()

    Path("mixed.py").write_text(MIXED)
    with pytest.raises(InputError, match="contradicts gpu-l4x2"):
        compile_pipeline("mixed.py", load_settings(**CLUSTER, node_selector=model))
