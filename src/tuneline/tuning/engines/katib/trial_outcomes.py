"""How a Trial ended, as the attempt that tuneline's own runner would have recorded."""

import math
import re
import time
from collections.abc import Mapping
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
    return Attempt(
        state=ending.state,
        reason=ending.reason,
        message=ending.message,
        exit_code=ending.exit_code,
        started=min(timestamp(started), finished) if started else finished,
        finished=finished,
        metrics=metrics | observed(trial, metrics),
        log_tail=log.tail,
    )


def observed(trial: Object, logged: Mapping[str, Series]) -> dict[str, Series]:
    """Katib's observation, with the log's curves. The log stands in where a NaN pinned `min` and `max`."""
    metrics = {}
    for metric in (trial.get("status") or {}).get("observation", {}).get("metrics", []):
        if metric.get("latest") != "unavailable":
            series = logged.get(metric["name"], Series(count=1)).model_copy()
            series.latest = _finite(metric.get("latest"))
            for bound in ("min", "max"):
                known = (_finite(metric.get(bound)), getattr(series, bound), series.latest)
                setattr(series, bound, next((each for each in known if each is not None), None))
            metrics[metric["name"]] = series
    return metrics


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
