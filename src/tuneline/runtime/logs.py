"""An attempt's log in the store: numbered chunks, so that it streams both ways."""

import codecs
import os
import re
import time
from collections.abc import Iterator
from functools import cached_property

from tuneline.credentials import credentials, masked_urls
from tuneline.layout import RunFolder
from tuneline.store import Store

_CHUNK_BYTES = 4 << 20
_TAIL_BYTES = 1 << 14
_TAIL_LINES = 15
_TAIL_WIDTH = 300
_URL_BYTES = 4096
_OPEN_URL = re.compile(rb"\w{1,20}://\S*\Z")


class LogWriter:
    """Buffers a log and stores it in chunks, with this process's credentials masked."""

    def __init__(self, store: Store, attempt_prefix: str) -> None:
        self._store, self._prefix = store, f"{attempt_prefix}/log"
        self._buffer = bytearray()
        self._stored_tail = b""
        self._flushed = time.monotonic()
        self._number = 0

    def write(self, data: bytes) -> None:
        """Add to the log, and store a chunk if one is due. Empty data does only the latter."""
        self._buffer += data
        if len(self._buffer) >= _CHUNK_BYTES or time.monotonic() - self._flushed > self._store.pace:
            self._store_chunk(self._possible_secret())

    def flush(self) -> None:
        self._store_chunk(0)

    @property
    def tail(self) -> str:
        """The last few lines, as plain text."""
        if not (self._stored_tail or self._buffer):
            return ""
        from tuneline.printed import plain  # Spares `status` the scanner's patterns.

        end = self._masked(self._stored_tail + self._buffer[-_TAIL_BYTES:])
        lines = [line.rstrip() for line in plain(end).split("\n") if line.strip()]
        return "\n".join(line[:_TAIL_WIDTH] for line in lines[-_TAIL_LINES:])

    @cached_property
    def _secrets(self) -> list[bytes]:
        return [os.fsencode(secret) for secret in credentials()]

    def _store_chunk(self, hold_back: int) -> None:
        self._flushed = time.monotonic()
        size = len(self._buffer) - hold_back
        if size:
            chunk = self._masked(bytes(self._buffer[:size]))
            # Numbered by the clock, so that the chunks of several hosts sort into one story.
            self._number = max(self._number + 1, time.time_ns())
            self._store.put(f"{self._prefix}/{self._number:020}", chunk)
            self._stored_tail = (self._stored_tail + chunk[-_TAIL_BYTES:])[-_TAIL_BYTES:]
            del self._buffer[:size]

    def _masked(self, data: bytes) -> bytes:
        for secret in self._secrets:
            data = data.replace(secret, b"***")
        return masked_urls(data)

    def _possible_secret(self) -> int:
        """How many of the last bytes could be a credential, or the start of one that is yet to end."""
        sizes = (
            size
            for secret in self._secrets
            for size in range(1, len(secret) + 1)
            if self._buffer.endswith(secret[:size])
        )
        url = _OPEN_URL.search(self._buffer[-_URL_BYTES:])
        return max([*sizes, len(url[0]) if url else 0])


class LogReader:
    """Reads a task's log, all attempts in order. Each call of `read` yields only what is new."""

    def __init__(self, folder: RunFolder, task: str) -> None:
        self._folder, self._task = folder, task
        self._seen: set[str] = set()
        self._attempt = 1
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")

    def read(self, attempts: int) -> Iterator[str]:
        for attempt in range(self._attempt, attempts + 1):
            if attempt > self._attempt:
                self._attempt = attempt
                yield f"[tuneline] attempt {attempt}\n"
            for key in self._folder.store.list(f"{self._folder.attempt_prefix(self._task, attempt)}/log"):
                if key not in self._seen:
                    chunk = self._folder.store.get(key)
                    self._seen.add(key)
                    yield self._decoder.decode(chunk)
