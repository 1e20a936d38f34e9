"""How a Trial ended, as the attempt that tuneline's own runner would have recorded."""

import math
import re
import time
from collections.abc import Collection, Mapping
from contextlib import suppress

from tuneline.cluster.resources import Object, timestamp
from tuneline.jobs.kubernetes.pod_outcomes import container_state, pod_ending, runner_ending
from tuneline.metrics import Metrics
from tuneline.outcomes import EARLY_STOPPED, Outcome, Reason
from tuneline.printed import LogScanner, metric_names
from tuneline.records import Attempt, Series, State
from tuneline.tuning.engines.katib.objects import trial_end
from tuneline.tuning.engines.katib.trial_logs import TrialLog
from tuneline.tuning.experiment.collector import katib_collector
from tuneline.tuning.experiment.manifest import Experiment

_FINE_STAMP = re.compile(r'(^|"timestamp": ?")\d{4}-\d\d-\d\dT[\d:]{8}\.\d{6,9}(Z|[+-]\d\d:\d\d)[ "]')


def attempt_of(
    trial: Object, pod: Object | None, log: TrialLog, experiment: Experiment, cut: Outcome | None = None
) -> Attempt:
    """`cut` is the ending of a trial that is stopped before Katib has judged it."""
    end = trial_end(trial)
    ending = cut or _ending(end or {}, pod, log, experiment)
    state = container_state(pod, experiment.primary_container) if pod else {}
    times = state.get("terminated") or state.get("running") or {}
    finished = timestamp(times.get("finishedAt") or end["lastTransitionTime"]) if end else time.time()
    # Without a pod to ask, one that ended is taken to have run for as long as its Trial.
    started = times.get("startedAt") or (trial["metadata"]["creationTimestamp"] if end and not pod else None)
    metrics = {} if end and end["type"] == "MetricsUnavailable" else _logged(log, experiment)
    stamped = [name for name in metrics if _ends_stamped(log, name)]
    seen = observed(trial, metrics, stamped)
    return Attempt(
        state=ending.state,
        reason=ending.reason,
        message=ending.message,
        exit_code=ending.exit_code,
        started=min(timestamp(started), finished) if started else finished,
        finished=finished,
        metrics=metrics | seen,
        warnings=_doubts(experiment, observed(trial, {}), seen, metrics),
        log_tail=log.tail,
    )


def observed(trial: Object, logged: Mapping[str, Series], stamped: Collection[str] = ()) -> dict[str, Series]:
    """Katib's observation, with the log's curves. The log stands in where a NaN pinned `min` and `max`.

    It also gives `latest`, unless its lines are `stamped`: of those that tie in time, Katib takes any.
    """
    metrics = {}
    for metric in (trial.get("status") or {}).get("observation", {}).get("metrics", []):
        if metric.get("latest") != "unavailable":
            series = logged.get(metric["name"], Series(count=1)).model_copy()
            if metric["name"] not in logged or metric["name"] in stamped:
                series.latest = _finite(metric.get("latest"))
            for bound in ("min", "max"):
                known = (_finite(metric.get(bound)), getattr(series, bound), series.latest)
                setattr(series, bound, next((each for each in known if each is not None), None))
            metrics[metric["name"]] = series
    return metrics


def _ends_stamped(log: TrialLog, name: str) -> bool:
    """Then Katib's word is better than the log's, whose last lines the collector may not have printed."""
    last = next((line for line in reversed(log.collected.split("\n")) if name in line), "")
    return bool(_FINE_STAMP.search(last))


def _doubts(
    experiment: Experiment, katibs: Mapping[str, Series], ours: Mapping[str, Series], logged: Collection[str]
) -> list[str]:
    name = experiment.objective.name
    by_line = experiment.collector_kind in ("StdOut", "File") and not experiment.generated
    if not (by_line and experiment.strategies[name] == "latest" and name in katibs):
        return []
    fix = "Print it with tuneline.report, or start each line with its time."
    if katibs[name].latest != ours[name].latest:
        return [
            f"Katib's latest {name} is not the last in a trial's log. The log's counts here, but Katib's "
            f"algorithm and UI go by the other. {fix}"
        ]
    if name not in logged and katibs[name].min != katibs[name].max:
        return [
            f"A trial's log is not there to confirm Katib's latest {name}, which is any of its values unless "
            "its lines have times. Set retain: true, and let this account read pods' logs."
        ]
    return []


def _ending(end: Object, pod: Object | None, log: TrialLog, experiment: Experiment) -> Outcome:
    objective = experiment.objective.name
    if end["type"] == "EarlyStopped":
        return EARLY_STOPPED
    if end["type"] == "MetricsUnavailable" and objective in metric_names(log.text):
        message = (
            f"It printed {objective}, but Katib's {experiment.collector_kind} collector did not get it. "
            "Check metricsCollectorSpec; of a script, only the last command's output is collected."
        )
        return Outcome(State.FAILED, Reason.NO_METRIC, message, 0)
    if end["type"] in ("Succeeded", "MetricsUnavailable"):
        return Outcome(State.SUCCEEDED, exit_code=0)
    if "DeadlineExceeded" in end.get("reason", "") + (pod["status"].get("reason", "") if pod else ""):
        return Outcome(State.FAILED, Reason.TIMEOUT, "It ran past its time limit.")
    own = pod and (
        runner_ending(pod) if experiment.generated else pod_ending(pod, experiment.primary_container)
    )
    if own and own.reason is Reason.EXIT_CODE and log.tail:
        return Outcome.of_exit(own.exit_code or 1, log.tail)
    if own and own.state is State.FAILED:
        return own
    if "unable to find main pid" in log.crash:
        message = "It ended before Katib's collector had started. Begin its command with: sleep 5;"
        return Outcome(State.FAILED, Reason.COLLECTOR_FAILED, message, 0)
    if log.crash:
        return Outcome(State.FAILED, Reason.COLLECTOR_FAILED, f"Katib's collector crashed: {log.crash}")
    return Outcome(State.FAILED, Reason.TRIAL_FAILED, end.get("message", "Katib failed it."))


def _logged(log: TrialLog, experiment: Experiment) -> dict[str, Series]:
    with suppress(re.error):  # A filter may be Go's and not Python's. That costs only the curves.
        metrics = Metrics(experiment.objective.name)
        for found in LogScanner(katib_collector(experiment), experiment.objective.name).feed(
            log.collected.encode()
        ):
            metrics.add_printed(found, None)
        return metrics.series
    return {}


def _finite(text: str | None) -> float | None:
    with suppress(TypeError, ValueError):
        return number if math.isfinite(number := float(text or "")) else None
    return None
