"""Following a container's log."""

import threading
import time
from collections.abc import Callable

from tuneline.cluster.apiserver import Cluster, ClusterError, Stream
from tuneline.errors import SetupError

_LONGEST_PIECE = 1 << 20
_LAST_TRIES = 20  # At the log of a pod that has ended, whose node may have gone with it.


class PodLog:
    """A container's log from its start, each byte once, across broken connections. A thread reads it."""

    def __init__(
        self,
        cluster: Cluster,
        pod: str,
        container: str | None,
        take: Callable[[bytes], None],
        done: Callable[[], None],
    ) -> None:
        self.ended = threading.Event()  # Set it when the container has.
        self.whole = False
        self.open_since: float | None = None
        self._cluster, self._pod, self._container, self._take, self._done = (
            cluster,
            pod,
            container,
            take,
            done,
        )
        self._stream: Stream | None = None
        self._last = b""  # The time of the last line that was taken.
        threading.Thread(target=self._follow, name=f"log {pod}", daemon=True).start()

    def close(self) -> None:
        self.whole = True
        self.ended.set()
        if self._stream:
            self._stream.interrupt()

    def _follow(self) -> None:
        tries = 0
        while not self.whole:
            last_pass = self.ended.is_set()
            try:
                self._read(follow=not last_pass)
                self.whole |= last_pass
                self.ended.wait(1)
            except SetupError as error:
                status = error.status if isinstance(error, ClusterError) else 0
                tries += last_pass
                if status == 403 or tries >= _LAST_TRIES:
                    self._take(f"[tuneline] {error}\n".encode())
                self.whole |= status in (403, 404) or (last_pass and status == 400) or tries >= _LAST_TRIES
                asked = error.retry_after if isinstance(error, ClusterError) else 0
                time.sleep(0 if self.whole else max(1, asked))
        self._done()

    def _read(self, follow: bool) -> None:
        since = self._last
        self._stream = self._cluster.log_stream(
            self._pod, self._container, follow=follow, timestamps="true", sinceTime=since.decode()
        )
        rest, line_start, repeated = b"", True, bool(since)

        def take(piece: bytes) -> None:
            nonlocal line_start, repeated
            if line_start:
                stamp, _, piece = piece.partition(b" ")
                if not stamp[:4].isdigit():
                    return  # Not the container's line: the kubelet says that its log is gone.
                # sinceTime counts whole seconds, so a new connection begins with lines that were taken.
                if not (repeated := repeated and stamp <= since):
                    self._last = max(self._last, stamp)
            if not repeated:
                self._take(piece)
            line_start = piece.endswith(b"\n")

        self.open_since = time.time()
        try:
            for chunk in self._stream:
                *lines, rest = (rest + chunk).split(b"\n")
                for line in lines:
                    take(line + b"\n")
                if len(rest) > _LONGEST_PIECE:
                    take(rest)
                    rest = b""
        finally:
            self.open_since = None
        if rest and not follow:
            take(rest)
