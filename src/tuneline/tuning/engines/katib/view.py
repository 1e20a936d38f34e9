"""What the cluster holds of a run: read once, or kept up to date."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self, TypeVar

import schedule

from tuneline.cluster.apiserver import Cluster, ClusterError, Labels
from tuneline.cluster.resources import PODS, Object, Resource
from tuneline.cluster.watch import Watch
from tuneline.tuning.engines.katib.objects import (
    BESIDE_LABEL,
    EXPERIMENTS,
    TRIALS,
    is_leaving,
    is_ours,
    trial_selector,
)
from tuneline.tuning.search_run import SearchRun

T = TypeVar("T")


@dataclass(frozen=True)
class View:
    """`search` is the run's own Experiment: None if it is absent, on its way out, or another of its name."""

    search: Object | None
    sides: list[Object]
    trials: list[Object]
    pods: list[Object]
    sees_pods: bool

    @classmethod
    def of(cls, run: SearchRun, found: dict[str, list[Object]]) -> Self:
        if not all(is_ours(each, run) for each in found["search"]):
            return cls(None, [], [], [], sees_pods=False)
        search = next((each for each in found["search"] if not is_leaving(each)), None)
        return cls(search, found.get("sides", []), found["trials"], found.get("pods", []), "pods" in found)

    @property
    def experiments(self) -> list[Object]:
        return [*filter(None, [self.search]), *self.sides]


def if_allowed(ask: Callable[[], T]) -> T | None:
    """The answer, or None if this account may not ask. Explaining and tidying do without it."""
    try:
        return ask()
    except ClusterError as error:
        if error.status != 403:
            raise
        return None


def look(cluster: Cluster, run: SearchRun) -> View:
    return View.of(run, _each_scope(run, cluster.list))


class Follower:
    """Watches a run, and lists it again every `poll_interval`: enough where watching is forbidden."""

    def __init__(self, cluster: Cluster, run: SearchRun) -> None:
        self._run, self._changed = run, threading.Event()
        self._opened: list[Watch] = []

        def watch(resource: Resource, labels: Labels, fields: Labels) -> Watch:
            self._opened.append(Watch(cluster, resource, labels, fields, self._changed.set))
            return self._opened[-1]

        try:
            self._watches = _each_scope(run, watch)
        except BaseException:
            self.close()
            raise
        self._scheduler = schedule.Scheduler()  # Not the module's own, which is the user's.
        self._scheduler.every(run.settings.poll_interval).seconds.do(self._recheck)  # type: ignore[arg-type]

    def view(self) -> View:
        """Raises the fault that keeps the watches from the server, while they are trying to get back."""
        if error := next(filter(None, (watch.error for watch in self._opened)), None):
            raise error
        self._scheduler.run_pending()
        self._changed.clear()
        return View.of(
            self._run, {name: list(watch.objects.values()) for name, watch in self._watches.items()}
        )

    def wait(self, seconds: float) -> None:
        """Return at the next change, or when a re-check is due, and after `seconds` at the latest."""
        self._changed.wait(max(min(seconds, self._scheduler.idle_seconds or 0), 0.01))

    def close(self) -> None:
        for watch in self._opened:
            watch.close()

    def _recheck(self) -> None:
        for watch in self._opened:
            watch.refresh()


def _each_scope(run: SearchRun, read: Callable[[Resource, Labels, Labels], T]) -> dict[str, T]:
    # Experiments come first, so that the Trials are at least as new as Katib's verdict on them.
    found = {"search": read(EXPERIMENTS, None, {"metadata.name": run.id})}
    if run.spec.initial:
        found["sides"] = read(EXPERIMENTS, {BESIDE_LABEL: run.id}, None)
    found["trials"] = read(TRIALS, trial_selector(run), None)
    if (pods := if_allowed(lambda: read(PODS, trial_selector(run), None))) is not None:
        found["pods"] = pods
    return found
