"""Those outside who are told how a run stands. None may hold it up, or fail it."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Protocol

from tuneline.credentials import NOTIFY
from tuneline.errors import NotFound
from tuneline.jobs.progress import describe_counts, describe_values
from tuneline.jobs.tracker import Tracker
from tuneline.layout import RunFolder
from tuneline.outcomes import Reason, State
from tuneline.records import Marker, Run, RunStatus
from tuneline.webhooks import post

_STALL_SECONDS = 30  # Most pods wait for a moment.
_PATIENCE_SECONDS = 240


class Observer(Protocol):
    def see(self, status: RunStatus) -> None:
        """Called often, with the latest status, whose tasks go on changing. It returns at once."""

    def close(self, status: RunStatus) -> None:
        """Called with the final status before that is stored, so it may add a warning."""


class Announcer:
    """Tells the webhook of a run's end, and once of each kind of stall."""

    def __init__(self, run: Run, folder: RunFolder) -> None:
        self._run, self._folder = run, folder
        self._url = run.settings.notify or os.environ.get(NOTIFY)
        self._stall: Reason | None = None
        self._since = 0.0
        self._told: set[str] = set()

    def see(self, status: RunStatus) -> None:
        if status.reason is not self._stall:
            self._stall, self._since = status.reason, time.monotonic()
        if self._stall and time.monotonic() - self._since >= _STALL_SECONDS:
            self._tell("stalled", status, f"is stalled ({self._stall}). {status.message}")

    def close(self, status: RunStatus) -> None:
        if self._run.announces == "all" and not self._url:
            secret = self._run.settings.notify_secret
            lacking = f"the Secret {secret}" if secret else "the environment of its last driver"
            status.warnings.append(f"The webhook was not told of this run: {lacking} has no {NOTIFY}.")
        if self._run.announces == "all":
            self._tell("ended", status, _ending(status))

    def _tell(self, what: str, status: RunStatus, words: str) -> None:
        news = f"{what}-{status.reason or status.state}"
        if not self._url or self._run.announces == "nothing" or news in self._told:
            return
        self._told.add(news)
        folder, best = self._folder, status.best_task
        key = f"{folder.prefix}/told/{len(folder.store.list(folder.reopenings_prefix))}-{news}.json"
        if folder.store.exists(key):  # By an earlier driver.
            return
        facts = status.model_dump(mode="json", include={"id", "name", "kind", "state", "reason", "url"})
        facts |= {"counts": status.counts, "best_value": status.best_value, "params": best and best.params}
        noun = "search" if status.kind == "experiment" else status.kind
        post(self._url, f"run.{what}", f"The {noun} {status.id} {words}", patience=_PATIENCE_SECONDS, **facts)
        Marker(time=time.time()).create(folder.store, key)


def watch(tracker: Tracker, folder: RunFolder, observers: Sequence[Observer]) -> None:
    """Follow a run that has no driver as a waiting client does, until it ends or is deleted."""
    with suppress(NotFound):
        for status in tracker.updates():
            told = len(status.warnings)
            for observer in observers:
                (observer.close if status.state.final else observer.see)(status)
        if len(status.warnings) > told and (stored := folder.summary()) and stored.state.final:
            stored.warnings += status.warnings[told:]
            folder.summary_writer().write(stored)


def _ending(status: RunStatus) -> str:
    verb = {State.SUCCEEDED: "has succeeded", State.CANCELLED: "was cancelled"}.get(
        status.state, "has failed"
    )
    parts = [f"{verb}." if status.kind == "job" else f"{verb}: {describe_counts(status)}."]
    if status.objective and (best := status.best_task):
        value = describe_values({status.objective.name: status.best_value})
        parts.append(f"The best is {value}, with {describe_values(best.params or best.args)}.")
    if status.state is not State.SUCCEEDED:
        parts += [status.message, f"See: tuneline status {status.id}"]
    return " ".join(filter(None, parts))
