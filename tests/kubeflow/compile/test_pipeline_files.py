"""A pipeline is the same in every form in which KFP writes it, and a macro is never taken for text."""

import runpy
from pathlib import Path

import pytest
from kfp import compiler
from kfp.compiler.compiler_utils import KubernetesManifestOptions

from tuneline import InputError, kubeflow

SOURCE = """
from kfp import dsl

@dsl.component(base_image="python:3.11")
def show(day: str, rate: float):
    print(day, rate, "é")

@dsl.pipeline
def inner(day: str, rate: float):
    show(day=day, rate=rate)

@dsl.pipeline
def outer(day: str = "", rate: float = 1e-05):
    inner(day=day, rate=rate)
"""


@pytest.fixture(autouse=True)
def source():
    Path("flow.py").write_text(SOURCE, encoding="utf-8")


@pytest.mark.filterwarnings("ignore:Compiling to JSON")
@pytest.mark.parametrize("name", ["flow.yaml", "flow.json", "manifest.yaml"])
def test_a_compiled_file_gives_what_its_source_gives(name):
    options = {}
    if name == "manifest.yaml":
        manifest = KubernetesManifestOptions(include_pipeline_manifest=True)
        options = {"kubernetes_manifest_format": True, "kubernetes_manifest_options": manifest}
    compiler.Compiler().compile(runpy.run_path("flow.py")["outer"], name, **options)
    Path(name).write_text(Path(name).read_text(), encoding="utf-8-sig", newline="\r\n")
    assert kubeflow.compile_pipeline(name) == kubeflow.compile_pipeline("flow.py:outer")


def test_a_file_alone_means_its_outermost_pipeline():
    assert kubeflow.compile_pipeline("flow.py") == kubeflow.compile_pipeline("flow.py:outer")


@pytest.mark.parametrize("macro", ["[[ScheduledTime.2006-01-02]]", "{{$.currentTime.strftime('%Y')}}"])
def test_a_macro_that_would_stay_text_is_refused(macro):
    with pytest.raises(InputError, match="a local run would hand on as text"):
        kubeflow.run_pipeline("flow.py", {"day": f"data/{macro}"})
    with pytest.raises(InputError, match="a schedule would hand on as text"):
        kubeflow.create_schedule("daily", "flow.py", {"day": macro}, cron="0 2 * * *")
