"""Each step of the compiled `tune_and_train` as a real pod. The test plays the parts of KFP's server."""

import graphlib
import json
import shutil
from pathlib import Path

import pytest
from helpers import REPO, eventually
from line_model import AWKWARD, SEARCH, write_data

import tuneline
from tuneline.cluster.resources import PODS
from tuneline.jobs.kubernetes.pods import restricted_pod
from tuneline.kubeflow import compile_pipeline
from tuneline.kubeflow.compile.parameters import prepare
from tuneline.kubeflow.compile.pipeline_spec import RUN_ID, STEP_NAME, Spec
from tuneline.settings import load_settings
from tuneline.store import Store

pytestmark = pytest.mark.cluster

# As KFP's launcher does, it moves artifacts between the bucket and /s3, and gives the step no credential.
LAUNCHER = """
import json, os, pathlib, subprocess, sys
from tuneline.store import Store

for_step = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
store = Store(os.environ["TUNELINE_STORE"], endpoint=os.environ.get("TUNELINE_STORE_ENDPOINT"))
artifacts = pathlib.Path(store.uri("artifacts").replace("s3://", "/s3/"))
store.download_tree("artifacts", artifacts)
subprocess.run(sys.argv[1:], env=for_step, check=True)
store.upload_tree(artifacts, "artifacts")
"""


def executor_input(name, task, component, parameters, outputs, store):
    def value(source):
        if produced := source.get("taskOutputParameter"):
            return outputs[produced["producerTask"]]["parameterValues"][produced["outputParameterKey"]]
        if "runtimeValue" in source:
            return {RUN_ID: "run-1", STEP_NAME: name}[source["runtimeValue"]["constant"]]
        return parameters[source["componentInputParameter"]]

    def artifact(source):
        produced = source["taskOutputArtifact"]
        return outputs[produced["producerTask"]]["artifacts"][produced["outputArtifactKey"]]

    declared = component["inputDefinitions"]["parameters"]
    values = {key: each["defaultValue"] for key, each in declared.items() if "defaultValue" in each}
    values |= {key: value(source) for key, source in task["inputs"]["parameters"].items()}
    artifacts = {key: artifact(source) for key, source in task["inputs"].get("artifacts", {}).items()}
    folder = store.uri(f"artifacts/{name}")
    wanted = {
        key: {"artifacts": [{"name": key, "uri": f"{folder}/{key}", "type": each["artifactType"]}]}
        for key, each in component["outputDefinitions"]["artifacts"].items()
    }
    places = {key: {"outputFile": f"/tmp/{key}"} for key in component["outputDefinitions"]["parameters"]}
    output_file = f"{folder.replace('s3://', '/s3/')}/outputs.json"
    return {
        "inputs": {"parameterValues": values, "artifacts": artifacts},
        "outputs": {"artifacts": wanted, "parameters": places, "outputFile": output_file},
    }


def step_pod(name, spec, label, given, secret):
    compiled = spec.steps()[label]
    template = restricted_pod(compiled["image"], ["python3", "-c", LAUNCHER])
    pod, container = template["spec"], template["spec"]["containers"][0]
    # Not escaped, as KFP does not escape: Kubernetes really rewrites $$ and $(NAME) in them.
    container["args"] = [
        word.replace("{{$}}", json.dumps(given)) for word in compiled["command"] + compiled["args"]
    ]
    container["env"] = [*compiled["env"], {"name": "HOME", "value": "/tmp"}]
    container["envFrom"] = [{"secretRef": {"name": secret}}]
    pod |= {"serviceAccountName": "tuneline", "automountServiceAccountToken": True}
    (mount,) = spec.platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"][label][
        "secretAsVolume"
    ]
    volumes = {"/tmp": {"emptyDir": {}}, "/s3": {"emptyDir": {}}}
    volumes[mount["mountPath"]] = {"secret": {"secretName": mount["secretName"]}}
    pod["volumes"] = [{"name": f"v{index}", **source} for index, source in enumerate(volumes.values())]
    container["volumeMounts"] = [
        {"name": f"v{index}", "mountPath": path} for index, path in enumerate(volumes)
    ]
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": f"step-{name}"}, "spec": pod}


def run_pod(admin, manifest):
    name = admin.create(manifest)["metadata"]["name"]
    try:
        eventually(lambda: admin.get(PODS, name)["status"]["phase"] in ("Succeeded", "Failed"), timeout=400)
        assert admin.get(PODS, name)["status"]["phase"] == "Succeeded", admin.logs(name)
    finally:
        admin.delete(PODS, name)


def test_each_compiled_step_runs_as_a_pod(kubernetes, nothing_left, tmp_path):
    settings = load_settings()
    store = Store.open(settings)
    write_data(tmp_path)
    for split in ("train.json", "test.json"):
        store.put(f"incoming/{split}", tmp_path / split)
    shutil.copy(REPO / "tests/support/project/line_model.py", ".")
    Path("search.yaml").write_text(SEARCH)

    text = compile_pipeline("tune_and_train", settings)
    spec = Spec(text)
    values = {"data": store.uri("incoming"), "experiment": "search.yaml", "fixed": json.dumps(AWKWARD)}
    values |= {"trainer": "line_model:train", "evaluator": "line_model:evaluate"}
    parameters = {name: each["defaultValue"] for name, each in spec.inputs.items()} | prepare(
        text, values, settings
    )

    tasks, outputs = spec.pipeline["root"]["dag"]["tasks"], {}
    needs = {name: task.get("dependentTasks", []) for name, task in tasks.items()}
    for name in graphlib.TopologicalSorter(needs).static_order():
        component = spec.pipeline["components"][tasks[name]["componentRef"]["name"]]
        given = executor_input(name, tasks[name], component, parameters, outputs, store)
        run_pod(
            kubernetes.admin, step_pod(name, spec, component["executorLabel"], given, settings.store_secret)
        )
        outputs[name] = json.loads(store.get(f"artifacts/{name}/outputs.json"))

    trained = json.loads(store.get("artifacts/train/model/model.json"))
    assert json.dumps(trained, sort_keys=True) == json.dumps(AWKWARD | {"slope": 2.0}, sort_keys=True)
    assert json.loads(outputs["evaluate"]["parameterValues"]["scores"]) == {"error": 0.0, "broken": None}
    assert b"slope" in store.get("artifacts/tune/report.html")
    runs = [tuneline.attach(listed.id).run for listed in tuneline.list_runs()]
    assert sorted((run.kind, run.settings.backend) for run in runs) == [
        ("experiment", "kubernetes"),
        *[("job", "kubernetes")] * 2,
    ]
