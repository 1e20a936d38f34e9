"""Turning Experiments of v1alpha2 and v1alpha3 into v1beta1."""

from typing import Any

from tuneline.errors import InputError
from tuneline.tuning.experiment.lint import Finding, Report, check, normalise, raise_errors
from tuneline.tuning.experiment.lint.field_rules import read_fields
from tuneline.tuning.experiment.lint.shape import old_version
from tuneline.tuning.experiment.load import is_another_kind, read_objects
from tuneline.tuning.experiment.manifest import API_VERSION, map_text
from tuneline.tuning.experiment.migrate.old_collector import convert_collector
from tuneline.tuning.experiment.migrate.old_models import OldManifest
from tuneline.tuning.experiment.migrate.old_search import convert_search
from tuneline.tuning.experiment.migrate.old_trial import convert_trial
from tuneline.tuning.experiment.sources import Source
from tuneline.tuning.experiment.yaml_reader import Bare, Document

__all__ = ["migrate"]


def migrate(source: Source) -> tuple[list[Any], list[Finding]]:
    """Give a source's objects, with every Experiment in v1beta1, and the warnings.

    Raises `InputError` with all that cannot be converted, or that lint would refuse in the result.
    """
    documents = read_objects(source, {})
    objects, findings = [], []
    for document in documents:
        if is_another_kind(document.value):
            objects.append(map_text(document.value, _as_kubectl_reads))
        else:
            report = _migrated(document, documents)
            objects.append(report.manifest)
            findings += sorted(report.findings, key=lambda finding: finding.line or 0)
    raise_errors(findings)
    return objects, findings


def _migrated(document: Document, others: list[Document]) -> Report:
    version = old_version(document.value)
    if version is None:
        report = normalise(document)
        report.warn(("apiVersion",), f"is {API_VERSION} already, so there is nothing to migrate.")
        return report

    old = Report(document.origin)
    match document.value:
        case {"spec": {"trialTemplate": {"trialSpec": _} | {"configMap": _}}}:
            old.warn(("apiVersion",), "is all that changes, since the trial template is v1beta1's already.")
        case _:
            _convert(old, document.value, version, others)
    if any(finding.severity == "error" for finding in old.findings):
        return old
    new = normalise(Document(document.value | old.manifest | {"apiVersion": API_VERSION}, old.origin))
    check(new)
    new.findings[:0] = old.findings
    return new


def _convert(report: Report, value: dict[str, Any], version: str, others: list[Document]) -> None:
    stated = {key: value[key] for key in OldManifest.model_fields if key in value}
    report.manifest = read_fields(report, OldManifest, stated)
    if report.failed:
        return
    convert_search(report, version)
    try:
        convert_collector(report, others)
        convert_trial(report, version, others)
    except InputError as error:
        report.findings += Finding.from_error(error, str(report.origin.file))


def _as_kubectl_reads(text: str) -> Any:
    return text.resolve() if isinstance(text, Bare) else text
