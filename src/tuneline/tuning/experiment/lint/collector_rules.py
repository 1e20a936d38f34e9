"""Rules for how metrics are collected."""

import re
import warnings
from typing import Any

from tuneline.tuning.experiment.collector import unreadable
from tuneline.tuning.experiment.filters import ANY_NUMBER, misread_numbers
from tuneline.tuning.experiment.lint.findings import Report, shown
from tuneline.tuning.experiment.manifest import collector_kind
from tuneline.tuning.experiment.yaml_reader import Path

_KIND = ("spec", "metricsCollectorSpec", "collector", "kind")
_SOURCE = ("spec", "metricsCollectorSpec", "source")
_FILE = (*_SOURCE, "fileSystemPath")
_STAMPS = "tuneline.katib_experiments."  # The shipped trainers are known to.
_NOT_IN_GO = re.compile(r"\(\?(<?[=!]|[>#(]|P=)|\\[1-9Z]|[*+?}]\+")
_ONLY_IN_GO = re.compile(r"\\[pP](\{\^?\w+\}|\w)|\\z|(?<=\()\?<\w+>")


def check_collector(report: Report) -> None:
    if not report.is_sound(_KIND):
        return
    kind = collector_kind(report.spec)
    collection = report.spec.get("metricsCollectorSpec", {})
    source = collection.get("source", {})
    file, filters = source.get("fileSystemPath", {}), source.get("filter", {}).get("metricsFormat", [])

    if kind in ("File", "TensorFlowEvent", "Custom"):
        _check_file(report, kind, source)
    elif file:
        report.warn(_FILE, f"has no effect with the collector {kind}. Set collector.kind to File.")
    if kind == "Custom" and "customCollector" not in collection["collector"]:
        report.error((*_KIND[:-1], "customCollector"), "is required for the kind Custom. Add the container.")
    if kind == "PrometheusMetric":
        _check_endpoint(report, source.get("httpGet", {}))
    if "earlyStopping" in report.spec and kind not in ("StdOut", "File"):
        report.warn(
            ("spec", "earlyStopping"), f"has no effect with the collector {kind}. Use StdOut or File."
        )

    for index, pattern in enumerate(filters):
        _check_filter(report, (*_SOURCE, "filter", "metricsFormat", index), pattern)
    if kind in ("StdOut", "File") and not report.generated:
        _check_names(report, default_filter=not filters and file.get("format") != "JSON")
        _check_latest(report)


def _check_latest(report: Report) -> None:
    stated = report.spec.get("objective", {}).get("metricStrategies", [])
    latest = [index for index, each in enumerate(stated) if each.get("value") == "latest"]
    if latest and _STAMPS not in str(report.spec.get("trialTemplate")):
        report.warn(
            ("spec", "objective", "metricStrategies", latest[0], "value"),
            "Katib finds latest by each line's time, and picks any of the lines that have none. Print with "
            "tuneline.report, or start each line with a time such as 2026-01-31T12:00:00.123456Z; in JSON, "
            "give it as timestamp.",
            katib_only=True,
        )


def _check_file(report: Report, kind: str, source: dict[str, Any]) -> None:
    file = source.get("fileSystemPath", {})
    custom = kind == "Custom" and "fileSystemPath" in source
    if not file.get("path", "" if custom else "/").startswith("/"):
        report.error((*_FILE, "path"), "must be an absolute path. Start it with '/'.")
    wanted = {"File": "File", "TensorFlowEvent": "Directory"}.get(kind)
    if wanted and file.get("kind", wanted) != wanted:
        report.error((*_FILE, "kind"), f"must be {wanted} for the collector {kind}. Change it.")
    if custom and "kind" not in file:
        report.error((*_FILE, "kind"), "is required for the collector Custom. Add it, as File or Directory.")
    if kind == "TensorFlowEvent" and "format" in file:
        report.error((*_FILE, "format"), "does not go with the collector TensorFlowEvent. Remove it.")
    if kind == "File" and file.get("format") == "JSON" and "filter" in source:
        report.error((*_SOURCE, "filter"), "does not go with the format JSON. Remove it.")


def _check_endpoint(report: Report, endpoint: dict[str, Any]) -> None:
    report.warn(_KIND, "Katib refuses PrometheusMetric unless katib-config has been given an image for it.")
    if not isinstance(port := endpoint.get("port", 8080), int) or port < 0:
        report.error((*_SOURCE, "httpGet", "port"), f"is {shown(port)}. Give the port's number.")
    if not endpoint.get("path", "/").startswith("/"):
        report.error((*_SOURCE, "httpGet", "path"), "must be an absolute path. Start it with '/'.")


def _check_filter(report: Report, path: Path, pattern: str) -> None:
    unescaped = re.sub(r"\\[^1-9Z]|\[\^?\]?(\\.|[^\]\\])*\]", "x", pattern)
    try:
        with warnings.catch_warnings(action="ignore"):  # Python doubts Go's [[:digit:]].
            groups = re.compile(_ONLY_IN_GO.sub("x", pattern)).groups
    except (re.error, RecursionError, OverflowError) as error:
        report.error(path, f"is not a regular expression: {error}. Mend it, and write it in single quotes.")
        return
    if found := _NOT_IN_GO.search(unescaped):
        report.error(path, f"Katib's regular expressions are Go's, which lack {found[0]!r}. Rewrite it.")
    elif groups < 2:
        report.error(path, rf"needs two groups, the name and the value. Write it like (\w+): {ANY_NUMBER}")
    elif ";" in pattern:
        report.error(path, r"Katib splits filters at ';'. Write it as \x3b.")
    elif not report.generated and (misread := misread_numbers(pattern)):
        faults = [
            f"reads {number} as {text}" if text else f"misses {number}" for number, text in misread.items()
        ]
        fix = f"Make its second group {ANY_NUMBER}, and print numbers without commas."
        report.warn(path, f"does not read every number whole: it {', '.join(faults[:3])}. {fix}")


def _check_names(report: Report, default_filter: bool) -> None:
    path, objective = ("spec", "objective"), report.spec.get("objective", {})
    named: list[tuple[Path, str]] = [
        ((*path, "objectiveMetricName"), objective.get("objectiveMetricName", "x"))
    ]
    others = enumerate(objective.get("additionalMetricNames", []))
    named += [((*path, "additionalMetricNames", index), name) for index, name in others]
    for where, name in named:
        if ";" in name:
            report.error(where, "Katib splits metric names at ';'. Rename the metric.")
        elif default_filter and (fault := unreadable(name)):
            say = report.error if where[-1] == "objectiveMetricName" else report.warn
            say(where, fault)
