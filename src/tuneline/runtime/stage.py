"""A unit's code and data, which each of its tasks finds as they were submitted."""

import os
from collections.abc import Collection
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

from tuneline.records import Program, Run, Task
from tuneline.runtime.missing_files import explain_missing
from tuneline.runtime.staging import StagedCode, StagedData
from tuneline.store import Store


class Stage:
    """Its paths last from one task to the next, as a worker's imports need them to."""

    def __init__(self, store: Store, run: Run, scratch: Path) -> None:
        self._store, self._run, self._work, self._scratch = store, run, run.work, scratch
        self.root = scratch / "code"
        self.cwd = self.root / run.work.cwd
        self._data: dict[tuple[str, str | None], StagedData] = {}
        self._in_use: dict[str, StagedData] = {}
        self._set_for: tuple[str, int] | None = None
        self._background = ThreadPoolExecutor(1)
        self._ahead: Future[None] | None = None

    def restore_ahead(self) -> None:
        """Start on the next task's code, once nothing of the last task runs or is wanted from it."""
        self._ahead = self._background.submit(lambda: self._code.restore())

    def set_for(self, task: Task, spared: Collection[str]) -> dict[str, str]:
        """Undo what earlier attempts did, except for adding `spared`. Returns the path of each `Data`."""
        if self._set_for != (task.name, task.attempt):  # On several hosts, one attempt may start again.
            ahead, self._ahead = self._ahead, None
            if ahead is None or ahead.exception():
                self._code.restore(spared)
            self._set_data(task)
            self._set_for = task.name, task.attempt
        return {name: str(data.path) for name, data in self._in_use.items()}

    def check_data(self) -> None:
        """Raise if the data that the task has used is no longer what was submitted."""
        for data in set(self._in_use.values()):
            data.check()

    def explain(self, failure: str) -> str | None:
        """Why a file that a failure's text complains of is not here, if the snapshot is the cause."""
        at_home, origin = self._run.settings.backend == "local", self._work.origin
        return explain_missing(failure, origin, self.root, self.cwd, at_home=at_home) if origin else None

    def close(self) -> None:
        self._background.shutdown()
        if "_code" in vars(self):
            self._code.close()

    @cached_property
    def _code(self) -> StagedCode:
        work = self._work
        folders = [
            *(work.origin.empty if work.origin else []),
            *([] if os.path.isabs(work.cwd) else [work.cwd]),
        ]
        return StagedCode(self._store, work.code, self.root, self._scratch, folders)

    def _set_data(self, task: Task) -> None:
        refs = self._work.data | task.input.data if isinstance(self._work, Program) else {}
        wanted = {(ref.source, ref.file): ref for ref in refs.values()}
        self._data = {key: data for key, data in self._data.items() if key in wanted or not data.discard()}
        for key, ref in wanted.items():
            if key not in self._data:
                self._data[key] = StagedData(self._store, ref, self._scratch / "data")
            self._data[key].restore()
        self._in_use = {name: self._data[ref.source, ref.file] for name, ref in refs.items()}
