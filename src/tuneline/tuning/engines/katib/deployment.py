"""Putting a run's Experiments on the cluster, and taking them off."""

import time
from collections.abc import Callable, Collection
from functools import cached_property

from tuneline.cluster.apiserver import Cluster
from tuneline.cluster.lease import Lease
from tuneline.cluster.resources import PODS, Object, name_of
from tuneline.errors import SetupError
from tuneline.jobs.kubernetes.pod_outcomes import has_ended
from tuneline.jobs.kubernetes.pods import GRACE_SECONDS, pod_user, restricted_pod, task_placement
from tuneline.jobs.kubernetes.shaping import shape_helper
from tuneline.tuning.engines.katib.experiments import search_manifest, side_manifests
from tuneline.tuning.engines.katib.journal import Journal
from tuneline.tuning.engines.katib.objects import (
    EXPERIMENTS,
    SUGGESTIONS,
    TRIAL_LABEL,
    TRIALS,
    experiment_end,
    is_leaving,
    is_ours,
    is_restartable,
    label,
    side_names,
    trial_end,
    trial_selector,
)
from tuneline.tuning.engines.katib.preflight import check_lease_rights, send
from tuneline.tuning.engines.katib.view import View, if_allowed
from tuneline.tuning.search_run import SearchRun

_GONE_SECONDS = GRACE_SECONDS + 30
_COUNTS = ("maxTrialCount", "maxFailedTrialCount", "parallelTrialCount")  # All that Katib lets change.


class Deployment:
    """The search's Experiment is owned by its lease, if it has one, and owns those of the initial points."""

    def __init__(self, run: SearchRun, cluster: Cluster) -> None:
        self._run, self._cluster = run, cluster

    @cached_property
    def lease(self) -> Lease:
        settings = self._run.settings
        pod = restricted_pod(settings.image or "never-pulled", ["true"], user=pod_user(settings))
        resources = pod["spec"]["containers"][0]["resources"]
        resources["limits"] = resources["requests"]  # A quota may insist on them.
        shape_helper(pod, settings, task_placement(self._run))
        return Lease(self._cluster, f"{self._run.id}-lease", pod)

    def start(self, journal: Journal, seconds: float | None) -> bool:
        """Create what is missing, less what the journal holds. False if that leaves no trial to run."""
        run, cluster = self._run, self._cluster
        if seconds:
            check_lease_rights(cluster)
        search = cluster.get(EXPERIMENTS, run.id)
        if search and self.lease.owns(search) and not self.lease.renew(seconds or GRACE_SECONDS):
            cluster.delete(EXPERIMENTS, run.id)  # Kubernetes was about to.
            search = None
        if search is None or is_leaving(search):
            # A new Experiment would take the last one's Trials for its own. It could also reach the last
            # suggestion service, which lingers for 30 s and still answers from the old space.
            self._await(lambda: self._remains(pods=True))
            manifest = search_manifest(run, journal.tried(run.id))
        else:
            manifest = search_manifest(run)
        if manifest is None:
            return False

        owners = [self.lease.acquire(seconds)] if seconds else None
        manifest["metadata"] |= {"ownerReferences": owners} if owners else {}
        try:
            search = send(cluster, run, manifest)
        except BaseException:
            if seconds and search is None:
                self.lease.release()
            raise
        if owners and not self.lease.owns(search):
            cluster.patch(EXPERIMENTS, run.id, {"metadata": {"ownerReferences": owners}})
        elif not owners:
            self._keep(search)

        owner = {key: search[key] for key in ("apiVersion", "kind")} | {"name": run.id}
        for side in side_manifests(run):
            if not journal.tried(name_of(side)):
                side["metadata"]["ownerReferences"] = [owner | {"uid": search["metadata"]["uid"]}]
                send(cluster, run, side)
        return True

    def restart_counts(self, view: View, journal: Journal) -> Object | None:
        """The counts with which Katib itself takes up the finished Experiment, if it can."""
        search = view.search
        if not (search and is_restartable(search) and self._cluster.can("patch", EXPERIMENTS)):
            return None
        manifest = search_manifest(self._run, journal.tried(self._run.id, [*map(name_of, view.trials)]))
        if manifest is None or manifest["spec"]["maxTrialCount"] <= search["status"]["trials"]:
            return None
        return {name: manifest["spec"][name] for name in _COUNTS}

    def reopen(self, view: View, journal: Journal) -> None:
        """Have Katib go on with a finished Experiment, or else make way for a new one."""
        cluster, name = self._cluster, self._run.id
        if not (counts := self.restart_counts(view, journal)):
            cluster.delete(EXPERIMENTS, name)
            return

        def still_ended() -> list[Object]:
            search = cluster.get(EXPERIMENTS, name)
            ended = search and experiment_end(search) and search["status"]["trials"] < counts["maxTrialCount"]
            return [search] if search and ended else []

        cluster.patch(EXPERIMENTS, name, {"spec": counts})
        self._await(still_ended, "restart")

    def stop(self, view: View) -> None:
        """Leave nothing running. A finished Experiment stays, for the UI; Katib cannot pause any other."""
        for experiment in view.experiments:
            if not experiment_end(experiment):
                self._cluster.delete(EXPERIMENTS, name_of(experiment))
        if view.search and experiment_end(view.search):
            self._keep(view.search)
            self._delete_trials([name_of(trial) for trial in view.trials if not trial_end(trial)])
        elif view.search and self.lease.owns(view.search):
            self.lease.release()

    def remove(self) -> None:
        """Delete the run's Experiments, finished or not, and wait until nothing of them is left."""
        search = self._cluster.get(EXPERIMENTS, self._run.id)
        if search and not is_ours(search, self._run):
            return
        for name in [*side_names(self._run), self._run.id]:
            self._cluster.delete(EXPERIMENTS, name)
        if_allowed(self.lease.release)
        self._await(self._remains)
        self.await_pods()

    def await_pods(self) -> None:
        self._await(lambda: [pod for pod in self._live_pods() if label(pod, TRIAL_LABEL)])

    def _live_pods(self) -> list[Object]:
        pods = if_allowed(lambda: self._cluster.list(PODS, trial_selector(self._run))) or []
        return [pod for pod in pods if not has_ended(pod)]

    def _keep(self, search: Object) -> None:
        if self.lease.owns(search):
            self._cluster.patch(EXPERIMENTS, self._run.id, {"metadata": {"ownerReferences": None}})
            self.lease.release()

    def _delete_trials(self, names: Collection[str]) -> None:
        def delete() -> bool:
            for name in names:
                self._cluster.delete(TRIALS, name)
            return True

        if not if_allowed(delete):  # Their owner can take them along.
            self._cluster.delete(EXPERIMENTS, self._run.id)

    def _remains(self, *, pods: bool = False) -> list[Object]:
        cluster, names = self._cluster, [self._run.id, *side_names(self._run)]
        experiments = [each for name in names if (each := cluster.get(EXPERIMENTS, name))]
        if any(name_of(each) == self._run.id and not is_leaving(each) for each in experiments):
            return []  # Another client has started it again.
        suggestion = if_allowed(lambda: cluster.get(SUGGESTIONS, self._run.id))
        left = [*experiments, *cluster.list(TRIALS, trial_selector(self._run)), *filter(None, [suggestion])]
        return left + (self._live_pods() if pods else [])

    def _await(self, left: Callable[[], list[Object]], verb: str = "go away") -> None:
        deadline = time.monotonic() + _GONE_SECONDS
        while things := left():
            if time.monotonic() > deadline:
                kind, name = things[0]["kind"], name_of(things[0])
                raise SetupError(
                    f"The {kind} {name} does not {verb}. See what holds it with: "
                    f"kubectl -n {self._cluster.namespace} describe {kind.lower()} {name}",
                    reason="StillThere",
                )
            time.sleep(0.3)
