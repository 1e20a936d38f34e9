"""Where Katib reads the metrics of a hand-written trial. Both engines read the same."""

from typing import Any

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


def metrics_file(experiment: Experiment) -> str | None:
    if experiment.collector_kind != "File":
        return None
    return str(
        collector_source(experiment).get("fileSystemPath", {}).get("path") or "/var/log/katib/metrics.log"
    )


def collector_source(experiment: Experiment) -> dict[str, Any]:
    source: dict[str, Any] = experiment.spec.get("metricsCollectorSpec", {}).get("source", {})
    return source
