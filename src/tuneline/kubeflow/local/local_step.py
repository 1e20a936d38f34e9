"""Run one lightweight Python component in this interpreter, through KFP's own executor."""

import errno
import itertools
import json
import os
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from tuneline.errors import TunelineError
from tuneline.kubeflow.compile.pipeline_spec import Node, Spec
from tuneline.kubeflow.local.artifact_files import InputCopies, copy
from tuneline.kubeflow.local.server_values import as_declared, carried
from tuneline.kubeflow.local.step_logs import MESSAGE, STARTED, raw_log
from tuneline.kubeflow.local.task_inputs import Values, map_texts

_BOOLEANS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}
_READERS: dict[str, Callable[[str], Any]] = {
    "NUMBER_INTEGER": int,
    "NUMBER_DOUBLE": float,
    "BOOLEAN": lambda text: _BOOLEANS[text.lower()],
}


def python_source(container: Node) -> str | None:
    """The code of a lightweight component. It follows the script that would run it in a pod."""
    pairs = itertools.pairwise(container.get("command", []))
    return next((source for script, source in pairs if "ephemeral_component.py" in script), None)


class Attempt:
    """One try of one step. It is named `step`, or `step.2` and so on in a loop or after a retry."""

    def __init__(self, run_folder: Path, step: str) -> None:
        for number in itertools.count(1):
            self.name = f"{step}.{number}" if number > 1 else step
            self._folder = run_folder / "steps" / self.name
            with suppress(FileExistsError):
                self._folder.mkdir(parents=True)
                break
        self._log, self._result = raw_log(run_folder, self.name), self._folder / "executor_output.json"

    def say(self, cause: object) -> None:
        with self._log.open("a", encoding="utf-8", errors="replace") as log:
            print(f"{MESSAGE}{cause}", file=log)

    def run(self, spec: Spec, component: Node, parameters: Values, artifacts: Values) -> Values | None:
        """Return the step's outputs, or None if it failed. Then its log says why."""
        declared, label = component.get("outputDefinitions", {}), component["executorLabel"]
        self._log.write_text(f"{STARTED}\n")
        try:
            with InputCopies(self._folder / ".inputs") as copies:
                if label not in spec.steps():  # tuneline's steps only read, and know their work by the URIs.
                    artifacts = {name: copies.of(records) for name, records in artifacts.items()}
                request = {"inputs": _inputs(component, parameters, artifacts)}
                if code := self._execute(spec, label, request | {"outputs": self._places(declared)}):
                    if code < 0:
                        self.say(f"It was ended by a signal: {signal.strsignal(-code)}.")
                    return None
                outputs: Values = map_texts(copies.to_originals, self._outputs(declared))
                return outputs
        except (TunelineError, OSError, UnicodeError) as error:
            too_long = isinstance(error, OSError) and error.errno == errno.E2BIG
            self.say("Its inputs are too long for a command line. Pass an artifact." if too_long else error)
        except subprocess.TimeoutExpired as error:
            self.say(f"It ran past its timeout of {error.timeout:.0f} s.")
        return None

    def _places(self, declared: Node) -> Node:
        return {
            "outputFile": str(self._result),
            "parameters": {
                name: {"outputFile": str(self._folder / name)} for name in declared.get("parameters", {})
            },
            "artifacts": {
                name: {
                    "artifacts": [
                        {"name": name, "type": each["artifactType"], "uri": str(self._folder / name)}
                    ]
                }
                for name, each in declared.get("artifacts", {}).items()
            },
        }

    def _execute(self, spec: Spec, label: str, request: Node) -> int:
        container = spec.executors[label]["container"]
        # In a folder of its own, since that goes on the step's sys.path.
        module = self._folder / ".source" / "ephemeral_component.py"
        module.parent.mkdir()
        module.write_text(python_source(container) or "", encoding="utf-8")
        command = [sys.executable, "-m", "kfp.dsl.executor_main", "--component_module_path", str(module)]
        command += [
            json.dumps(request, ensure_ascii=False) if word == "{{$}}" else word for word in container["args"]
        ]
        own = {each["name"]: each.get("value", "") for each in container.get("env", [])}
        limit = float(spec.pod(label).get("activeDeadlineSeconds", 0)) or None
        with self._log.open("ab") as log:
            env = os.environ | own | {"_KFP_RUNTIME": "true"}
            return subprocess.call(command, env=env, stdout=log, stderr=log, timeout=limit)

    def _outputs(self, declared: Node) -> Values:
        result = json.loads(self._result.read_bytes()) if self._result.exists() else {}
        returned, outputs = result.get("parameterValues", {}), {}
        for name, each in declared.get("parameters", {}).items():
            value = returned[name] if name in returned else self._written(name, each["parameterType"])
            outputs[name] = as_declared(value, each, f"The output {name}")
        for name, place in self._places(declared)["artifacts"].items():
            record = place["artifacts"][0] | result.get("artifacts", {}).get(name, place)["artifacts"][0]
            record["uri"] = record["uri"] or str(self._folder / name)
            record["metadata"] = carried(record.get("metadata", {}), name)
            if (custom := record.pop("custom_path", record["uri"])) != record["uri"]:
                copy(custom, record["uri"])
            outputs[name] = [record]
        return outputs

    def _written(self, name: str, kind: str) -> Any:
        """The value of a `dsl.OutputPath` parameter."""
        try:
            text = (self._folder / name).read_bytes().decode()
            return text if kind == "STRING" else _READERS.get(kind, json.loads)(text.strip())
        except FileNotFoundError:
            raise TunelineError(f"It gave no value for its output {name}.") from None
        except (ValueError, KeyError) as error:
            raise TunelineError(f"What it wrote for its output {name} is not of its type: {error}") from None


def _inputs(component: Node, parameters: Values, artifacts: Values) -> Node:
    for name, declared in component.get("inputDefinitions", {}).get("parameters", {}).items():
        if name not in parameters and not declared.get("isOptional"):
            raise TunelineError(f"Its input {name} is None. Give it a value, or a default in the step.")
    return {
        "parameterValues": parameters,
        "artifacts": {name: {"artifacts": records} for name, records in artifacts.items()},
    }
