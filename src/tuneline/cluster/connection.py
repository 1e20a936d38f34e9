"""Finding the API server, and sending it one request."""

import json
import os
import threading
from typing import Any
from urllib.parse import urlencode

import urllib3

from tuneline.cluster.identity import ACCOUNT, Headers, Identity, of_context, of_this_pod
from tuneline.cluster.kubeconfig import Context, Kubeconfig, unreadable
from tuneline.cluster.proxies import proxy_for
from tuneline.credentials import masked
from tuneline.errors import SetupError, did_you_mean
from tuneline.files import warn_once

_CONNECT_SECONDS = 5


class ClusterError(SetupError):
    """The API server refused a request, or did not answer.

    `status` is the HTTP status, 0 if there was no answer; `detail` is the server's own message; `passing`
    tells whether the same request may yet succeed, and `retry_after` how many seconds to wait first.
    """

    reason = "ClusterRefused"
    status = 0
    detail = ""
    passing = False
    retry_after = 0


def failure(action: str, status: int, detail: str, retry_after: int = 0) -> ClusterError:
    passing = status in (0, 408, 429) or status >= 500
    # Quota is booked with optimistic locking, and its conflicts surface in whatever is being created.
    passing |= status == 409 and "resourcequotas" in detail
    passing &= "CERTIFICATE_VERIFY_FAILED" not in detail
    reason, fix = "ClusterRefused", ""
    if passing and retry_after:
        reason, fix = "ClusterUnavailable", f" The server is busy, and asks to wait {retry_after} s."
    elif passing or status == 0:
        reason, fix = "ClusterUnavailable", " Check the connection and the context with: tuneline doctor"
    elif status == 401:
        reason, fix = "Unauthorized", " Sign in to the cluster again."
    elif status == 403 and '"system:anonymous"' in detail:
        reason, fix = "Unauthorized", " The context has no credentials. Sign in to the cluster again."
    elif status == 403 and " cannot " in detail:
        reason, fix = "Forbidden", " Print the Role that tuneline needs with: tuneline init --print-rbac"
    error = ClusterError(masked(f"Cannot {action}: {detail.rstrip('.')}.{fix}"), reason=reason)
    error.status, error.detail, error.passing = status, masked(detail), passing
    error.retry_after = retry_after
    return error


class Connection:
    """The named context, or else the current one. A pod whose kubeconfig lacks it uses its own account.

    It signs in at its first request, and again when a plugin's credentials expire.
    """

    context: str | None
    namespace: str
    host: str

    def __init__(self, context: str | None) -> None:
        config = Kubeconfig()
        self._files, self._lock = config.files, threading.Lock()
        self._entry: Context | None = None
        self._proxy: str | None = None
        self._identity: Identity | None = None
        if (name := context or config.current) and name in config.contexts:
            self._entry = config.context(name)
            self.context, self.namespace = name, self._entry.namespace
            server = str(self._entry.cluster["server"]).rstrip("/")
            self.host = server if "://" in server else f"https://{server}"
            try:
                self._proxy = self._entry.cluster.get("proxy-url") or proxy_for(self.host)
            except ValueError as error:
                raise unreadable(config.files, f"the server {masked(server)} is no URL ({error})") from None
        elif (host := os.environ.get("KUBERNETES_SERVICE_HOST")) and (ACCOUNT / "token").exists():
            port = os.environ.get("KUBERNETES_SERVICE_PORT", "443")
            self.context, self.namespace = None, (ACCOUNT / "namespace").read_text().strip()
            self.host = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
            if name and config.contexts:  # A notebook's, since tuneline's own pods have no kubeconfig.
                warn_once(f"{config.files} has no context {name!r}, so this pod's own cluster is used.")
        elif not config.exists:
            raise SetupError(
                f"There is no kubeconfig at {config.files}. Name yours in KUBECONFIG, with {os.pathsep!r} "
                "between several, or use --backend local.",
                reason="NoCluster",
            )
        else:
            wanted = f"context {name!r}" if name else "current context"
            raise SetupError(
                f"{config.files} has no {wanted}.{did_you_mean(name, config.contexts)} Its contexts are: "
                f"{', '.join(config.contexts) or 'none'}. Choose one with --context, or use --backend local.",
                reason="NoCluster",
            )

    @property
    def ca_file(self) -> str | None:
        return self._signed_in()[0].ca_file

    def send(
        self, action: str, method: str, path: str, query: dict[str, Any], body: Any, read_seconds: float
    ) -> urllib3.BaseHTTPResponse:
        """Return a successful response whose body is still unread, or raise `ClusterError`."""
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        identity, proof = self._signed_in()
        headers = urllib3.HTTPHeaderDict([("Content-Type", kind), ("User-Agent", "tuneline"), *proof])
        query = {name: value for name, value in query.items() if value not in (None, "")}
        try:
            response: urllib3.BaseHTTPResponse = identity.pool.urlopen(
                method,
                f"{self.host}{path}?{urlencode(query)}".removesuffix("?"),
                body=None if body is None else json.dumps(body).encode(),
                headers=headers,
                timeout=urllib3.Timeout(connect=_CONNECT_SECONDS, read=read_seconds),
                retries=False,
                preload_content=False,
            )
            if response.status < 300:
                return response
            text = response.data.decode(errors="replace")
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise self.no_answer(action, error) from None
        try:
            detail = str(json.loads(text)["message"])
        except (ValueError, KeyError, TypeError):
            words = response.reason if text.lstrip().startswith("<") else text  # A proxy's page says no more.
            detail = " ".join(f"HTTP {response.status} {words or ''}".split())[:200]
        wait = response.headers.get("Retry-After", "")
        raise failure(action, response.status, detail, int(wait) if wait.isdecimal() else 0)

    def no_answer(self, action: str, error: Exception) -> ClusterError:
        way = f" through the proxy {self._proxy}" if self._proxy else ""
        return failure(action, 0, f"no answer from {self.host}{way} ({error.__cause__ or error})")

    def _signed_in(self) -> tuple[Identity, Headers]:
        with self._lock:  # A plugin may open a browser, and once is enough.
            try:
                if self._identity is None or self._identity.expired:
                    entry = self._entry
                    self._identity = of_context(entry, self.host, self._proxy) if entry else of_this_pod()
                return self._identity, self._identity.headers()
            except SetupError:
                raise
            except Exception as error:  # The client library raises all kinds.
                raise unreadable(self._files, masked(str(error))) from None


def current(context: str | None) -> dict[str, str]:
    """The settings `context` and `namespace` as the kubeconfig has them, for a machine that may have none."""
    try:
        connection = Connection(context)
    except SetupError:
        return {"namespace": "default"}
    return ({"context": connection.context} if connection.context else {}) | {
        "namespace": connection.namespace
    }
