"""A run's status in the store, kept so that writing it and following it cost only what has changed.

The summary holds the tasks that run, and the few that have changed lately. Once those are many they move to
a page, which never changes, so a client reads each page once. The last summary holds every task.
"""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from tuneline.errors import NotFound
from tuneline.outcomes import State
from tuneline.records.base import FORMAT, Record, damaged
from tuneline.records.status import RunStatus, TaskStatus
from tuneline.store import Store

_LEAST_TASKS = 16  # On a page,
_PAGES = 250  # or so many that a new client reads about this number of pages.
_OPENING_BYTES = 48  # A summary's first bytes, which hold its revision.


class Page(Record):
    tasks: list[TaskStatus]


class Summary(RunStatus):
    """Its `tasks` go over those of its pages, and a later page's over an earlier one's."""

    revision: str = ""
    book: str = ""  # The folder of its pages. Each driver starts its own.
    pages: int = 0

    def to_bytes(self) -> bytes:
        fields = {"format": FORMAT, "revision": self.revision} | self.model_dump(exclude={"format"})
        return json.dumps(fields, separators=(",", ":")).encode()


class SummaryWriter:
    def __init__(self, store: Store, key: str, pages_prefix: str) -> None:
        self._store, self._key, self._pages_prefix = store, key, pages_prefix
        self._book, self._pages = os.urandom(4).hex(), 0
        self._paged: dict[int, dict[str, Any]] = {}  # Each task's fields, as its latest page has them.

    def write(self, status: RunStatus) -> None:
        if status.state.final:
            self._write(status, status.tasks, pages=0)
            self._store.delete_tree(self._pages_prefix)
            return
        changed = [task for task in status.tasks if vars(task) != self._paged.get(task.index)]
        at_rest = [task for task in changed if task.state is not State.RUNNING]
        if len(at_rest) >= max(_LEAST_TASKS, len(status.tasks) // _PAGES):
            Page(tasks=at_rest).write(self._store, _page_key(self._pages_prefix, self._book, self._pages))
            self._pages += 1
            self._paged |= {task.index: dict(vars(task)) for task in at_rest}
            changed = [task for task in changed if task.state is State.RUNNING]
        self._write(status, changed, self._pages)

    def _write(self, status: RunStatus, tasks: list[TaskStatus], pages: int) -> None:
        own: dict[str, Any] = {
            "tasks": tasks,
            "revision": os.urandom(8).hex(),
            "book": self._book,
            "pages": pages,
        }
        summary = Summary.model_construct(**dict(status) | own)
        summary.write(self._store, self._key, durable=status.state.final)


class SummaryReader:
    def __init__(self, store: Store, key: str, pages_prefix: str) -> None:
        self._store, self._key, self._pages_prefix = store, key, pages_prefix
        self._book, self._pages = "", 0
        self._paged: dict[int, TaskStatus] = {}
        self._status: RunStatus | None = None
        self._data, self._has_revision = b"", False

    def read(self) -> RunStatus | None:
        """The whole status, or None if none is stored. It is the same object until something changes."""
        store = self._store
        try:
            if self._has_revision and store.get(self._key, (0, _OPENING_BYTES)) == self._data:
                return self._status
            data = store.get(self._key)
            while not (self._status and data == self._data) and (missing := self._take(data)):
                before, data = data, store.get(self._key)  # Pages go when their run ends.
                if data == before:
                    raise damaged(store.uri(missing))
        except NotFound:
            return None
        return self._status

    def _take(self, data: bytes) -> str | None:
        """Read a summary and its new pages. Returns the key of a page that is not there."""
        summary = Summary.from_bytes(data, self._store.uri(self._key))
        if summary.book != self._book or summary.pages < self._pages:
            self._book, self._pages, self._paged = summary.book, 0, {}
        keys = [_page_key(self._pages_prefix, self._book, n) for n in range(self._pages, summary.pages)]
        with ThreadPoolExecutor(16) as pool:
            pages = (pool.map if len(keys) > 1 else map)(lambda key: Page.read(self._store, key), keys)
            for key, page in zip(keys, pages, strict=True):
                if page is None:
                    return key
                self._paged |= {task.index: task for task in page.tasks}
                self._pages += 1
        fields = {name: getattr(summary, name) for name in RunStatus.model_fields}
        if self._paged:
            tasks = self._paged | {task.index: task for task in summary.tasks}
            fields["tasks"] = [tasks[index] for index in sorted(tasks)]
        self._status, self._has_revision = RunStatus.model_construct(**fields), bool(summary.revision)
        self._data = data[:_OPENING_BYTES] if self._has_revision else data
        return None


def _page_key(prefix: str, book: str, number: int) -> str:
    return f"{prefix}/{book}/{number:06}.json"
