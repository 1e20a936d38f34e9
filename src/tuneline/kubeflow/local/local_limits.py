"""Refuse, before its first step, a pipeline that needs what only a server has."""

import ast
import itertools
import logging
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib.machinery import PathFinder
from importlib.util import find_spec
from typing import Any

from tuneline.errors import InputError, TunelineError
from tuneline.kubeflow.compile.pipeline_spec import Node, Spec
from tuneline.kubeflow.local.artifact_files import importable
from tuneline.kubeflow.local.broken_graphs import graph_faults
from tuneline.kubeflow.local.conditions import comparisons
from tuneline.kubeflow.local.local_step import python_source
from tuneline.kubeflow.local.task_inputs import Values, formatted

_UNFILLED = re.compile(r"\{\{\$\.pipeline_\w+\}\}")
_SERVERS_WORKSPACE = re.compile(r"""['"]/kfp-workspace\b""")
_log = logging.getLogger("tuneline")


def check_local(spec: Spec, parameters: Mapping[str, Any]) -> None:
    ours, uses, faults = spec.steps(), spec.uses(), list(graph_faults(spec))
    known = {name: each.get("defaultValue") for name, each in spec.inputs.items()} | dict(parameters)
    for task, component in spec.tasks():
        _check_condition(task)
        _warn_of_placeholders(task)
        if "dag" in component or (label := component["executorLabel"]) in ours:
            continue
        step, executor = label.removeprefix("exec-"), spec.executors[label]
        if "importer" in executor:
            given = {
                use.name: use.constant["constant"] if use.constant else known.get(use.input or "")
                for use in uses
                if use.step == id(task)
            }
            faults += [f"The step {step} cannot run. {fault}" for fault in _unreachable(task, given)]
        elif (source := python_source(executor.get("container", {}))) is None:
            faults.append(f"The step {step} is a container, which needs a KFP server. Set kfp_host.")
        else:
            lacks = [
                *_uninstalled(step, executor["container"], source),
                *_only_in_pods(component, source),
                *_lacking(spec.pod(label)),
            ]
            faults += [f"The step {step} {lack}, or set kfp_host." for lack in lacks]
    if faults:
        raise InputError("\n".join(dict.fromkeys(faults)))


def _unreachable(importer: Node, given: Values) -> Iterator[InputError]:
    with suppress(TunelineError):  # Only the run can tell the URI.
        uri = formatted(given.get("uri"), given)
        may_be_written = uri and "://" not in uri and ("dependentTasks" in importer or "{{$" in uri)
        if uri is not None and not may_be_written:
            try:
                importable(uri)
            except InputError as error:
                yield error


def _uninstalled(step: str, container: Node, source: str) -> Iterator[str]:
    """`packages_to_install` would change the user's environment, so they must be in it already."""
    script = " ".join(container["command"][: container["command"].index(source)])
    installs = [each for each in re.findall(r"pip install[^&]*", script) if "'kfp==" not in each]
    if not installs:
        return
    missing = [
        module
        for module in _first_imports(source)
        if not (PathFinder.find_spec(module, [os.getcwd()]) or find_spec(module))
    ]
    if missing and "sys.path" not in source:
        packages = shlex.join(re.findall(r"'([^']+)'", installs[0]))
        yield f"imports {missing[0]}, which this Python environment lacks. Run: pip install {packages}"
    else:
        _log.warning(
            "The step %s runs in this Python environment: its packages_to_install are not installed.", step
        )


def _first_imports(source: str) -> Iterator[str]:
    """The packages that a component's function imports before it does anything else."""
    with suppress(SyntaxError):  # It is for another version of Python.
        body = getattr(ast.parse(source).body[-1], "body", [])
        for node in itertools.takewhile(_is_preamble, body):
            match node:
                case ast.Import(names):
                    yield from (each.name.partition(".")[0] for each in names)
                case ast.ImportFrom(str(module)):
                    yield module.partition(".")[0]


def _is_preamble(node: ast.stmt) -> bool:
    docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return docstring or isinstance(node, ast.Import | ast.ImportFrom)


def _only_in_pods(component: Node, source: str) -> Iterator[str]:
    declared = component.get("inputDefinitions", {}).get("parameters", {})
    if any(each.get("parameterType") == "TASK_CONFIG" for each in declared.values()):
        yield "takes its pod's settings as a dsl.TaskConfig. Give it plain parameters"
    if _SERVERS_WORKSPACE.search(source):
        yield "names /kfp-workspace in its code. Give it dsl.WORKSPACE_PATH_PLACEHOLDER as an input"


def _lacking(pod: Node) -> Iterator[str]:
    """The variables and folders that Kubernetes would give a step, unless this machine has them."""
    entries = [entry for each in pod.values() if isinstance(each, list) for entry in each]
    needed = [entry for entry in entries if isinstance(entry, dict) and not entry.get("optional")]
    variables = [key["envVar"] for entry in needed for key in entry.get("keyToEnv", [])]
    for name in [*variables, *(entry["name"] for entry in pod.get("fieldPathAsEnv", []))]:
        if name not in os.environ:
            yield f"gets the variable {name} from Kubernetes. Export it here"
    for entry in needed:
        if "mountPath" in entry and not os.path.isdir(entry["mountPath"]):
            yield f"mounts a volume at {entry['mountPath']}. Make that folder here"


def _check_condition(task: Node) -> None:
    for part in comparisons(task.get("triggerPolicy", {}).get("condition", "")):
        if part.number_as_text:
            _log.warning(
                "A condition compares with %r as text, as on a server, so that '10' < '9'. "
                "To compare numbers, give the loop's list a type, such as List[int].",
                part.number_as_text,
            )


def _warn_of_placeholders(task: Node) -> None:
    for name, source in task.get("inputs", {}).get("parameters", {}).items():
        text = str(source.get("runtimeValue", {}).get("constant"))
        if (found := _UNFILLED.search(text)) and (found[0] != text or "pipeline_root" in text):
            _log.warning(
                "%s stays as text in the input %s, as on a server. That fills in the placeholders of a run "
                "and a task only where one is the whole value, and the pipeline root never.",
                found[0],
                name,
            )
