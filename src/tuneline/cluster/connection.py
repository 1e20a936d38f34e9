"""Finding the API server, and sending it one request."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import urllib3

from tuneline.credentials import masked
from tuneline.errors import SetupError, did_you_mean

_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_CONNECT_SECONDS = 5
_CONNECTIONS = 32


class ClusterError(SetupError):
    """The API server refused a request, or did not answer.

    `status` is the HTTP status, 0 if there was no answer; `detail` is the server's own message; `passing`
    tells whether the same request may yet succeed.
    """

    reason = "ClusterRefused"
    status = 0
    detail = ""
    passing = False


def failure(action: str, status: int, detail: str) -> ClusterError:
    passing = status in (0, 408, 429) or status >= 500
    # Quota is booked with optimistic locking, and its conflicts surface in whatever is being created.
    passing |= status == 409 and "resourcequotas" in detail
    passing &= "CERTIFICATE_VERIFY_FAILED" not in detail
    reason, fix = "ClusterRefused", ""
    if passing or status == 0:
        reason, fix = "ClusterUnavailable", " Check the connection and the context with: tuneline doctor"
    elif status == 401:
        reason, fix = "Unauthorized", " Sign in to the cluster again."
    elif status == 403 and " cannot " in detail:
        reason, fix = "Forbidden", " Print the Role that tuneline needs with: tuneline init --print-rbac"
    error = ClusterError(masked(f"Cannot {action}: {detail.rstrip('.')}.{fix}"), reason=reason)
    error.status, error.detail, error.passing = status, masked(detail), passing
    return error


class Connection:
    """The named context, or else the current one. A pod whose kubeconfig lacks it uses its own account."""

    context: str | None
    namespace: str
    host: str
    ca_file: str | None
    _pool: urllib3.PoolManager
    _credentials: Callable[[], dict[str, str]]

    def __init__(self, context: str | None) -> None:
        files = os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")
        contexts, active = _contexts(files)
        if (name := context or active) and name in contexts:
            self._use_context(files, name, contexts[name].get("namespace") or "default")
        elif os.environ.get("KUBERNETES_SERVICE_HOST") and (_ACCOUNT / "token").exists():
            self._use_own_account()
        else:
            wanted = f"context {context!r}" if context else "current context"
            raise SetupError(
                f"{files} has no {wanted}.{did_you_mean(context or '', contexts)} Its contexts are: "
                f"{', '.join(contexts) or 'none'}. Choose one with --context, or use --backend local.",
                reason="NoCluster",
            )

    def send(
        self, action: str, method: str, path: str, query: dict[str, Any], body: Any, read_seconds: float
    ) -> urllib3.BaseHTTPResponse:
        """Return a successful response whose body is still unread, or raise `ClusterError`."""
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Content-Type": kind, "User-Agent": "tuneline"} | self._credentials()
        query = {name: value for name, value in query.items() if value not in (None, "")}
        try:
            response: urllib3.BaseHTTPResponse = self._pool.urlopen(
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
        raise failure(action, response.status, detail)

    def no_answer(self, action: str, error: Exception) -> ClusterError:
        return failure(action, 0, f"no answer from {self.host} ({error.__cause__ or error})")

    def _use_context(self, files: str, context: str, namespace: str) -> None:
        from kubernetes import client, config

        loaded = client.Configuration()
        try:
            config.load_kube_config(files, context, loaded, persist_config=False)
        except Exception as error:
            raise _unreadable(files, error) from None
        self.context, self.namespace = context, namespace
        self.host, self.ca_file = loaded.host.rstrip("/"), loaded.ssl_ca_cert
        loaded.connection_pool_maxsize = _CONNECTIONS
        # The generated client would turn replies into models and hide their status; only its pool is used.
        self._pool = client.ApiClient(loaded).rest_client.pool_manager
        self._credentials = lambda: {each["key"]: each["value"] for each in loaded.auth_settings().values()}

    def _use_own_account(self) -> None:
        """Without the client library, whose import would be most of a driver's start."""
        host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT", "443")
        self.context, self.namespace = None, (_ACCOUNT / "namespace").read_text().strip()
        self.host = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
        self.ca_file = str(_ACCOUNT / "ca.crt")
        self._pool = urllib3.PoolManager(ca_certs=self.ca_file, maxsize=_CONNECTIONS)
        # Read each time, since the kubelet replaces it before it expires.
        self._credentials = lambda: {"Authorization": f"Bearer {(_ACCOUNT / 'token').read_text().strip()}"}


def current(context: str | None) -> dict[str, str]:
    """The settings `context` and `namespace` as the kubeconfig has them, for a machine that may have none."""
    try:
        connection = Connection(context)
    except SetupError:
        return {"namespace": "default"}
    return ({"context": connection.context} if connection.context else {}) | {
        "namespace": connection.namespace
    }


def _contexts(files: str) -> tuple[dict[str, Any], str | None]:
    """The contexts by name, and the current one. The library lists none unless the current one is valid."""
    if not any(os.path.isfile(file) and os.path.getsize(file) for file in files.split(os.pathsep)):
        return {}, None
    from kubernetes.config.kube_config import KubeConfigMerger

    try:
        merged = KubeConfigMerger(files).config
        listed = merged["contexts"] if merged.safe_get("contexts") else []
        return {each["name"]: each["context"].value for each in listed}, merged.safe_get("current-context")
    except Exception as error:
        raise _unreadable(files, error) from None


def _unreadable(files: str, error: Exception) -> SetupError:
    # Only the first line: a YAML error goes on to quote the file, which holds credentials.
    cause = str(error).partition("\n")[0]
    return SetupError(f"Cannot load {files}: {cause}. Check it with: kubectl config view", reason="NoCluster")
