"""Carry out a compiled pipeline: its tasks in order, with their conditions, loops and retries."""

import itertools
import json
import math
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from graphlib import TopologicalSorter
from pathlib import Path

from tuneline.errors import TunelineError
from tuneline.kubeflow.compile.pipeline_spec import Node, Spec
from tuneline.kubeflow.local.artifact_files import importable
from tuneline.kubeflow.local.conditions import comparisons
from tuneline.kubeflow.local.local_step import Attempt
from tuneline.kubeflow.local.server_values import as_text, carried
from tuneline.kubeflow.local.task_inputs import Scope, Values, formatted, in_workspace, with_defaults

_ITEMS_AT_ONCE = 2  # For a loop that sets no `parallelism`: all of its steps share this machine.


class StepFailed(Exception):
    """Its argument names the attempt, whose log has the cause."""


class _Collected(list[object]):
    """The outputs of a loop. A server joins those of nested loops into one flat list."""


class Run:
    """One run of a pipeline, which keeps what its steps write in `folder`."""

    def __init__(self, spec: Spec, folder: Path, placeholders: Mapping[str, str]) -> None:
        self._spec, self._folder, self._placeholders = spec, folder, placeholders

    def outputs(self, parameters: Values) -> Values:
        """Run to the end. `StepFailed` is raised once all that does not depend on the failure has run."""
        root = self._spec.pipeline["root"]
        given = in_workspace(with_defaults(parameters, root), self._placeholders)
        outputs = self._graph(root, given, retry={})
        for name, declared in root.get("outputDefinitions", {}).get("parameters", {}).items():
            # Collected from a branch that is in no loop, a list has one value or none.
            if declared.get("parameterType") == "LIST" and not isinstance(outputs.get(name), list):
                outputs[name] = [outputs[name]] if name in outputs else []
        return outputs

    def _graph(self, component: Node, inputs: Values, retry: Node) -> Values:
        """`retry` is the policy of an outer pipeline, for the steps that have none of their own."""
        scope = Scope(inputs | with_defaults(inputs, component), self._placeholders)
        tasks = component["dag"].get("tasks", {})
        failures: dict[str, StepFailed] = {}
        upstream = {name: _upstream(task) for name, task in tasks.items()}
        for name in TopologicalSorter(upstream).static_order():
            task = {"retryPolicy": retry} | tasks[name]
            if task.get("triggerPolicy", {}).get("strategy") != "ALL_UPSTREAM_TASKS_COMPLETED":
                if not scope.succeeded.keys() >= set(upstream[name]):
                    continue
            elif upstream[name] and (scope.succeeded | failures).keys().isdisjoint(upstream[name]):
                Attempt(self._folder, name).say("Skipped, as on a server: the task before it never started.")
                continue
            try:
                if (outputs := self._task(name, task, scope)) is not None:
                    scope.succeeded[name] = outputs
            except StepFailed as failure:
                failures[name] = failure
        if failures:
            raise next(iter(failures.values()))
        return scope.outputs(component["dag"])

    def _task(self, name: str, task: Node, scope: Scope) -> Values | None:
        """The task's outputs, or None if its condition does not hold."""
        component = self._spec.pipeline["components"][task["componentRef"]["name"]]
        try:
            given, artifacts = scope.parameters(name, task), scope.artifacts(task)
            parameters = with_defaults(given, component)
            condition = comparisons(task.get("triggerPolicy", {}).get("condition", ""))
            if not all(part.holds(given | parameters) for part in condition):
                return None
            if "parameterIterator" in task:
                return self._loop(task, component, given | artifacts)
            if "dag" in component:
                return self._graph(component, given | artifacts, task["retryPolicy"])
            if importer := self._spec.executors[component["executorLabel"]].get("importer"):
                return _imported(importer, parameters)
            return self._step(name, task["retryPolicy"], component, parameters, artifacts)
        except TunelineError as error:
            attempt = Attempt(self._folder, name)
            attempt.say(error)
            raise StepFailed(attempt.name) from None

    def _loop(self, task: Node, body: Node, inputs: Values) -> Values:
        source, item_name = task["parameterIterator"]["items"], task["parameterIterator"]["itemInput"]
        items = source.get("raw") or inputs.get(source["inputParameter"])
        with suppress(ValueError):
            items = json.loads(as_text(items))
        if not isinstance(items, list):
            raise TunelineError(f"A loop needs a list, but was given {items!r:.200}.")
        at_once = task.get("iteratorPolicy", {}).get("parallelismLimit") or _ITEMS_AT_ONCE
        with ThreadPoolExecutor(at_once) as pool:
            passes = [
                pool.submit(self._graph, body, inputs | {item_name: item}, task["retryPolicy"])
                for item in items
            ]
        declared = body.get("outputDefinitions", {})
        artifacts = declared.get("artifacts", {})
        collected = {name: _Collected() for name in [*declared.get("parameters", {}), *artifacts]}
        for each in passes:
            for name, value in each.result().items():
                collected[name] += value if name in artifacts or isinstance(value, _Collected) else [value]
        return dict(collected)

    def _step(self, name: str, retry: Node, component: Node, parameters: Values, artifacts: Values) -> Values:
        pause, patience = (
            float(retry.get(key, "0s")[:-1]) for key in ("backoffDuration", "backoffMaxDuration")
        )
        deadline = time.monotonic() + (patience or math.inf)
        # These policies are for pods that are lost, not for steps that fail.
        retries = 0 if retry.get("policy", "").endswith("_ERROR") else retry.get("maxRetryCount", 0)
        for index in itertools.count():
            attempt = Attempt(self._folder, name)
            if (outputs := attempt.run(self._spec, component, parameters, artifacts)) is not None:
                return outputs
            if index >= retries or time.monotonic() + pause > deadline:
                break
            time.sleep(pause)
            pause *= retry.get("backoffFactor", 2)
        raise StepFailed(attempt.name)


def _upstream(task: Node) -> list[str]:
    """KFP's compiler does not list a task whose output is only used for a setting, such as a CPU limit."""
    sources = task.get("inputs", {}).get("parameters", {}).values()
    read = [each["taskOutputParameter"]["producerTask"] for each in sources if "taskOutputParameter" in each]
    return [*task.get("dependentTasks", []), *read]


def _imported(importer: Node, parameters: Values) -> Values:
    path = importable(parameters.get("uri", ""))
    metadata = carried(formatted(importer.get("metadata", {}), parameters), "Its metadata")
    return {"artifact": [{"uri": path, "type": importer["typeSchema"], "metadata": metadata}]}
