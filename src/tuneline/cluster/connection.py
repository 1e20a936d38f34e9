"""Finding the API server, and sending it one request."""

import json
import os
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import urllib3

from tuneline.errors import SetupError, did_you_mean
from tuneline.text import redact

_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_CONNECT_SECONDS = 5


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
    error = ClusterError(redact(f"Cannot {action}: {detail.rstrip('.')}.{fix}"), reason=reason)
    error.status, error.detail, error.passing = status, redact(detail), passing
    return error


class Connection:
    """The named context, or else the current one. A pod whose kubeconfig lacks it uses its own account."""

    def __init__(self, context: str | None) -> None:
        from kubernetes import client, config

        self.config = client.Configuration()
        files = os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")
        exists = any(os.path.isfile(file) and os.path.getsize(file) for file in files.split(os.pathsep))
        try:
            listed, active = config.list_kube_config_contexts(files) if exists else ([], None)
        except Exception:
            listed, active = _contexts_without_current(files), None
        contexts = {each["name"]: each["context"] for each in listed}
        self.context: str | None = context or (active and active["name"])

        if self.context in contexts:
            try:
                config.load_kube_config(files, self.context, self.config, persist_config=False)
            except Exception as error:
                raise _unreadable(files, error) from None
            self.namespace: str = contexts[self.context].get("namespace") or "default"
        elif os.environ.get("KUBERNETES_SERVICE_HOST") and (_ACCOUNT / "token").exists():
            config.load_incluster_config(self.config)
            self.context, self.namespace = None, (_ACCOUNT / "namespace").read_text().strip()
        else:
            wanted = f"context {context!r}" if context else "current context"
            raise SetupError(
                f"{files} has no {wanted}.{did_you_mean(context or '', contexts)} Its contexts are: "
                f"{', '.join(contexts) or 'none'}. Choose one with --context, or use --backend local.",
                reason="NoCluster",
            )
        self.host: str = self.config.host.rstrip("/")
        self.config.connection_pool_maxsize = 32
        # The generated client would turn replies into models and hide their status; only its pool is used.
        self._pool = client.ApiClient(self.config).rest_client.pool_manager

    def send(
        self, action: str, method: str, path: str, query: dict[str, Any], body: Any, read_seconds: float
    ) -> urllib3.BaseHTTPResponse:
        """Return a successful response whose body is still unread, or raise `ClusterError`."""
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Content-Type": kind, "User-Agent": "tuneline"}
        headers |= {each["key"]: each["value"] for each in self.config.auth_settings().values()}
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
            detail = f"HTTP {response.status} {text.strip()[:200]}".strip()
        raise failure(action, response.status, detail)

    def no_answer(self, action: str, error: Exception) -> ClusterError:
        return failure(action, 0, f"no answer from {self.host} ({error.__cause__ or error})")


def current(context: str | None) -> dict[str, str]:
    """The settings `context` and `namespace` as the kubeconfig has them, for a machine that may have none."""
    try:
        connection = Connection(context)
    except SetupError:
        return {"namespace": "default"}
    return ({"context": connection.context} if connection.context else {}) | {
        "namespace": connection.namespace
    }


def _contexts_without_current(files: str) -> list[dict[str, Any]]:
    """The client library lists no context at all unless the current one is valid."""
    from kubernetes.config.kube_config import KubeConfigMerger

    try:
        return [each.value for each in KubeConfigMerger(files).config["contexts"]]
    except Exception as error:
        raise _unreadable(files, error) from None


def _unreadable(files: str, error: Exception) -> SetupError:
    # Only the first line: a YAML error goes on to quote the file, which holds credentials.
    cause = str(error).partition("\n")[0]
    return SetupError(f"Cannot load {files}: {cause}. Check it with: kubectl config view", reason="NoCluster")
