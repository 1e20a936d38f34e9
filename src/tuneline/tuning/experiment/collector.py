"""Where Katib reads the metrics of a hand-written trial. Both engines read the same."""

import re
from typing import Any

from tuneline.errors import InputError
from tuneline.records import Collector
from tuneline.tuning.experiment.filters import in_python
from tuneline.tuning.experiment.manifest import Experiment


def katib_collector(experiment: Experiment) -> Collector:
    source = collector_source(experiment)
    return Collector(
        katib=True,
        names=list(experiment.strategies),
        filters=[in_python(each) for each in source.get("filter", {}).get("metricsFormat", [])],
        path=metrics_file(experiment),
        json_lines=source.get("fileSystemPath", {}).get("format") == "JSON",
    )


def check_readable(experiment: Experiment, names: list[str]) -> None:
    """Refuse to judge trials by a metric that the collector would never find."""
    collector = katib_collector(experiment)
    for name in () if collector.filters or collector.json_lines else names:
        if fault := unreadable(name):
            raise InputError(fault)


def unreadable(name: str) -> str | None:
    """Why Katib's default filter cannot read a metric of this name, with the fix."""
    if re.fullmatch(r"[\w|-]+", name, re.ASCII):
        return None
    return (
        f"Katib's default filter never reads a metric named {name!r:.80}. Use only ASCII letters, "
        "digits, '_' and '-', or set metricsCollectorSpec.source.filter.metricsFormat."
    )


def metrics_file(experiment: Experiment) -> str | None:
    if experiment.collector_kind != "File":
        return None
    return str(
        collector_source(experiment).get("fileSystemPath", {}).get("path") or "/var/log/katib/metrics.log"
    )


def collector_source(experiment: Experiment) -> dict[str, Any]:
    source: dict[str, Any] = experiment.spec.get("metricsCollectorSpec", {}).get("source", {})
    return source
