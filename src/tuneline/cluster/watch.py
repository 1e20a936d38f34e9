"""A list that a watch keeps up to date."""

import json
import threading
from collections.abc import Callable
from typing import Self

from tuneline.cluster.apiserver import Cluster, Labels, Stream
from tuneline.cluster.connection import ClusterError, failure
from tuneline.cluster.resources import Object, Resource, name_of
from tuneline.errors import SetupError


class Watch:
    """The objects of one kind that match, listed now and then followed by a thread until `close`.

    It outlasts expired versions and tokens, broken connections and restarts of the server. `changed` is
    called, from either thread, after each change. Where watching is refused `forbidden` turns true, and only
    `refresh` brings news. `error` is the fault that keeps the thread from the server, while there is one.
    """

    def __init__(
        self,
        cluster: Cluster,
        resource: Resource,
        labels: Labels = None,
        fields: Labels = None,
        changed: Callable[[], object] = lambda: None,
    ) -> None:
        self.forbidden = False
        self.error: SetupError | None = None
        self._cluster, self._scope, self._changed = cluster, (resource, labels, fields), changed
        self._objects: dict[str, Object] = {}
        self._version = 0
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._stream: Stream | None = None
        self.refresh()
        threading.Thread(target=self._follow, name=f"watch {resource.plural}", daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def objects(self) -> dict[str, Object]:
        """The objects now, by name."""
        with self._lock:
            return dict(self._objects)

    def refresh(self) -> None:
        """List again. Afterwards `objects` is at least as new as the call."""
        found, version = self._cluster.snapshot(*self._scope)
        with self._lock:
            if int(version) < self._version:
                return
            before, self._objects = self._objects, {name_of(each): each for each in found}
            self._version, news = int(version), before != self._objects
        if news:
            self._changed()

    def close(self) -> None:
        self._closed.set()
        if self._stream:
            self._stream.interrupt()

    def _follow(self) -> None:
        pause, expired = 0.0, False
        while not self._closed.wait(pause):
            try:
                if expired:
                    self._version = 0  # A restored cluster counts from an earlier version.
                    self.refresh()
                    expired = False
                self._read()
                pause = 0.1
            except SetupError as error:
                status = error.status if isinstance(error, ClusterError) else 0
                if status in (403, 405):
                    self.forbidden = True
                    self._changed()
                    return
                # A server that has restarted may refuse the old version with 504 rather than 410.
                expired |= status in (410, 504)
                self.error = None if status == 410 else error
                asked = error.retry_after if isinstance(error, ClusterError) else 0
                pause = max(min(2 * pause + 0.1, 3), asked)

    def _read(self) -> None:
        self._stream = self._cluster.watch_stream(*self._scope, str(self._version))
        self.error = None
        if self._closed.is_set():
            self._stream.interrupt()
        for line in self._stream.lines():
            try:
                event = json.loads(line)
                kind, thing = event["type"], event["object"]
            except (ValueError, KeyError, TypeError):
                raise failure("watch", 0, "the reply is not a watch event") from None
            if kind == "ERROR":
                raise failure("watch", thing.get("code", 500), thing.get("message", ""))
            if self._apply(kind, thing):
                self._changed()

    def _apply(self, kind: str, thing: Object) -> bool:
        version = int(thing["metadata"]["resourceVersion"])
        with self._lock:
            if version <= self._version:  # A refresh has overtaken the stream.
                return False
            self._version = version
            if kind == "DELETED":
                self._objects.pop(name_of(thing), None)
            elif kind != "BOOKMARK":
                self._objects[name_of(thing)] = thing
        return kind != "BOOKMARK"
