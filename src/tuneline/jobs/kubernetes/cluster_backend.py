"""Runs the driver and each unit as a Job."""

import time
from dataclasses import replace
from functools import cached_property

from tuneline.cluster.apiserver import Cluster, ClusterError
from tuneline.cluster.kueue import check_queue
from tuneline.cluster.resources import JOBS, PODS, Object, Resource, name_of
from tuneline.credentials import masked
from tuneline.errors import InputError, SetupError, TunelineError
from tuneline.holds import holding
from tuneline.jobs.kubernetes import multihost
from tuneline.jobs.kubernetes.access import check_shared_store, send_tuneline, share_folder
from tuneline.jobs.kubernetes.labels import DRIVER, job_name, run_labels
from tuneline.jobs.kubernetes.manifests import driver_job, spans_hosts, trial_job, unit_manifests
from tuneline.jobs.kubernetes.pod_outcomes import has_ended, job_ending
from tuneline.jobs.kubernetes.pods import GRACE_SECONDS, task_placement
from tuneline.jobs.kubernetes.states import States
from tuneline.jobs.kubernetes.units import Units
from tuneline.layout import RunFolder
from tuneline.outcomes import Outcome, Reason
from tuneline.records import Assignment, Run, State
from tuneline.runtime.child.calls import FRAMEWORK_PREFIXES

_FIRST_UNIT = "u0"
_GONE_SECONDS = 2 * GRACE_SECONDS + 30


class KubernetesBackend:
    """See `Backend`. Only the driver watches; a client's few calls do not grow with the run."""

    def __init__(self, run: Run, folder: RunFolder) -> None:
        self.tasks_per_unit: int | None = run.options.tasks_per_pod if run.has_trainer else 1
        self._run, self._folder = run, folder
        self._cluster = Cluster(run.settings)
        self._states = States(self._cluster)
        self._refused: dict[str, Outcome] = {}

    def check(self) -> list[str]:
        settings = self._run.settings
        notices = check_shared_store(settings) + task_placement(self._run).notices
        if not self._run.has_trainer and not all(
            name.startswith(FRAMEWORK_PREFIXES) for name in self._run.options.env
        ):
            raise InputError(
                "On a cluster a hand-written trial runs its own pod spec, so env cannot reach it. Leave env "
                "out, and set the variables in the trial template.",
                reason="Unsupported",
            )
        if spans_hosts(self._run):
            multihost.check(self._run, self._cluster)
        # A dry run finds a missing namespace or right, a bad quantity, and whatever a webhook objects to.
        for manifest in self.preview():
            if manifest["kind"] == "Job":
                try:
                    self._cluster.create(manifest, dry_run=True)
                except ClusterError as error:
                    raise self._explained(error) from None
        return notices + check_queue(self._cluster)

    def preview(self) -> list[Object]:
        units = unit_manifests(self._run, _FIRST_UNIT) if self._run.has_trainer else []
        return [driver_job(self._run), *units]

    @holding()
    def start_driver(self) -> None:
        send_tuneline(self._run.settings, self._folder.store)
        share_folder(self._run.settings, self._folder.store, self._folder.prefix)
        deadline = time.monotonic() + _GONE_SECONDS
        while True:
            job = self._cluster.create(driver_job(self._run))
            if not job["metadata"].get("deletionTimestamp") and not job_ending(job):
                return
            self._pause(deadline, [job])  # The last driver's Job is about to remove itself.

    def driver_state(self) -> Outcome | None:
        job = self._cluster.get(JOBS, job_name(self._run, DRIVER))
        if job is None:
            return None
        pods = self._cluster.list(PODS, {"batch.kubernetes.io/controller-uid": job["metadata"]["uid"]})
        state = self._states.driver(job, pods)
        if (
            state
            and state.reason is Reason.DRIVER_FAILED
            and self._folder.store.exists(self._folder.summary_key)
        ):
            return replace(state, state=State.PENDING)  # It has worked before, so this is an outage.
        return state

    def driver_log(self) -> str:
        pods = self._cluster.list(PODS, run_labels(self._run, DRIVER))
        return "".join(masked(self._cluster.logs(name_of(pod), tail=15)) for pod in pods[:1])

    def clean(self) -> None:
        labels, deadline = run_labels(self._run), time.monotonic() + _GONE_SECONDS
        kinds = dict.fromkeys([JOBS, *map(Resource.of, self.preview())])
        self._cluster.delete(JOBS, job_name(self._run, DRIVER))
        while True:
            # Pods first: once none is left, no driver can add to the Jobs that are listed next.
            left = [pod for pod in self._cluster.list(PODS, labels) if not has_ended(pod)]
            for kind in reversed(kinds):
                for each in self._cluster.list(kind, labels):
                    self._cluster.delete(kind, name_of(each))
                    left.append(each)
            if not left:
                return
            self._pause(deadline, left)

    def start(self, unit: str, first: Assignment) -> None:
        task, units = first.tasks[0], self._units
        workload, *helpers = (
            [trial_job(self._run, unit, task)] if task.job else unit_manifests(self._run, unit)
        )
        try:
            created = self._cluster.create(workload)
            owner = {key: created[key] for key in ("apiVersion", "kind")}
            owner |= {key: created["metadata"][key] for key in ("name", "uid")}
            for helper in helpers:
                self._cluster.create(helper | {"metadata": helper["metadata"] | {"ownerReferences": [owner]}})
        except ClusterError as error:
            if error.passing or error.status in (0, 401) or "exceeded quota" in error.detail:
                raise
            self._refused[unit] = Outcome.of_error(error)
        units.started(unit)

    def wake(self, unit: str) -> None:
        """Pods hear of their next assignment only from the store."""

    def stop(self, unit: str) -> None:
        self._cluster.delete(self._kind, job_name(self._run, unit))
        self._refused.pop(unit, None)
        self._units.stopped(unit)

    def units(self, wait: float) -> dict[str, Outcome]:
        return self._units.states(wait) | self._refused

    @cached_property
    def _kind(self) -> Resource:
        return Resource.of(unit_manifests(self._run, _FIRST_UNIT)[0])

    @cached_property
    def _units(self) -> Units:
        try:
            return Units(self._run, self._folder, self._cluster, self._kind)
        except SetupError as error:
            # The driver would sit a SetupError out unseen. If it exits, clients read why from its pod.
            raise TunelineError(str(error), reason=error.reason) from None

    def _explained(self, error: ClusterError) -> Exception:
        if error.status == 404:
            namespace = self._cluster.namespace
            return SetupError(
                f"The namespace {namespace} does not exist. Choose another with --namespace, or create "
                f"it with: kubectl create namespace {namespace}",
                reason="NoNamespace",
            )
        if error.status in (400, 422):
            return InputError(
                f"The cluster refuses this pod: {error.detail}. Check the options that shape it."
            )
        return error

    def _pause(self, deadline: float, left: list[Object]) -> None:
        if time.monotonic() > deadline:
            kind, name = left[0]["kind"].lower(), name_of(left[0])
            raise SetupError(
                f"The {kind} {name} does not go away. See why with: "
                f"kubectl -n {self._cluster.namespace} describe {kind} {name}",
                reason="StillRunning",
            )
        time.sleep(0.5)
