"""A run's trials: the finished ones from the store, where each is put once, and the rest from the cluster."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

from tuneline.cluster.apiserver import Cluster
from tuneline.cluster.resources import PODS, Object, name_of, timestamp
from tuneline.cluster.stalls import Stall
from tuneline.jobs.kubernetes.pod_outcomes import container_state
from tuneline.jobs.summary import measure
from tuneline.layout import RunFolder
from tuneline.outcomes import Outcome
from tuneline.records import Attempt, Interim, Measurements, Record, State, TaskStatus
from tuneline.tuning.engines.katib.experiments import prepared
from tuneline.tuning.engines.katib.objects import (
    EXPERIMENT_LABEL,
    TRIAL_LABEL,
    assignments,
    is_leaving,
    label,
    placeholders,
    trial_end,
)
from tuneline.tuning.engines.katib.trial_logs import TrialLog, primary_pod, read_log
from tuneline.tuning.engines.katib.trial_outcomes import attempt_of
from tuneline.tuning.engines.katib.view import View, if_allowed
from tuneline.tuning.experiment.manifest import Experiment
from tuneline.tuning.judging import judge
from tuneline.tuning.search_run import SearchRun

Explain = Callable[[Object, Sequence[Object] | None], Stall | None]


class Entry(Record):
    """A trial, and the Experiment that it was part of."""

    experiment: str
    created: float
    status: TaskStatus


class Journal:
    """Any number of clients may keep the same one: the first to store a trial decides what all see."""

    def __init__(self, run: SearchRun, folder: RunFolder, cluster: Cluster) -> None:
        self._run, self._folder, self._cluster = run, folder, cluster
        self._prefix = f"{folder.prefix}/katib/trials"
        self.finished: dict[str, Entry] = {}
        self.unfinished: dict[str, Entry] = {}
        self.stalls: dict[str, Stall] = {}
        self._interims: dict[str, tuple[float, int, Measurements]] = {}

    @cached_property
    def experiment(self) -> Experiment:
        """The Experiment as Katib has it, which says what its assignments stand for."""
        run = self._run
        return Experiment(run.experiment or {}) if run.adopted else prepared(run)

    @property
    def trials(self) -> list[TaskStatus]:
        entries = sorted((self.unfinished | self.finished).values(), key=lambda e: (e.created, e.status.name))
        return [entry.status.model_copy(update={"index": index}) for index, entry in enumerate(entries)]

    def tried(self, experiment: str, besides: Collection[str] = ()) -> list[dict[str, Any]]:
        """The parameters of an Experiment's trials that ran to their end, and so need not run again."""
        return [
            entry.status.params
            for name, entry in self.finished.items()
            if entry.experiment == experiment
            and entry.status.state is not State.CANCELLED
            and name not in besides
        ]

    def load(self) -> None:
        """Read what other clients, or an earlier Experiment of this run, have stored."""
        store = self._folder.store
        keys = set(store.list(self._prefix)) - set(map(self._key, self.finished))
        with ThreadPoolExecutor(16) as pool:
            for entry in filter(None, pool.map(lambda key: Entry.read(store, key), keys)):
                self.finished[entry.status.name] = entry

    def update(self, view: View, explain: Explain) -> None:
        pods: dict[str | None, list[Object]] = defaultdict(list)
        for each in view.pods:
            pods[label(each, TRIAL_LABEL)].append(each)
        fresh = [trial for trial in view.trials if name_of(trial) not in self.finished]
        self._commit([trial for trial in fresh if _is_judged(trial)], None)
        self.unfinished, self.stalls = {}, {}
        for trial in fresh:
            if (name := name_of(trial)) in self.finished or is_leaving(trial):
                continue
            entry = self.unfinished[name] = self._entry(trial)
            own = pods[name] if view.sees_pods else None
            pod = primary_pod(own or [])
            state = container_state(pod, self.experiment.primary_container) if pod else {}
            times = state.get("running") or state.get("terminated") or {}
            if times.get("startedAt"):
                entry.status.started = timestamp(times["startedAt"])
            if not trial_end(trial) and (stall := explain(trial, own)):
                self.stalls[name] = stall
                entry.status.reason, entry.status.message = stall.reason, stall.message
            elif times or own is None:
                entry.status.state = State.RUNNING
                self._show_interim(entry.status)

    def close(self, view: View, cut: Outcome | None) -> None:
        """Store every trial that has ended; and with a `cut`, those about to be stopped, with their logs."""
        left = [trial for trial in view.trials if name_of(trial) not in self.finished]
        self._commit([trial for trial in left if cut or trial_end(trial)], cut)

    def live_log(self, name: str) -> TrialLog:
        return read_log(self._cluster, self._pod(name), self.experiment)

    def attempts(self, name: str) -> int:
        """How many attempts a stored trainer has begun."""
        children = self._folder.store.children(self._folder.task_prefix(name))
        return max((int(child) for child in children if child.isdigit()), default=0)

    def _show_interim(self, trial: TaskStatus) -> None:
        """Give a running trial the metrics that its runner has stored, which are read only now and then."""
        if self._run.has_trainer:
            due, attempts, shown = self._interims.get(trial.name, (0.0, 0, Measurements()))
            if time.monotonic() >= due:
                attempts = self.attempts(trial.name)
                shown = self._folder.measurements(trial.name, attempts)
                self._interims[trial.name] = time.monotonic() + self._folder.store.pace, attempts, shown
            measure(trial, shown, self._run)
            trial.attempts, trial.steps = max(attempts, 1), shown.steps
            if isinstance(shown, Interim) and trial.state is State.RUNNING and not trial.reason:
                trial.outcome = shown.outcome  # It says whether the trainer is stopped, or silent.

    def _commit(self, trials: list[Object], cut: Outcome | None) -> None:
        with ThreadPoolExecutor(8) as pool:
            for entry in pool.map(
                lambda trial: self._store(trial, None if trial_end(trial) else cut), trials
            ):
                self.finished[entry.status.name] = entry
                self._interims.pop(entry.status.name, None)

    def _store(self, trial: Object, cut: Outcome | None) -> Entry:
        store, entry = self._folder.store, self._entry(trial)
        status, name = entry.status, entry.status.name
        attempts, log = self._own_attempts(name), None
        # A stored trainer's own record is the truth, unless its last pod ended without writing one.
        if not attempts or attempts[-1].outcome.interrupted or (cut and attempts[-1].state is State.FAILED):
            pod = self._pod(name)
            log = read_log(self._cluster, pod, self.experiment)
            attempts.append(attempt_of(trial, pod, log, self.experiment, cut))
            prefix = self._folder.attempt_prefix(name, len(attempts))
            if log.text and not (self._run.has_trainer and (cut or store.list(f"{prefix}/log"))):
                store.put(f"{prefix}/log/0", log.text.encode())
            if not (self._run.has_trainer and cut):  # Its pod is still to write this one.
                attempts[-1].create(store, self._folder.result_key(name, len(attempts)))

        last = attempts[-1]
        status.outcome, status.steps = last.outcome, sum(each.steps for each in attempts)
        status.exit_code, status.attempts = last.exit_code, len(attempts)
        status.started, status.finished = attempts[0].started, last.finished
        status.seconds = sum(each.finished - each.started for each in attempts)
        measure(status, last, self._run)
        judge(status, last, log.text if log else last.log_tail, self._run)
        status.log_tail = last.log_tail if status.state is State.FAILED else ""
        return entry.settle(store, self._key(name), durable=True)

    def _own_attempts(self, name: str) -> list[Attempt]:
        attempts: list[Attempt] = []
        while self._run.has_trainer and (attempt := self._folder.attempt(name, len(attempts) + 1)):
            attempts.append(attempt)
        return attempts

    def _entry(self, trial: Object) -> Entry:
        given = assignments(trial)
        if self._run.template:  # Its trainer has names of its own for them.
            given = {place: given[name] for name, place in placeholders(self.experiment).items()}
        params: dict[str, Any] = {name.lstrip("-"): text for name, text in given.items()}
        try:
            params = self.experiment.typed(given)
        except (ValueError, KeyError):  # Katib runs spaces that lint refuses, and those stay text.
            if not self._run.adopted:
                raise
        return Entry(
            experiment=label(trial, EXPERIMENT_LABEL) or self._run.id,
            created=timestamp(trial["metadata"]["creationTimestamp"]),
            status=TaskStatus(index=0, name=name_of(trial), params=params, attempts=1),
        )

    def _pod(self, name: str) -> Object | None:
        # Asked afresh, since a watch may bring a Trial's end before its pod's.
        return primary_pod(if_allowed(lambda: self._cluster.list(PODS, {TRIAL_LABEL: name})) or [])

    def _key(self, name: str) -> str:
        return f"{self._prefix}/{name}.json"


def _is_judged(trial: Object) -> bool:
    """A trial that was stopped early gets its observation a moment later."""
    end = trial_end(trial)
    return end is not None and (end["type"] != "EarlyStopped" or "observation" in trial["status"])
