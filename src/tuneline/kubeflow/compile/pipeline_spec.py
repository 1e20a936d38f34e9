"""A compiled pipeline as plain dicts: which steps are tuneline's, and where their inputs come from."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from tuneline.errors import InputError

STEPS_PACKAGE = "tuneline.kubeflow.steps"
# The reserved top-level domain makes sure that no registry answers for it.
NO_IMAGE = "set-an-image.invalid/tuneline"
RUN_ID = "{{$.pipeline_job_uuid}}"
STEP_NAME = "{{$.pipeline_task_name}}"
IDENTITY = {"run_id": RUN_ID, "step_name": STEP_NAME}  # Inputs that every component has.
ANNOUNCER, GUARDED = "tuneline-announce", "all-steps"  # The exit handler, and the group that it follows.

Node = dict[str, Any]


@dataclass(frozen=True)
class Use:
    """One input of one step. It is fed by a pipeline input, by a constant, or else by another step."""

    component: str | None  # None: the step is not tuneline's, or the value becomes part of another.
    name: str
    input: str | None = None
    constant: Node | None = None  # Its key "constant" holds the value.
    step: int = 0  # The same for the inputs of one step.
    description: str = ""


class Spec:
    """The one or two YAML documents of a compiled pipeline or component."""

    def __init__(self, text: str, origin: str = "The pipeline") -> None:
        try:
            self.pipeline, self.platform = _documents(text)
            self.name: str = self.pipeline["pipelineInfo"]["name"]
            self.executors: dict[str, Node] = self.pipeline["deploymentSpec"]["executors"]
            self.inputs: dict[str, Node] = _inputs(self.pipeline["root"])
            self.uses()
        except (yaml.YAMLError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise InputError(
                f"{origin} is not a compiled KFP v2 pipeline. Write one with: tuneline pipeline compile"
            ) from None

    def to_yaml(self) -> str:
        platform = _pruned(self.platform, depth=6)  # Down to each executor's lists of mounts.
        documents = [self.pipeline, platform] if platform else [self.pipeline]
        return yaml.dump_all(documents, Dumper=_Dumper, sort_keys=True, width=120)

    def steps(self) -> dict[str, Node]:
        """The containers of tuneline's components, by executor."""
        containers = {label: executor.get("container", {}) for label, executor in self.executors.items()}
        return {
            label: container
            for label, container in containers.items()
            if any(f"from {STEPS_PACKAGE}" in part for part in container.get("command", []))
        }

    def pod(self, label: str) -> Node:
        """What `kfp.kubernetes` has set on an executor."""
        return dict(self.pods().get(label, {}))

    def pod_to_change(self, label: str) -> Node:
        pod = self.platform
        for key in ("platforms", "kubernetes", "deploymentSpec", "executors", label):
            pod = pod.setdefault(key, {})
        return pod

    def tasks(self) -> Iterator[tuple[Node, Node]]:
        """Every task at any depth, with its component."""
        components = self.pipeline["components"]
        for parent in (self.pipeline["root"], *components.values()):
            for task in parent.get("dag", {}).get("tasks", {}).values():
                yield task, components[task["componentRef"]["name"]]

    def pods(self) -> dict[str, Node]:
        """What `kfp.kubernetes` has set, by executor."""
        kubernetes = self.platform.get("platforms", {}).get("kubernetes", {})
        return dict(kubernetes.get("deploymentSpec", {}).get("executors", {}))

    def uses(self) -> list[Use]:
        return list(self._uses(self.pipeline["root"], {name: Use(None, name, name) for name in self.inputs}))

    def _uses(self, parent: Node, scope: dict[str, Use]) -> Iterator[Use]:
        steps = self.steps()
        for task in parent["dag"]["tasks"].values():
            component = self.pipeline["components"][task["componentRef"]["name"]]
            args = steps.get(component.get("executorLabel"), {}).get("args")
            function = args[args.index("--function_to_execute") + 1] if args else None
            declared = _inputs(component)
            given = {}
            for name, source in task.get("inputs", {}).get("parameters", {}).items():
                outer = scope.get(source.get("componentInputParameter"))
                outer = outer or Use(None, name, constant=source.get("runtimeValue"))
                reader = function if name in declared else None
                meaning = declared.get(name, {}).get("description", "")
                given[name] = Use(reader, name, outer.input, outer.constant, id(task), meaning)
            if "dag" not in component:
                yield from given.values()
                continue
            condition = task.get("triggerPolicy", {}).get("condition", "")
            yield from (use for name, use in given.items() if f"'{name}'" in condition)
            yield from self._uses(component, given)


class _Dumper(yaml.SafeDumper):
    """Writes no anchors, and code as a block, so that two versions of a pipeline diff well."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        # The server reads YAML 1.2, where text such as 1e5 or 0o7 is a number unless it is quoted.
        if tag.endswith(":str") and value[:1] in "+-.0123456789" and not value.startswith("--"):
            style = "'"
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def _documents(text: str) -> tuple[Node, Node]:
    """The pipeline and its platform's settings, from any form in which KFP writes them."""
    if text.lstrip().startswith("{"):  # As YAML, JSON's 1e-05 would be text.
        documents = [json.loads(text)]
    else:
        documents = list(filter(None, yaml.load_all(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))))
    for document in documents:
        if document.get("kind") == "PipelineVersion":
            return document["spec"]["pipelineSpec"], document["spec"].get("platformSpec") or {}
    return documents[0], documents[1] if len(documents) > 1 else {}


def _pruned(node: Any, depth: int) -> Any:
    if not depth or not isinstance(node, dict):
        return node
    children = {key: _pruned(value, depth - 1) for key, value in node.items()}
    return {key: value for key, value in children.items() if value not in ({}, [])}


def _inputs(component: Node) -> dict[str, Node]:
    return dict(component.get("inputDefinitions", {}).get("parameters", {}))
