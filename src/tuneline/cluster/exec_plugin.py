"""Running a kubeconfig's credential plugin. The client library logs a failure, and goes on as nobody."""

import base64
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import IO

from tuneline.cluster.kubeconfig import Context, Entry
from tuneline.credentials import masked
from tuneline.errors import SetupError

_CERTIFICATE = {"client-certificate-data": "clientCertificateData", "client-key-data": "clientKeyData"}
_SHOWN = ("server", "tls-server-name", "insecure-skip-tls-verify", "certificate-authority-data", "proxy-url")


def plugin_credentials(context: Context) -> tuple[Entry, float]:
    """What the plugin gives, as the fields of a kubeconfig's user, and the time at which it expires."""
    output = _run(context)
    try:
        status = json.loads(output)["status"]
        user = {"token": status["token"]} if status.get("token") else {}
        if not user or status.get("clientCertificateData"):
            user |= {key: _encoded(status[field].encode()) for key, field in _CERTIFICATE.items()}
        expiry = status.get("expirationTimestamp")
        return user, datetime.fromisoformat(expiry).timestamp() if expiry else float("inf")
    except (ValueError, KeyError, TypeError, AttributeError):
        raise _failed(context, "printed no ExecCredential with a token or a certificate") from None


def _run(context: Context) -> bytes:
    plugin = context.user["exec"]
    mode = plugin.get("interactiveMode")
    interactive = mode != "Never" and os.isatty(0)
    if mode == "Always" and not interactive:
        raise _failed(context, "needs a terminal")
    spec: Entry = {"interactive": interactive}
    if plugin.get("provideClusterInfo"):
        spec["cluster"] = _cluster_info(context.cluster)
    request = {"apiVersion": plugin.get("apiVersion"), "kind": "ExecCredential", "spec": spec}
    variables = {each["name"]: str(each["value"]) for each in plugin.get("env") or []}
    try:
        process = subprocess.Popen(
            [plugin["command"], *map(str, plugin.get("args") or [])],
            env=os.environ | variables | {"KUBERNETES_EXEC_INFO": json.dumps(request)},
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
    except OSError as error:
        hint = plugin.get("installHint") or "Install it, or put it on the PATH."
        raise _failed(context, f"cannot be run ({error.strerror})", hint) from None
    with process, ThreadPoolExecutor(1) as thread:
        assert process.stdout and process.stderr
        said = thread.submit(_relay, process.stderr)
        output = process.stdout.read()
    if process.returncode:
        raise _failed(
            context, f"exited with code {process.returncode}: {said.result()[-600:] or 'no message'}"
        )
    return output


def _relay(stream: IO[bytes]) -> str:
    """Show what the plugin says as it comes, since it may be a prompt or a code to type in a browser."""
    said = ""
    while text := os.read(stream.fileno(), 4096).decode(errors="replace"):
        said += text
        with suppress(OSError, ValueError):
            print(text, end="", file=sys.stderr, flush=True)
    return said.strip()


def _cluster_info(cluster: Entry) -> Entry:
    info = {key: cluster[key] for key in _SHOWN if key in cluster}
    if file := cluster.get("certificate-authority"):
        info["certificate-authority-data"] = _encoded(Path(file).read_bytes())
    extensions = {each["name"]: each.get("extension") for each in cluster.get("extensions") or []}
    return info | {"config": extensions.get("client.authentication.k8s.io/exec")}


def _encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _failed(context: Context, what: str, fix: str = "Sign in again, until kubectl works.") -> SetupError:
    cause = f"its plugin {context.user['exec']['command']} {what.rstrip('.')}"
    message = f"Cannot sign in to the context {context.name!r}: {cause}. {fix}"
    return SetupError(masked(" ".join(message.split())), reason="Unauthorized")
