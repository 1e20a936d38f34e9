"""Katib's Experiment, and what tuneline reads from it."""

import copy
import math
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tuneline.errors import InputError, did_you_mean
from tuneline.params import Dimension, grid_size
from tuneline.params.space import ANNOTATION, Parameter, read_parameters
from tuneline.records import Objective, Strategy

if TYPE_CHECKING:
    from tuneline.tuning.experiment.yaml_reader import Origin

API_VERSION = "kubeflow.org/v1beta1"
DEFAULT_PARALLEL_TRIALS = 3
FORM_CONTAINER = "training-container"  # The primary container, unless the UI's form is told another.
EXTRAS = "tuneline.dev/search"
TRIAL_MODULE = "tuneline.runtime.trial"  # What a generated trial runs; the Experiment's name follows it.
PLACEHOLDER = re.compile(r"\$\{trialParameters\.([^{}\n]+)\}")
TRIAL_REFERENCE = re.compile(
    r"\$\{trialSpec\.(?:(Name|Namespace|Kind|APIVersion)|(Labels|Annotations)\[(.+)\])\}"
)
# Under these collectors Katib runs the primary container through a shell.
SHELL_COLLECTORS = ("StdOut", "File", "TensorFlowEvent")
WAIT_MARK = ": tuneline waits for the metrics collector;"


class Experiment:
    """A search, as a Katib manifest. Properties give Katib's defaults for what the manifest leaves out.

    `KatibController.render` makes one from a file. The constructor trusts its manifest to be normalised.
    """

    def __init__(self, manifest: dict[str, Any], origin: "Origin | None" = None) -> None:
        self.manifest = manifest
        self.origin = origin

    def __repr__(self) -> str:
        return f"<Experiment {self.name}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Experiment) and self.manifest == other.manifest

    @property
    def name(self) -> str:
        metadata = self.manifest["metadata"]
        return str(metadata.get("name") or metadata["generateName"].rstrip("-"))

    @property
    def namespace(self) -> str | None:
        return self.manifest["metadata"].get("namespace") or None

    @property
    def spec(self) -> dict[str, Any]:
        spec: dict[str, Any] = self.manifest["spec"]
        return spec

    @property
    def generated(self) -> bool:
        """Whether it came from a Python space, so that its trials run a trainer from the store."""
        return ANNOTATION in self.manifest["metadata"].get("annotations", {})

    @property
    def extras(self) -> str:
        """The annotation that holds what Katib has no words for, such as constraints."""
        return str(self.manifest.get("metadata", {}).get("annotations", {}).get(EXTRAS, ""))

    @property
    def objective(self) -> Objective:
        objective = self.spec["objective"]
        return Objective(name=objective["objectiveMetricName"], direction=objective["type"])

    @property
    def goal(self) -> float | None:
        goal = self.spec["objective"].get("goal")
        return None if goal is None else float(goal)

    @property
    def strategies(self) -> dict[str, Strategy]:
        """`min`, `max` or `latest` for every declared metric, the objective first."""
        objective = self.spec["objective"]
        stated = {each["name"]: each["value"] for each in objective.get("metricStrategies", [])}
        names = [objective["objectiveMetricName"], *objective.get("additionalMetricNames", [])]
        return {name: stated.get(name, objective["type"][:3]) for name in names}

    @property
    def max_trials(self) -> int | None:
        return self.spec.get("maxTrialCount")

    @property
    def parallel_trials(self) -> int:
        return int(self.spec.get("parallelTrialCount", DEFAULT_PARALLEL_TRIALS))

    @property
    def max_failed_trials(self) -> int | None:
        return self.spec.get("maxFailedTrialCount")

    @property
    def algorithm(self) -> str:
        return str(self.spec["algorithm"]["algorithmName"])

    @property
    def algorithm_settings(self) -> dict[str, str]:
        return settings_of(self.spec["algorithm"])

    @property
    def early_stopping(self) -> dict[str, int] | None:
        """Both settings of `medianstop`, or None if trials are not stopped early."""
        if "earlyStopping" not in self.spec:
            return None
        stated = {name: int(value) for name, value in settings_of(self.spec["earlyStopping"]).items()}
        return {"min_trials_required": 3, "start_step": 4} | stated

    @property
    def collector_kind(self) -> str:
        return collector_kind(self.spec)

    @property
    def primary_container(self) -> str:
        return str(self.spec["trialTemplate"]["primaryContainerName"])

    @property
    def trial_kind(self) -> str | None:
        """The kind of object that a trial is; None if its template is in a ConfigMap."""
        return self.spec["trialTemplate"].get("trialSpec", {}).get("kind") or None

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        return read_parameters(self.manifest)

    @property
    def space(self) -> dict[str, Dimension]:
        """The dimensions under their Katib names, leading dashes included."""
        return {name: parameter.dimension for name, parameter in self.parameters.items()}

    @property
    def space_size(self) -> int | None:
        """How many different trials there can be; None if a dimension is continuous."""
        return math.prod(grid_size(dimension) or 0 for dimension in self.space.values()) or None

    def typed(self, assignments: Mapping[str, str]) -> dict[str, Any]:
        """Katib's assignments as typed values, in declared order, under names without leading dashes."""
        known = self.parameters
        values = {name: known[name].value(assignments[name]) for name in known if name in assignments}
        others = {name: text for name, text in assignments.items() if name not in known}
        return {name.lstrip("-"): copy.deepcopy(value) for name, value in (values | others).items()}

    def text(self, name: str, value: Any) -> str:
        """The assignment that stands for a typed value. The name's leading dashes may be left out."""
        known = {declared.lstrip("-"): parameter for declared, parameter in self.parameters.items()}
        if name.lstrip("-") not in known:
            raise InputError(f"{self.name} has no parameter {name!r}.{did_you_mean(name, known)}")
        return known[name.lstrip("-")].text(value)

    def fill_trial(self, assignments: Mapping[str, str], trial_name: str, namespace: str) -> dict[str, Any]:
        """One trial's manifest. Unlike in Katib, no value can break out of the string that holds it."""
        template = self.spec["trialTemplate"]
        trial = template["trialSpec"]
        metadata = trial.get("metadata") or {}
        own = {"Name": trial_name, "Namespace": namespace}
        own |= {"Kind": trial["kind"], "APIVersion": trial["apiVersion"]}

        def resolve(reference: str) -> str:
            match = TRIAL_REFERENCE.fullmatch(reference)
            if not match:
                return assignments[reference]
            return own[match[1]] if match[1] else str(metadata[match[2].lower()][match[3]])

        values = {each["name"]: resolve(each["reference"]) for each in template["trialParameters"]}
        filled: dict[str, Any] = map_text(trial, lambda text: PLACEHOLDER.sub(lambda m: values[m[1]], text))
        filled["metadata"] = (filled.get("metadata") or {}) | {"name": trial_name, "namespace": namespace}
        return filled

    def declare(self, metrics: Sequence[str]) -> None:
        """Have Katib keep these too, each with its last value."""
        objective = self.spec["objective"]
        for name in [name for name in metrics if name not in self.strategies]:
            objective.setdefault("additionalMetricNames", []).append(name)
            objective.setdefault("metricStrategies", []).append({"name": name, "value": "latest"})

    def renamed(self, name: str) -> "Experiment":
        """A copy under another name."""
        manifest = copy.deepcopy(self.manifest)
        manifest["metadata"].pop("generateName", None)
        manifest["metadata"]["name"] = name
        if self.generated:
            job = manifest["spec"]["trialTemplate"]["trialSpec"]
            for container in job["spec"]["template"]["spec"]["containers"]:
                command = container.get("command", [])
                if TRIAL_MODULE in command:
                    command[command.index(TRIAL_MODULE) + 1] = name
        return Experiment(manifest, self.origin)

    def to_yaml(self) -> str:
        """YAML that reads back as this Experiment. `KatibController.to_yaml` adds what Katib needs."""
        from tuneline.tuning.experiment.yaml_writer import dump

        return dump(self.manifest)


def shell_argv(command: Sequence[str], args: Sequence[str] = ()) -> list[str]:
    """What Katib runs for a container: its words joined by spaces, unquoted, as a shell's script."""
    words = [*command, *args]
    if words[:2] in (["sh", "-c"], ["bash", "-c"]):
        return [*words[:2], " ".join(words[2:])]
    return ["sh", "-c", " ".join(words)]


def is_waiting(container: Mapping[str, Any]) -> bool:
    """Whether its command is tuneline's wait for Katib's collector, so that `args` hold the real one."""
    match container.get("command"):
        case [_, "-c", str(script)]:
            return script.startswith(WAIT_MARK)
    return False


def collector_kind(spec: Mapping[str, Any]) -> str:
    return str(spec.get("metricsCollectorSpec", {}).get("collector", {}).get("kind", "StdOut"))


def settings_of(algorithm: Mapping[str, Any]) -> dict[str, str]:
    return {each.get("name", ""): each.get("value", "") for each in algorithm.get("algorithmSettings", [])}


def map_text(value: Any, change: Callable[[str], str]) -> Any:
    """Copy a JSON value, changing every string in it, keys too."""
    if isinstance(value, dict):
        return {map_text(key, change): map_text(entry, change) for key, entry in value.items()}
    if isinstance(value, list):
        return [map_text(entry, change) for entry in value]
    return change(value) if isinstance(value, str) else value
