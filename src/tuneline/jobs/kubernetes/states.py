"""The state of a unit or of the driver, from its Job and its pods."""

import time
from collections.abc import Callable

from tuneline.cluster.apiserver import Cluster
from tuneline.cluster.resources import Object, age, condition
from tuneline.cluster.stalls import Stall, job_stall, pod_stall
from tuneline.jobs.kubernetes.pod_outcomes import (
    container_state,
    has_ended,
    job_ending,
    pod_ending,
    runner_ending,
)
from tuneline.outcomes import PENDING, RUNNING, Outcome, Reason, State

_SETTLE_SECONDS = 2  # Anything healthy has a pod by then.
_LOOKUP_SECONDS = 4
_HOPELESS_CRASHES = 3


class States:
    """Judges the units of one run. They share a pod template, so one look at the events serves them all."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._lookups: dict[str, tuple[float, Stall | None]] = {}

    def single(self, job: Object, pods: list[Object], container: str | None = None) -> Outcome:
        """A unit of one pod. `container` names the primary container of a hand-written trial."""
        ending = job_ending(job)
        if ending and ending.reason is Reason.TIMEOUT:
            return ending
        for pod in _newest_first(pods):
            if own := pod_ending(pod, container) if container else runner_ending(pod):
                return own
            return RUNNING if "running" in container_state(pod, container) else self._waiting(job, [pod])
        return ending or self._waiting(job, [])

    def group(self, workload: Object, pods: list[Object], ending: Outcome | None) -> Outcome:
        """A unit of several hosts, whose pods come and go until its Job or JobSet has an `ending`."""
        failures = [each for pod in _newest_first(pods) if (each := runner_ending(pod)) and each.exit_code]
        hopeless = (each for each in failures if each.hopeless)
        if ending and ending.state is State.FAILED:
            return next(iter(failures), ending)
        if ending := ending or next(hopeless, None):
            return ending
        alive = [pod for pod in pods if not has_ended(pod)]
        if any("running" in container_state(pod) for pod in alive):
            return RUNNING
        return self._waiting(workload, alive)

    def driver(self, job: Object, pods: list[Object]) -> Outcome | None:
        """None once it has finished. It fails only for a cause that a new pod would meet again."""
        if job["metadata"].get("deletionTimestamp") or job_ending(job):
            return None
        endings = [each for pod in _newest_first(pods) if (each := runner_ending(pod))]
        crashes = [each for each in endings if each.reason not in (None, Reason.PREEMPTED, Reason.LOST)]
        alive = [pod for pod in pods if not runner_ending(pod)]
        if any("running" in container_state(pod) for pod in alive):
            return RUNNING
        if crashes and (crashes[0].hopeless or len(crashes) >= _HOPELESS_CRASHES):
            return _of_driver(crashes[0])
        waiting = self._waiting(job, alive)
        if waiting.reason or not endings:
            return _of_driver(waiting)
        if endings[0].state is State.SUCCEEDED:
            return RUNNING  # Its Job is about to complete.
        return _of_driver(
            Outcome(State.PENDING, Reason.DRIVER_RESTARTING, f"{endings[0].message} It restarts soon.")
        )

    def _waiting(self, job: Object, pods: list[Object]) -> Outcome:
        stalls = [stall for pod in pods if (stall := pod_stall(pod))]
        stall = max(stalls, key=lambda each: each.fatal, default=None)
        if stall is None and job["spec"].get("suspend"):
            stall = self._look_up("queue", lambda: job_stall(self._cluster, job))
        elif stall is None and not pods and age(job) > _SETTLE_SECONDS:
            stall = self._look_up("job", lambda: job_stall(self._cluster, job))
        elif stall is None:
            for pod in pods:
                if condition(pod, "PodReadyToStartContainers", "False") and age(pod) > 2 * _SETTLE_SECONDS:
                    stall = self._look_up("pod", lambda: pod_stall(pod, self._cluster))  # noqa: B023
                    break
        if stall is None:
            return PENDING
        return stall.outcome

    def _look_up(self, kind: str, ask: Callable[[], Stall | None]) -> Stall | None:
        if kind not in self._lookups or time.monotonic() - self._lookups[kind][0] > _LOOKUP_SECONDS:
            self._lookups[kind] = (time.monotonic(), ask())
        return self._lookups[kind][1]


def _newest_first(pods: list[Object]) -> list[Object]:
    return sorted(pods, key=lambda pod: pod["metadata"]["creationTimestamp"], reverse=True)


def _of_driver(state: Outcome) -> Outcome:
    message = state.message and f"The run's driver is not running. {state.message}"
    reason = Reason.DRIVER_FAILED if state.reason is Reason.RUNNER_FAILED else state.reason
    return Outcome(state.state, reason, message, state.exit_code)
