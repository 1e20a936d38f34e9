"""Finding a `goTemplate`'s text, and reading it as an object that holds v1beta1's placeholders."""

import re
from dataclasses import dataclass
from typing import Any

from tuneline.errors import InputError
from tuneline.tuning.experiment.lint import Finding, Report
from tuneline.tuning.experiment.migrate.go_template import LATER, Expansion, Pairs, TemplateFault
from tuneline.tuning.experiment.yaml_reader import Bare, Document, Origin, Path, read_documents

# What the services of a neural architecture search hand to a trial.
_NAS_VALUES = {
    "darts": ["algorithm-settings", "search-space", "num-layers"],
    "enas": ["architecture", "nn_config"],
    "nasrl": ["architecture", "nn_config"],
}
OWN_VALUES = {"trialName": "${trialSpec.Name}", "trialNamespace": "${trialSpec.Namespace}"}
TRIAL_NAME, TRIAL_NAMESPACE = (f"${{trialParameters.{name}}}" for name in OWN_VALUES)


@dataclass(frozen=True)
class Template:
    """A Go template's text, and the place of that in the file."""

    text: str
    origin: Origin

    def line(self, number: int) -> int:
        """The file's line for one of the text's. They correspond only if it is written as a | block."""
        first = self.origin.lines.get((0,))
        return first + number if first else self.origin.lines[()]

    def read(self, report: Report, **more: str) -> Document:
        """Raises `InputError` for what cannot be converted."""
        file, known = self.origin.file, references(report)
        trial, namespace, *values = (f"_trial_value_{index}_" for index in range(len(known)))
        names = list(known.values())[len(OWN_VALUES) :]
        pairs = Pairs({"Name": name, "Value": value} for name, value in zip(names, values, strict=True))
        data = {"Trial": trial, "NameSpace": namespace, "HyperParameters": pairs, **more}
        if "name" in report.manifest["metadata"]:
            data["Experiment"] = report.manifest["metadata"]["name"]
        try:
            output = Expansion(self.text, data)
        except TemplateFault as fault:
            raise InputError(f"{file}:{self.line(fault.line)}: {fault}") from None
        for line, guess in output.guesses.items():
            report.findings.append(Finding("warning", file, self.line(line), "", guess))

        placeholders = {str(index): f"${{trialParameters.{name}}}" for index, name in enumerate(known)}

        def fill(scalar: str) -> str:
            text = LATER.sub(lambda later: placeholders.get(later[1], later[0]), scalar)
            return Bare(text) if isinstance(scalar, Bare) else text

        def source_line(line: int) -> int:
            return self.line(output.lines[:line][-1])

        match read_documents(output.text, str(file), fill, source_line):
            case [Document(value={"kind": str()}) as document]:
                return document
        raise InputError(f"{file}:{self.line(0)}: this template must give one object, with its kind.")


def references(report: Report) -> dict[str, str]:
    """What a trial can be told, by the name of the trial parameter that would carry it."""
    declared = [each["name"] for each in report.spec.get("parameters", [])]
    known = dict(OWN_VALUES)
    for reference in declared or _NAS_VALUES.get(report.spec["algorithm"]["algorithmName"], []):
        name = re.sub(r"[^\w-]", "_", reference.lstrip("-")) or "_"
        while name in known:
            name += "_"
        known[name] = reference
    return known


def find_template(
    report: Report, path: Path, stated: dict[str, Any], default: tuple[str, str], others: list[Document]
) -> Template | None:
    """The text of the `goTemplate` at a path: its own, or that of a ConfigMap among the `others`."""
    if "rawTemplate" in stated:
        if "templateSpec" in stated:
            report.warn((*path, "templateSpec"), "had no effect beside rawTemplate, and is left out.")
        return _template(stated["rawTemplate"], report.origin, (*path, "rawTemplate"))
    source = stated.get("templateSpec", {})
    name, key = source.get("configMapName", default[0]), source.get("templatePath", default[1])
    namespace = source.get("configMapNamespace", "kubeflow")
    for each in others:
        match each.value:
            case {"kind": "ConfigMap", "metadata": dict(metadata), "data": dict(data)} if (
                metadata.get("name") == name
                and metadata.get("namespace", namespace) == namespace
                and isinstance(data.get(key), str)
            ):
                message = f"is replaced by the template itself, so the ConfigMap {name} is no longer needed."
                report.warn((*path, "templateSpec"), message)
                return _template(data[key], each.origin, ("data", key))
    report.error(
        (*path, "templateSpec"),
        f"the template is {key} in the ConfigMap {name}, and this file lacks it. After a line ---, add "
        f"the output of: kubectl get configmap {name} -n {namespace} -o yaml",
    )
    return None


def _template(text: str, origin: Origin, path: Path) -> Template:
    return Template(text, Origin(origin.file, {(): origin.line(path) or 1} | origin.below(*path).lines))
