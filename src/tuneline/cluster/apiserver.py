"""The Kubernetes API as plain dicts, with time-outs and with back-off on passing faults."""

import builtins
import json
import time
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import quote

import urllib3
from retrying import Retrying

from tuneline.cluster.connection import ClusterError, Connection
from tuneline.cluster.resources import PODS, Object, Resource, name_of
from tuneline.errors import SetupError
from tuneline.settings import Settings

__all__ = ["Cluster", "ClusterError", "Labels", "Stream", "pinned", "selector"]

Labels = Mapping[str, str] | str | None
T = TypeVar("T")

_READ_SECONDS = 35  # Admission webhooks may take 30 s.
_RETRY_SECONDS = 60
_LONGEST_WAIT = 120  # A server that asks for more is given up on.
_FIRST_CONTACT_TRIES = 5  # A server that has never answered is more likely a wrong address than a fault.


def selector(labels: Labels) -> str | None:
    return ",".join(map("=".join, labels.items())) if isinstance(labels, Mapping) else labels


class Stream:
    """The body of a watch or a followed log. Reading raises `ClusterError` if the connection breaks."""

    def __init__(
        self, response: urllib3.BaseHTTPResponse, broken: Callable[[Exception], ClusterError]
    ) -> None:
        self._response, self._broken = response, broken

    def __iter__(self) -> Generator[bytes, None, None]:
        try:
            while chunk := self._response.read1(1 << 16):
                yield chunk
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise self._broken(error) from None
        finally:
            self._response.close()
            self._response.release_conn()

    def lines(self) -> Generator[bytes, None, None]:
        """Whole lines only: a piece that the end of the stream cut off is dropped."""
        rest = b""
        for chunk in self:
            *whole, rest = (rest + chunk).split(b"\n")
            yield from whole

    def interrupt(self) -> None:
        """End a read that another thread is blocked in."""
        with suppress(ValueError, RuntimeError, OSError):
            self._response.shutdown()


class Cluster:
    """One namespace of one cluster. It connects on first use, and threads may share it.

    Every failure is a `ClusterError`, but for a missing or unusable kubeconfig, which is a `SetupError`.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._answered = False

    @cached_property
    def connection(self) -> Connection:
        return Connection(self.settings.context)

    @property
    def namespace(self) -> str:
        return self.settings.namespace or self.connection.namespace

    def get(self, resource: Resource, name: str) -> Object | None:
        """The object, or None if it, or its whole kind, does not exist."""
        return self._unless_missing(f"read {resource.kind} {name}", "GET", self._path(resource, name))

    def list(self, resource: Resource, labels: Labels = None, fields: Labels = None) -> builtins.list[Object]:
        return self.snapshot(resource, labels, fields)[0]

    def snapshot(
        self, resource: Resource, labels: Labels = None, fields: Labels = None
    ) -> tuple[builtins.list[Object], str]:
        """The matching objects, and the version from which a watch goes on."""
        query = {"labelSelector": selector(labels), "fieldSelector": selector(fields)}
        found = self.request(f"list {resource.plural}", "GET", self._path(resource), query)
        kind = {"apiVersion": resource.api_version, "kind": resource.kind}
        return [kind | item for item in found["items"] or []], found["metadata"]["resourceVersion"]

    def create(self, manifest: Object, *, dry_run: bool = False) -> Object:
        """Create a named object, or return the one that has its name: a lost reply cannot make two."""
        resource, name = Resource.of(manifest), name_of(manifest)
        query = {"dryRun": "All", "fieldValidation": "Strict"} if dry_run else {}  # Else a typo is dropped.

        def attempt() -> Object:
            try:
                return self._once(
                    f"create {resource.kind} {name}", "POST", self._path(resource), query, manifest
                )
            except ClusterError as error:
                if error.status == 409 and not error.passing:
                    if existing := self.get(resource, name):
                        return existing
                    error.passing = True  # It has gone since.
                raise

        return self._retried(attempt)

    def patch(
        self, resource: Resource, name: str, changes: Object, *, subresource: str = ""
    ) -> Object | None:
        """Apply a JSON merge patch, in which None removes a key. Returns None if there is no such object."""
        path = f"{self._path(resource, name)}/{subresource}".removesuffix("/")
        return self._unless_missing(f"change {resource.kind} {name}", "PATCH", path, changes)

    def delete(self, resource: Resource, name: str) -> None:
        """Delete an object if it is there. What it owns follows in the background."""
        # The default orphans a Job's pods, and Katib answers a foreground deletion with new trials for ever.
        options = {"propagationPolicy": "Background"}
        self._unless_missing(f"delete {resource.kind} {name}", "DELETE", self._path(resource, name), options)

    def logs(self, pod: str, container: str | None = None, *, tail: int | None = None) -> str:
        """A container's log, or its last `tail` lines; empty if it has not started or is gone."""
        try:
            data = self._retried(lambda: b"".join(self.log_stream(pod, container, tail=tail)))
        except ClusterError as error:
            if error.status not in (400, 404):
                raise
            return ""
        # Of a container that has just been removed, the kubelet sends this in place of an error.
        return "" if data.startswith(b"unable to retrieve container logs") else data.decode(errors="replace")

    def log_stream(
        self, pod: str, container: str | None, *, tail: int | None = None, follow: bool = False, **query: str
    ) -> Stream:
        """Open a log, in one try. A followed one breaks after a minute of silence."""
        options = {"container": container, "tailLines": tail, "follow": "true" if follow else None, **query}
        return self._open(f"read the log of {pod}", "GET", f"{self._path(PODS, pod)}/log", options, None, 60)

    def watch_stream(self, resource: Resource, labels: Labels, fields: Labels, version: str) -> Stream:
        """Open a watch, in one try. The server ends it in time for silence to mean a dead connection."""
        query = {"watch": "true", "allowWatchBookmarks": "true", "resourceVersion": version}
        options = query | {"labelSelector": selector(labels), "fieldSelector": selector(fields)}
        path = self._path(resource)
        return self._open(f"watch {resource.plural}", "GET", path, options | {"timeoutSeconds": 45}, None, 60)

    def serves(self, resource: Resource) -> bool:
        """Whether the cluster knows this kind. Any account may ask."""
        path = f"/apis/{resource.api_version}" if resource.group else f"/api/{resource.api_version}"
        found = self._unless_missing(f"look up {resource.api_version}", "GET", path)
        return any(each["name"] == resource.plural for each in (found or {}).get("resources", []))

    def can(self, verb: str, resource: Resource, subresource: str = "") -> bool:
        """Whether this account has a right."""
        attributes = {"verb": verb, "group": resource.group, "resource": resource.plural}
        attributes |= {"subresource": subresource, "namespace": self.namespace if resource.namespaced else ""}
        path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
        review = self.request("check rights", "POST", path, body={"spec": {"resourceAttributes": attributes}})
        return bool(review["status"]["allowed"])

    def require(self, resource: Resource, verbs: Iterable[str]) -> None:
        """Refuse, with the fix, unless this account has all of these rights."""
        if missing := [verb for verb in verbs if not self.can(verb, resource)]:
            raise SetupError(
                f"This account may not {', '.join(missing)} {resource.plural} in the namespace "
                f"{self.namespace}. Print the Role that it needs with: tuneline init --print-rbac",
                reason="Forbidden",
            )

    def request(
        self, action: str, method: str, path: str, query: dict[str, Any] | None = None, body: Any = None
    ) -> Object:
        """Send any request that is safe to repeat. `action` completes "Cannot ..." in an error."""
        return self._retried(lambda: self._once(action, method, path, query or {}, body))

    def _path(self, resource: Resource, name: str | None = None) -> str:
        path = resource.path(quote(self.namespace, safe=""))
        return path if name is None else f"{path}/{quote(name, safe='')}"

    def _unless_missing(self, action: str, method: str, path: str, body: Any = None) -> Object | None:
        try:
            return self.request(action, method, path, body=body)
        except ClusterError as error:
            if error.status != 404:
                raise
            return None

    def _once(self, action: str, method: str, path: str, query: dict[str, Any], body: Any) -> Object:
        data = b"".join(self._open(action, method, path, query, body, _READ_SECONDS))
        try:
            return dict(json.loads(data))
        except (ValueError, TypeError):
            raise self.connection.no_answer(action, ValueError("its reply is not whole JSON")) from None

    def _open(
        self, action: str, method: str, path: str, query: dict[str, Any], body: Any, read_seconds: float
    ) -> Stream:
        try:
            response = self.connection.send(action, method, path, query, body, read_seconds)
        except ClusterError as error:
            self._answered |= error.status != 0
            if error.status != 401:
                raise
            # The token may have been revoked, or replaced in the kubeconfig.
            self.connection = Connection(self.connection.context)
            response = self.connection.send(action, method, path, query, body, read_seconds)
        self._answered = True
        return Stream(response, lambda error: self.connection.no_answer(action, error))

    def _retried(self, call: Callable[[], T]) -> T:
        asked = 0

        def attempt() -> T:
            nonlocal asked
            time.sleep(asked)
            try:
                return call()
            except ClusterError as error:
                asked = error.retry_after
                raise

        def enough(tries: int, milliseconds: int) -> bool:
            unheard = not self._answered and tries >= _FIRST_CONTACT_TRIES
            return unheard or milliseconds >= _RETRY_SECONDS * 1000 or asked > _LONGEST_WAIT

        policy = Retrying(
            retry_on_exception=lambda error: isinstance(error, ClusterError) and error.passing,
            stop_func=enough,
            wait_exponential_multiplier=50,
            wait_exponential_max=5000,
            wait_jitter_max=100,
        )
        result: T = policy.call(attempt)
        return result


def pinned(settings: Settings) -> Settings:
    """Settings that name their context and namespace, so that a run stays put if the current ones change."""
    cluster = Cluster(settings)
    return settings.model_copy(update={"context": cluster.connection.context, "namespace": cluster.namespace})
