"""Follows a run that Katib carries out. Whichever clients are watching keep its record in the store."""

import time
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from functools import cached_property
from typing import Any

from tuneline.cluster.apiserver import Cluster, ClusterError
from tuneline.cluster.kueue import check_queue
from tuneline.cluster.stalls import Stall
from tuneline.errors import InputError, NotFound, SetupError, StoreError
from tuneline.files import warn
from tuneline.holds import holding
from tuneline.jobs.kubernetes.access import share_folder
from tuneline.jobs.kubernetes.environment_job import prepare_environment
from tuneline.jobs.summary import cut_short, sum_up
from tuneline.layout import RunFolder
from tuneline.outcomes import BUDGET_SPENT, CANCELLED, LAPSED, OUT_OF_TIME, Outcome, Reason
from tuneline.records import Marker, Record, Reopening, RunStatus, State, TaskStatus
from tuneline.runtime.logs import LogReader
from tuneline.tuning.engines.katib import preflight, search_outcomes
from tuneline.tuning.engines.katib.deployment import Deployment
from tuneline.tuning.engines.katib.diagnosis import Diagnosis
from tuneline.tuning.engines.katib.experiments import search_manifest, side_manifests
from tuneline.tuning.engines.katib.journal import Journal
from tuneline.tuning.engines.katib.objects import EXPERIMENTS, experiment_end, is_leaving, is_ours
from tuneline.tuning.engines.katib.ui import PipelineLinks, experiment_url
from tuneline.tuning.engines.katib.view import Follower, View, look
from tuneline.tuning.engines.katib.watcher import check_watcher, start_watcher
from tuneline.tuning.search_run import SearchRun

_SENDING_SECONDS = 300  # How long another client may take to send the Experiment of a run that it has stored.


class Sent(Record):
    """The Experiment has been created, and where: the current context may change later."""

    context: str | None
    namespace: str
    resumes: int = 0  # Until this is the run's number, the Experiment is still that of an earlier end.


class Ending(Record):
    """Why the run ends. It is stored once, before anything is stopped, so that all clients agree."""

    verdict: Outcome
    resumable: bool  # The search was cut short, and submitting it again goes on with it.


class KatibTracker:
    """See `Tracker`. An adopted Experiment is only read, unless it is cancelled or deleted."""

    def __init__(self, run: SearchRun, folder: RunFolder) -> None:
        self._run, self._folder, self._store = run, folder, folder.store
        self._adopted = run.adopted
        self._sent_key = f"{folder.prefix}/katib/sent.json"
        self._published: RunStatus | None = None
        self._readers: dict[str, LogReader] = {}
        self._shown: dict[str, str] = {}

    @property
    def _ending_key(self) -> str:
        return f"{self._folder.prefix}/katib/ending{self._run.resumes or ''}.json"

    @cached_property
    def _cluster(self) -> Cluster:
        settings, sent = self._run.settings, Sent.read(self._store, self._sent_key)
        place = {"context": settings.context or sent.context, "namespace": sent.namespace} if sent else {}
        return Cluster(settings.model_copy(update=place))

    @cached_property
    def _journal(self) -> Journal:
        journal = Journal(self._run, self._folder, self._cluster)
        journal.load()
        return journal

    @cached_property
    def _diagnosis(self) -> Diagnosis:
        return Diagnosis(self._cluster)

    @cached_property
    def _deployment(self) -> Deployment:
        return Deployment(self._run, self._cluster)

    def check(self) -> list[str]:
        notices = preflight.check_options(self._run)
        preflight.check_cluster(self._cluster)
        for manifest in self.preview():
            admitted = preflight.send(self._cluster, self._run, manifest, dry_run=True)
            if not is_leaving(admitted):
                preflight.check_distributions(manifest, admitted)
        check_watcher(self._run, self._cluster)
        return notices + check_queue(self._cluster)

    def preview(self) -> list[dict[str, Any]]:
        return [*filter(None, [search_manifest(self._run)]), *side_manifests(self._run)]

    def check_resume(self, reopening: Reopening) -> Reopening | None:
        run, journal = self._run, self._journal
        tried = journal.tried(run.id)
        if (manifest := search_manifest(run, tried)) is None:
            return None
        if run.spec.algorithm == "hyperband":
            raise InputError(
                'Katib\'s hyperband cannot go on. Start another search, with engine="embedded".',
                reason="Unsupported",
            )
        preflight.check_cluster(self._cluster)
        if self._deployment.restart_counts(look(self._cluster, run), journal):
            return reopening
        preflight.send(self._cluster, run, manifest, dry_run=True)
        if not tried:
            return reopening
        lost = (
            "the grid may repeat some of" if run.spec.algorithm == "grid" else "its algorithm does not know"
        )
        warning = (
            f"The search was resumed in a new Experiment, so {lost} the earlier trials. "
            "They can still win. Katib remembers only an Experiment with resumePolicy: LongRunning that "
            "has spent its maxTrialCount; the embedded engine always does."
        )
        return reopening.model_copy(update={"warnings": [*dict.fromkeys([*reopening.warnings, warning])]})

    @holding()
    def start(self, lease: float | None) -> None:
        run, store, folder = self._run, self._store, self._folder
        if (ending := Ending.read(store, self._ending_key)) and not ending.resumable:
            warn(
                f"{run.id} has ended already, and this is its result. "
                f"To run it anew, first: tuneline delete {run.id}"
            )
            return
        prepare_environment(run, store)
        view = look(self._cluster, run)
        if ending:
            self._deployment.stop(view)
        else:
            self._journal.update(view, lambda *_: None)  # Trials may be all that is left of a lapsed search.
        if self._awaits_resume() and not ending:
            store.delete(folder.cancel_key)
            if view.search and experiment_end(view.search):
                self._deployment.reopen(view, self._journal)
        elif ending or view.search is None:
            for key in (self._sent_key, folder.summary_key, folder.cancel_key, self._ending_key):
                store.delete(key)
        if run.has_trainer:
            share_folder(run.settings, store, folder.prefix)
        if lease:
            Marker(time=time.time() + lease).write(store, folder.lease_key)
        else:
            store.delete(folder.lease_key)
        if not self._deployment.start(self._journal, lease):
            Ending(verdict=BUDGET_SPENT, resumable=False).create(store, self._ending_key)
        context, namespace = self._cluster.connection.context, self._cluster.namespace
        Sent(context=context, namespace=namespace, resumes=run.resumes).write(store, self._sent_key)
        start_watcher(run, folder, self._cluster)
        self._step(look(self._cluster, run))

    def status(self) -> RunStatus:
        if final := self._stored_final():
            return final
        try:
            return self._step(look(self._cluster, self._run))
        except StoreError:
            raise
        except SetupError as error:  # The store is enough to answer.
            return self._unreachable(error)

    def updates(self) -> Generator[RunStatus, None, None]:
        if final := self._stored_final():
            yield final
            return
        links, began = PipelineLinks(self._cluster), time.monotonic()
        with closing(Follower(self._cluster, self._run)) as follower:
            while True:
                try:
                    view = follower.view()
                    for trial in view.trials:
                        links.add(trial)
                    status = self._step(view)
                except ClusterError as error:
                    if not error.passing:
                        raise
                    status = self._unreachable(error)
                    time.sleep(0.5)
                if status.reason is Reason.NOT_SENT and time.monotonic() - began > _SENDING_SECONDS:
                    raise NotFound(status.message, reason=status.reason)
                yield status
                if status.state.final:
                    return
                follower.wait(0.9)

    def log(self, task: TaskStatus) -> Iterator[str]:
        name = task.name
        if self._run.has_trainer:
            attempts = task.attempts if task.state.final else self._journal.attempts(name)
            yield from self._readers.setdefault(name, LogReader(self._folder, name)).read(attempts)
            return
        stored = task.state.final and "".join(LogReader(self._folder, name).read(task.attempts))
        text = stored or ("" if task.state.final else self._journal.live_log(name).text)
        if new := text.removeprefix(self._shown.get(name, "")):
            self._shown[name] = text
            yield new

    def renew(self, lease: float) -> None:
        with suppress(ClusterError):  # The lease outlasts several tries, and its lapse ends the wait.
            if self._deployment.lease.renew(lease):
                Marker(time=time.time() + lease).write(self._store, self._folder.lease_key)

    def cancel(self) -> None:
        if not self._stored_final() and not self._step(view := look(self._cluster, self._run)).state.final:
            self._finish(view, self._agree(Ending(verdict=CANCELLED, resumable=True)))
            self._deployment.await_pods()

    def clean(self) -> None:
        final = self._stored_final()
        if not final:
            Marker(time=time.time(), reason=Reason.DELETED).create(self._store, self._folder.cancel_key)
        # Once nothing runs, a cluster that is gone must not block deleting.
        with suppress(*[SetupError] if final else []):
            self._deployment.remove()

    def _stored_final(self) -> RunStatus | None:
        """Someone else's Experiment can be mended or restarted, so its end holds only once it is gone."""
        with self._folder.past_damage("It is made again from the trials' records."):
            summary = self._folder.summary()
            if summary and summary.state.final and not self._adopted:
                sent = Sent.read(self._store, self._sent_key)
                return None if sent and sent.resumes > summary.resumes else summary
        return None

    def _awaits_resume(self) -> bool:
        """Take in any client's resume. True until that client has told Katib."""
        if self._store.exists(self._folder.reopening_key(self._run.resumes + 1)):
            self._run = self._folder.current(self._run)
            vars(self).pop("_deployment", None)
        sent = Sent.read(self._store, self._sent_key) if self._run.resumes else None
        return sent is not None and sent.resumes < self._run.resumes

    def _step(self, view: View) -> RunStatus:
        """Store what is new, and end the run if it is over."""
        if self._awaits_resume() and (final := self._stored_final()):
            return final
        self._journal.update(view, self._diagnosis.of_trial)
        ending = Ending.read(self._store, self._ending_key)
        if ending is None and (view.search is None or experiment_end(view.search)):
            sent = self._adopted or self._store.exists(self._sent_key)
            view = look(self._cluster, self._run)  # One watch may be ahead of another, or of the store.
            self._journal.update(view, self._diagnosis.of_trial)
            if view.search is None:
                ending = Ending.read(self._store, self._ending_key)
                return self._finish(view, ending.verdict) if ending else self._gone(sent)
        if ending:
            return self._finish(view, ending.verdict)

        stalls = [*self._journal.stalls.values(), *filter(None, [self._diagnosis.of_search(view)])]
        stall = max(stalls, key=lambda each: each.fatal, default=None)
        if ending := self._decide(view, stall if stall and stall.fatal else None):
            return self._finish(view, ending.verdict if self._adopted else self._agree(ending))
        status = self._summary(self._journal.trials)
        if stall:
            status.reason, status.message = stall.reason, stall.message
            if all(trial.state is not State.RUNNING for trial in status.tasks):
                status.state = State.PENDING
        # If the run ended meanwhile, this may have overwritten its last summary.
        if self._publish(status) and (ending := Ending.read(self._store, self._ending_key)):
            return self._finish(view, ending.verdict)
        return status

    def _decide(self, view: View, fault: Stall | None) -> Ending | None:
        run, late = self._run, self._run.out_of_time
        if view.search and (end := experiment_end(view.search)):
            suggestion = self._diagnosis.suggestion(view.search) if end["type"] == "Failed" else None
            verdict = search_outcomes.katibs_verdict(end, suggestion, self._journal.trials, run)
            beside = not all(map(experiment_end, view.sides))
            waits = run.spec.finish_running and (beside or bool(self._journal.unfinished))
            if fault or late or not (waits or (beside and verdict == BUDGET_SPENT)):
                return Ending(verdict=verdict, resumable=False)
        elif fault:
            return Ending(verdict=Outcome(State.FAILED, fault.reason, fault.message), resumable=True)
        elif late:
            return Ending(verdict=OUT_OF_TIME, resumable=False)
        return None

    def _agree(self, ending: Ending) -> Outcome:
        return ending.settle(self._store, self._ending_key, durable=True).verdict

    def _finish(self, view: View, verdict: Outcome) -> RunStatus:
        """Store the trials, then stop them. Any client may repeat it, to complete what another began."""
        ours = not self._adopted or verdict == CANCELLED
        if ours:
            view = look(self._cluster, self._run) if self._journal.unfinished else view
            self._journal.close(view, Outcome(State.CANCELLED, verdict.reason, verdict.message))
            # It tells a stored trainer that it will not be resumed, and need not save.
            Marker(time=time.time(), reason=verdict.reason).create(self._store, self._folder.cancel_key)
            self._deployment.stop(view)
        else:
            self._journal.close(view, None)
        self._journal.load()
        return self._conclude(self._journal.trials, verdict)

    def _gone(self, sent: bool) -> RunStatus:
        self._folder.run()  # Raises if the run was deleted with it.
        last = None
        with self._folder.past_damage("It is made again from the trials' records."):
            last = self._folder.summary()
        if last and last.state.final and last.resumes == self._run.resumes:
            return last.model_copy(update={"url": None})
        if not sent:
            message = (
                f"The Experiment of {self._run.id} has not been sent to Katib. If no one is, submit it again."
            )
            return self._run.first_status().model_copy(update={"reason": Reason.NOT_SENT, "message": message})
        lease = Marker.read(self._store, self._folder.lease_key)
        verdict = LAPSED if lease and lease.time < time.time() + 2 else search_outcomes.DELETED
        self._journal.load()
        trials = {trial.name: trial for trial in [*(last.tasks if last else []), *self._journal.trials]}
        for index, trial in enumerate(trials.values()):
            trial.index = index
        cut_short(self._run, list(trials.values()), verdict)
        return self._conclude(list(trials.values()), verdict)

    def _conclude(self, trials: list[TaskStatus], verdict: Outcome) -> RunStatus:
        status = self._summary(trials, verdict)
        status.finished = max((trial.finished or 0 for trial in trials), default=0) or time.time()
        if status.url:
            left = self._cluster.get(EXPERIMENTS, self._run.id)
            status.url = status.url if left and is_ours(left, self._run) and not is_leaving(left) else None
        self._publish(status)
        return status

    def _summary(self, trials: list[TaskStatus], ending: Outcome | None = None) -> RunStatus:
        run = self._run
        status = sum_up(run, trials, ending)
        status.url = experiment_url(self._cluster, run.id)
        status.total = run.count and run.count + len(run.spec.initial)
        return status

    def _publish(self, status: RunStatus) -> bool:
        if status == self._published:
            return False
        status.write(self._store, self._folder.summary_key, durable=status.state.final)
        self._published = status
        return True

    def _unreachable(self, error: SetupError) -> RunStatus:
        status = self._folder.summary() or self._run.first_status()
        return (
            status
            if status.state.final
            else status.model_copy(update={"reason": Reason(error.reason), "message": str(error)})
        )
