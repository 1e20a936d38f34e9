"""From an old way to collect metrics to the one that reads the same now."""

from typing import Any

from tuneline.tuning.experiment.lint import Report
from tuneline.tuning.experiment.manifest import collector_kind
from tuneline.tuning.experiment.migrate.old_templates import TRIAL_NAME, find_template
from tuneline.tuning.experiment.yaml_reader import Document, walk

_COLLECTION = ("spec", "metricsCollectorSpec")
_TEMPLATE = (*_COLLECTION, "goTemplate")
_DEFAULT = ("metrics-collector-template", "defaultMetricsCollectorTemplate.yaml")
_NEW_API = "must now report through Katib's v1beta1 gRPC API. Check that its image does."


def convert_collector(report: Report, others: list[Document]) -> None:
    collection = report.spec.get("metricsCollectorSpec", {})
    if collection.pop("retain", None):
        report.warn(
            (*_COLLECTION, "retain"), "is left out: a collector now stays as long as its trial's pod."
        )
    if "goTemplate" in collection:
        collection |= _sidecar(report, collection.pop("goTemplate"), others) | collection
    path, kind = (*_COLLECTION, "collector", "kind"), collector_kind(report.spec)
    if kind == "None":
        collection["collector"]["kind"] = "Push"
        report.warn(path, f"becomes Push. The trial {_NEW_API}")
    elif kind == "Custom":
        report.warn(path, f"a custom collector {_NEW_API}")


def _sidecar(report: Report, stated: dict[str, Any], others: list[Document]) -> dict[str, Any]:
    """v1alpha2 collected with a CronJob. The two that came with Katib have a sidecar now."""
    printed = {"collector": {"kind": "StdOut"}}
    source = stated.get("templateSpec", {})
    named = (source.get("configMapName", _DEFAULT[0]), source.get("templatePath", _DEFAULT[1]))
    if "rawTemplate" not in stated and named == _DEFAULT:
        return printed
    template = find_template(report, _TEMPLATE, stated, _DEFAULT, others)
    if template is None:
        return {}
    cron_job = template.read(report, JobKind="Job", ManagerService="manager", MetricNames="metrics")
    texts = [(path, value) for path, value in walk(cron_job.value) if isinstance(value, str)]
    images = [text.rpartition("/")[2].partition(":")[0] for path, text in texts if path[-1] == "image"]
    words = [text for path, text in texts if {"command", "args"}.intersection(path)]
    if images == ["metrics-collector"]:
        report.warn(_TEMPLATE, "is taken for Katib's own collector, by its image, and becomes StdOut.")
        return printed
    if images == ["tfevent-metrics-collector"] and "-d" in words[:-1]:
        # Each pod now has the folder to itself, and the collector looks into the folders below it.
        folder = words[words.index("-d") + 1]
        if TRIAL_NAME in folder:
            folder = folder.partition(TRIAL_NAME)[0].rpartition("/")[0]
        if folder.strip("/") and "${" not in folder:
            message = f"becomes the collector TensorFlowEvent, which mounts an empty volume at {folder}."
            report.warn(_TEMPLATE, message)
            events = {"fileSystemPath": {"path": folder, "kind": "Directory"}}
            return {"collector": {"kind": "TensorFlowEvent"}, "source": events}
    report.error(
        _TEMPLATE,
        "Katib no longer runs a collector as a CronJob, and this one cannot be converted. Replace it with "
        "a collector of the kind StdOut, File, TensorFlowEvent or Custom.",
    )
    return {}
