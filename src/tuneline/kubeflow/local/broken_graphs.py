"""Pipelines that KFP compiles, but that would fail midway on a server, and so here."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from tuneline.kubeflow.compile.pipeline_spec import Node, Spec
from tuneline.kubeflow.local.local_step import python_source

_LIST_OF_LISTS = re.compile(r"(typing\.)?list\[(typing\.)?list\b", re.IGNORECASE)


class _Origin(NamedTuple):
    """Of a value: the type of the step's output, and the number of loops through which it was collected."""

    kind: str = ""
    loops: int = 0


def graph_faults(spec: Spec) -> Iterator[str]:
    return _faults(spec, spec.pipeline["root"], {})


def _faults(spec: Spec, graph: Node, inputs: dict[str, _Origin]) -> Iterator[str]:
    declared = graph.get("inputDefinitions", {}).get("parameters", {})
    for name, task in graph["dag"].get("tasks", {}).items():
        if "artifactIterator" in task:
            yield "A KFP server cannot loop over artifacts. Hand the whole list to one step."
        origins = {}
        for key, source in task.get("inputs", {}).get("parameters", {}).items():
            if output := source.get("taskOutputParameter"):
                origins[key] = _origin(spec, graph, output["producerTask"], output["outputParameterKey"])
            elif (read := source.get("componentInputParameter")) in inputs:
                origins[key] = inputs[read]
            elif read and read not in declared:
                yield (
                    f"KFP compiled {name} to read {read}, which nothing gives, so a server fails too. "
                    "If an f-string holds a loop's item, give the item to the step as an input instead."
                )
        component = spec.pipeline["components"][task["componentRef"]["name"]]
        if "dag" in component:
            yield from _faults(spec, component, origins)
            continue
        for key, origin in origins.items():
            if origin.loops > 1 and origin.kind != "LIST" and _wants_lists(spec, component, key):
                yield (
                    f"The step {name} takes {key} as a list of lists, but a KFP server collects nested loops "
                    "into one flat list. Take that, or have a step in the outer loop return each inner list."
                )


def _origin(spec: Spec, graph: Node, producer: str, key: str) -> _Origin:
    task = graph["dag"]["tasks"][producer]
    component = spec.pipeline["components"][task["componentRef"]["name"]]
    if "dag" not in component:
        return _Origin(component["outputDefinitions"]["parameters"][key].get("parameterType", ""))
    output = component["dag"]["outputs"]["parameters"][key]
    source = output.get("valueFromParameter") or output["valueFromOneof"]["parameterSelectors"][0]
    inner = _origin(spec, component, source["producerSubtask"], source["outputParameterKey"])
    return _Origin(inner.kind, inner.loops + ("parameterIterator" in task))


def _wants_lists(spec: Spec, component: Node, name: str) -> bool:
    """Only the function's annotation tells: in the compiled pipeline, every list has the same type."""
    source = python_source(spec.executors[component["executorLabel"]].get("container", {}))
    with suppress(SyntaxError):
        match ast.parse(source or "").body:
            case [*_, ast.FunctionDef(args=ast.arguments(args=arguments))]:
                typed = {each.arg: ast.unparse(each.annotation) for each in arguments if each.annotation}
                return bool(_LIST_OF_LISTS.match(typed.get(name, "")))
    return False
