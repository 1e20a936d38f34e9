"""The process that keeps one tracker up to date: `python -m tuneline.trackers.copying RUN_ID TRACKER`.

It follows the run in the store. Its driver ends it with the final status on standard input, and reads from
its last line of output why it failed.
"""

import os
import queue
import sys
import threading
from contextlib import suppress

from tuneline.layout import RunFolder
from tuneline.records import RunStatus
from tuneline.settings import load_settings
from tuneline.store import Store
from tuneline.trackers.base import Journal, points_of
from tuneline.tuning.search_run import SearchRun

_PAUSE_SECONDS = {"mlflow": 2, "tensorboard": 10}  # The latter makes a file each time.


class Copy:
    """Writes what has changed since the last time."""

    def __init__(self, folder: RunFolder, tracker: str) -> None:
        self._folder, self._tracker = folder, tracker
        self._journal: Journal | None = None
        self._seen: dict[str | None, object] = {}

    def update(self, status: RunStatus) -> None:
        # Kept only after a success, so that after a lost reply the tracker is asked what it has.
        journal, self._journal = self._journal or self._open(), None
        for trial in status.tasks:
            now = trial.model_dump_json(include={"state", "attempts", "step", "metrics"})
            if trial.attempts and self._seen.get(trial.name) != now:
                metrics = self._folder.measurements(trial.name, trial.attempts).metrics
                journal.write_trial(trial, list(points_of(status, trial, metrics)))
                self._seen[trial.name] = now
        ended = sum(trial.state.final for trial in status.tasks)
        if self._seen.get(None) != (whole := (status.state, status.best, status.best_value, ended)):
            journal.write_search(status)
            self._seen[None] = whole
        self._journal = journal

    def _open(self) -> Journal:
        if self._tracker == "mlflow":
            from tuneline.trackers.mlflow_journal import MlflowJournal

            return MlflowJournal(self._folder.run_as(SearchRun))
        from tuneline.trackers.tensorboard_journal import TensorBoardJournal

        return TensorBoardJournal(self._folder)


def main(run_id: str, tracker: str) -> None:
    folder = RunFolder(Store.open(load_settings()), run_id)
    copy, summaries, finals = Copy(folder, tracker), folder.summary_reader(), queue.Queue[RunStatus]()
    threading.Thread(target=_listen, args=[finals], daemon=True).start()
    final = None
    while final is None:
        with suppress(Exception):  # The tracker may be back by the next time. The last try tells.
            if (status := summaries.read()) and not status.state.final:
                copy.update(status)
        with suppress(queue.Empty):
            final = finals.get(timeout=_PAUSE_SECONDS[tracker])
    try:
        copy.update(final)
    except Exception as error:
        cause: BaseException = error
        while cause.__context__:  # The first says it plainest, and holds no URL.
            cause = cause.__context__
        sys.exit(" ".join(f"{type(cause).__name__}: {cause}".split()))


def _listen(finals: "queue.Queue[RunStatus]") -> None:
    if line := os.fdopen(0, "rb", closefd=False).readline():
        finals.put(RunStatus.from_bytes(line, "The final status"))
        os.read(0, 1)
    os._exit(1)  # The driver has died. Beside the next one's, this process would make duplicates.


if __name__ == "__main__":
    main(*sys.argv[1:])
