"""A last step for any pipeline on a server, which tells the webhook if the others have failed."""

import copy
import importlib

from tuneline.kubeflow.compile.compiler import compile_pipeline
from tuneline.kubeflow.compile.pipeline_spec import ANNOUNCER, GUARDED, Node, Spec
from tuneline.settings import Settings


def announces(spec: Spec) -> bool:
    return ANNOUNCER in spec.pipeline["root"]["dag"]["tasks"]


def add_announcer(spec: Spec, settings: Settings) -> None:
    """Put the pipeline's tasks in one group, as `dsl.ExitHandler` does. Its inputs and outputs stay."""
    if announces(spec):
        return
    # By name, as for any shipped pipeline: the components are built on this package.
    own = Spec(
        compile_pipeline(importlib.import_module("tuneline.components._announce").announcing, settings)
    )
    task = own.pipeline["root"]["dag"]["tasks"][ANNOUNCER]
    task["inputs"]["parameters"]["pipeline"] = {"runtimeValue": {"constant": spec.name}}
    task |= {"dependentTasks": [GUARDED], "triggerPolicy": {"strategy": "ALL_UPSTREAM_TASKS_COMPLETED"}}

    root = spec.pipeline["root"]
    spec.pipeline["components"] |= own.pipeline["components"] | {f"comp-{GUARDED}": copy.deepcopy(root)}
    spec.executors |= own.executors
    for label, pod in own.pods().items():
        spec.pod_to_change(label).update(pod)
    group = {
        "taskInfo": {"name": GUARDED},
        "componentRef": {"name": f"comp-{GUARDED}"},
        "inputs": {"parameters": {name: {"componentInputParameter": name} for name in spec.inputs}},
    }
    root["dag"] = {"tasks": {GUARDED: group, ANNOUNCER: task}, **_outputs(root.get("outputDefinitions", {}))}


def _outputs(declared: Node) -> Node:
    source = {"producerSubtask": GUARDED}
    parameters = {
        name: {"valueFromParameter": source | {"outputParameterKey": name}}
        for name in declared.get("parameters", {})
    }
    artifacts = {
        name: {"artifactSelectors": [source | {"outputArtifactKey": name}]}
        for name in declared.get("artifacts", {})
    }
    return {"outputs": {"parameters": parameters, "artifacts": artifacts}} if declared else {}
