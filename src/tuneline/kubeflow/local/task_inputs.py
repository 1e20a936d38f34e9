"""What a task is given: values of its graph, outputs of other tasks, and constants with placeholders."""

import json
import re
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tuneline.errors import TunelineError
from tuneline.kubeflow.compile.pipeline_spec import STEP_NAME, Node
from tuneline.kubeflow.local.server_values import as_declared, as_text

# By name. An artifact's value is a list of KFP's records, each with a `uri` and `metadata`.
Values = dict[str, Any]

WORKSPACE = "{{$.workspace_path}}"
_IN_WORKSPACE = re.compile(rf"{re.escape(WORKSPACE)}|^/kfp-workspace(?=/|$)")
_F_STRING = re.compile(r"\{\{\$\.inputs\.parameters\['([^']+)'\]\}\}")
_FIELD = re.compile(r'parseJson\(string_value\)\["(.*)"\]')


@dataclass(frozen=True)
class Scope:
    """One pass through a graph: the pipeline, a branch, one item of a loop, or a pipeline within it."""

    inputs: Values
    placeholders: Mapping[str, str]
    succeeded: dict[str, Values] = field(default_factory=dict)  # The outputs of its tasks so far.
    id: str = field(default_factory=lambda: str(secrets.randbits(48)))  # A server has one for all its tasks.

    def parameters(self, name: str, task: Node) -> Values:
        """One that is None is left out, so that its default applies."""
        sources = task.get("inputs", {}).get("parameters", {})
        found = {key: self._parameter(source) for key, source in sources.items()}
        whole = {**self.placeholders, STEP_NAME: name, "{{$.pipeline_task_uuid}}": self.id}
        for key, source in sources.items():
            if isinstance(constant := source.get("runtimeValue", {}).get("constant"), str | list | dict):
                # A server fills these in only where they are the whole value.
                known = whole.get(constant) if isinstance(constant, str) else None
                found[key] = known or formatted(in_workspace(constant, self.placeholders), found)
        return {key: value for key, value in found.items() if value is not None}

    def artifacts(self, task: Node) -> Values:
        found = {}
        for key, source in task.get("inputs", {}).get("artifacts", {}).items():
            if output := source.get("taskOutputArtifact"):
                found[key] = self._output(output["producerTask"], output["outputArtifactKey"])
            else:
                found[key] = self.inputs.get(source["componentInputArtifact"])
        return {key: value for key, value in found.items() if value is not None}

    def outputs(self, graph: Node) -> Values:
        """What the graph returns. Of a `dsl.OneOf`, that is the output of the branch that ran."""
        declared = graph.get("outputs", {})
        selectors = {name: each["artifactSelectors"] for name, each in declared.get("artifacts", {}).items()}
        for name, each in declared.get("parameters", {}).items():
            one_of = each.get("valueFromOneof")
            selectors[name] = one_of["parameterSelectors"] if one_of else [each["valueFromParameter"]]
        found = {}
        for name, choices in selectors.items():
            for choice in choices:
                key = choice.get("outputParameterKey") or choice["outputArtifactKey"]
                if (value := self._output(choice["producerSubtask"], key)) is not None:
                    found[name] = value
        return found

    def _output(self, task: str, key: str) -> Any:
        return self.succeeded.get(task, {}).get(key)

    def _parameter(self, source: Node) -> Any:
        match source:
            case {"componentInputParameter": name}:
                value = self.inputs.get(name)
            case {"taskOutputParameter": output}:
                value = self._output(output["producerTask"], output["outputParameterKey"])
            case {"taskFinalStatus": {"producerTask": task}}:
                value = {
                    "state": "COMPLETE" if task in self.succeeded else "FAILED",
                    "pipelineTaskName": task,
                    "pipelineJobResourceName": self.placeholders["{{$.pipeline_job_resource_name}}"],
                }
            case _:
                value = source.get("runtimeValue", {}).get("constant")
        if selector := _FIELD.fullmatch(source.get("parameterExpressionSelector", "")):
            try:
                return json.loads(as_text(value))[selector[1]]
            except (ValueError, LookupError, TypeError):
                raise TunelineError(f"The item {as_text(value):.200} has no field {selector[1]!r}.") from None
        return value


def with_defaults(given: Values, component: Node) -> Values:
    """The parameters that a component declares, each as its type."""
    found = {}
    for name, declared in component.get("inputDefinitions", {}).get("parameters", {}).items():
        if (value := given.get(name, declared.get("defaultValue"))) is not None:
            found[name] = as_declared(value, declared, f"The input {name.removeprefix('pipelinechannel--')}")
    return found


def formatted(constant: Any, parameters: Values) -> Any:
    """A constant with the values of its f-strings in place."""

    def filled(text: str) -> str:
        return _F_STRING.sub(lambda place: _in_f_string(place[1], parameters), text)

    return map_texts(filled, constant)


def in_workspace(constant: Any, placeholders: Mapping[str, str]) -> Any:
    """A constant with the run's workspace, if it has one, in place of the server's."""
    if not (folder := placeholders.get(WORKSPACE)):
        return constant
    return map_texts(lambda text: _IN_WORKSPACE.sub(lambda _: folder, text), constant)


def map_texts(change: Callable[[str], str], value: Any) -> Any:
    match value:
        case dict():
            return {change(key): map_texts(change, item) for key, item in value.items()}
        case list():
            return [map_texts(change, item) for item in value]
    return change(value) if isinstance(value, str) else value


def _in_f_string(name: str, parameters: Values) -> str:
    if parameters.get(name) is None:
        raise TunelineError(f"An f-string reads {name.removeprefix('pipelinechannel--')}, which is None.")
    return as_text(parameters[name])
