"""The driver's view of its units: one watch for each kind, however many tasks there are."""

import threading
import time
from collections import defaultdict

from tuneline.cluster.apiserver import Cluster
from tuneline.cluster.resources import JOB_SETS, PODS, Object, Resource, name_of
from tuneline.cluster.watch import Watch
from tuneline.jobs.kubernetes.labels import DRIVER, RUN_LABEL, UNIT_LABEL, run_name
from tuneline.jobs.kubernetes.manifests import spans_hosts
from tuneline.jobs.kubernetes.multihost import jobset_state, replaced_leaders
from tuneline.jobs.kubernetes.pod_outcomes import LOST, has_ended, job_ending
from tuneline.jobs.kubernetes.states import States
from tuneline.jobs.kubernetes.trial_follower import TrialFollower
from tuneline.layout import RunFolder
from tuneline.outcomes import PENDING, RUNNING, Outcome
from tuneline.records import Run

_LAG_SECONDS = 5  # How long a watch may take to show a new Job before the list is asked.
_POLL_SECONDS = 2  # Where watching is forbidden.


class Units:
    """Follows the workloads (Jobs, or JobSets) and pods of one run, including those of an earlier driver."""

    def __init__(self, run: Run, folder: RunFolder, cluster: Cluster, kind: Resource) -> None:
        self._run, self._folder, self._cluster, self._kind = run, folder, cluster, kind
        self._states = States(cluster)
        self._changed = threading.Event()
        labels = f"{RUN_LABEL}={run_name(run)},{UNIT_LABEL},{UNIT_LABEL}!={DRIVER}"
        self._workloads = Watch(cluster, kind, labels, changed=self._changed.set)
        self._pods = Watch(cluster, PODS, labels, changed=self._changed.set)
        self._listed = time.monotonic()
        self._expected: dict[str, float] = {}  # The units that should exist, and since when.
        self._stopped: set[str] = set()
        self._followers: dict[str, TrialFollower] = {}

    def started(self, unit: str) -> None:
        self._stopped.discard(unit)
        self._expected[unit] = time.monotonic()

    def stopped(self, unit: str) -> None:
        self._stopped.add(unit)
        self._expected.pop(unit, None)
        self._changed.set()

    def states(self, wait: float) -> dict[str, Outcome]:
        self._changed.wait(wait)
        self._changed.clear()
        workloads, pods = self._look()
        states = {}
        for unit in {*workloads, *pods, *self._expected}:
            if state := self._state(unit, workloads.get(unit), pods[unit]):
                states[unit] = state
        for unit in self._followers.keys() - states.keys():
            self._followers.pop(unit).close()
        return states

    def _look(self) -> tuple[dict[str, Object], defaultdict[str, list[Object]]]:
        now = time.monotonic()
        seen = {_unit(each) for each in self._workloads.objects.values()}
        unseen = [since for unit, since in self._expected.items() if unit not in seen]
        overdue = any(self._listed < since < now - _LAG_SECONDS for since in unseen)
        deaf = any(watch.forbidden or watch.error for watch in (self._workloads, self._pods))
        if overdue or (deaf and now - self._listed > _POLL_SECONDS):
            self._workloads.refresh()
            self._pods.refresh()
            self._listed = now
        pods = defaultdict(list)
        for pod in self._pods.objects.values():
            pods[_unit(pod)].append(pod)
        return {_unit(each): each for each in self._workloads.objects.values()}, pods

    def _state(self, unit: str, workload: Object | None, pods: list[Object]) -> Outcome | None:
        running = not all(map(has_ended, pods))
        if unit in self._stopped and not running:
            return RUNNING if workload else None
        if unit not in self._stopped and workload:
            self._expected[unit] = 0.0  # Seen, so its absence from now on is a deletion.
        follower = self._follower(unit)
        if workload is None or unit in self._stopped:
            if not running and unit not in self._expected:
                return None
            state = RUNNING if running else PENDING if self._expected[unit] > self._listed else LOST
        elif not spans_hosts(self._run):
            state = self._states.single(workload, pods, follower.task.container if follower else None)
        elif self._kind == JOB_SETS:
            for pod in replaced_leaders(pods):
                self._cluster.delete(PODS, name_of(pod))
            state = self._states.group(workload, pods, jobset_state(workload))
        else:
            state = self._states.group(workload, pods, job_ending(workload))
        return follower.step(state, next(iter(pods), None)) if follower else state

    def _follower(self, unit: str) -> TrialFollower | None:
        if (
            not self._run.has_trainer
            and unit not in self._followers
            and (first := self._folder.assignment(unit, 0))
        ):
            self._followers[unit] = TrialFollower(
                self._run, self._folder, self._cluster, first.tasks[0], self._changed.set
            )
        return self._followers.get(unit)


def _unit(thing: Object) -> str:
    return str(thing["metadata"]["labels"][UNIT_LABEL])
