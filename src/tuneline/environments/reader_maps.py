"""Leaving obstore in ConfigMaps, from which a bare pod can have it without the store or an index."""

import base64
import io
import json
import os
import ssl
import sys
import urllib.error
import urllib.request
import zipfile
from pathlib import Path

from tuneline.environments.bootstrap import READER, platform

PARTS = 8
_PART_BYTES = 1_000_000  # A ConfigMap holds 1 MiB.
_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


def publish(stem: str) -> None:
    """Do so if this pod has a token. Without them pods only ask the index more often, so nothing fails."""
    if not (_ACCOUNT / "token").exists():
        return
    data = _packed()
    try:
        if len(data) > PARTS * _PART_BYTES:
            raise OSError("it is too large")
        for number, start in enumerate(range(0, len(data), _PART_BYTES)):
            _create(f"{stem}-{number}", f"part-{number}", data[start : start + _PART_BYTES])
    except OSError as error:
        print(
            f"[tuneline] obstore cannot be kept in ConfigMaps ({error}), so each pod gets it from the "
            "package index. Check that this pod's service account may create ConfigMaps.",
            file=sys.stderr,
        )


def _packed() -> bytes:
    """The same bytes from every pod, so that two may share the work."""
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.comment = platform().encode()
        for path in sorted(Path(READER).rglob("*")):
            name = str(path.relative_to(READER))
            if path.is_file() and ".dist-info/" not in name and path.suffix != ".pyc":
                archive.writestr(zipfile.ZipInfo(name), path.read_bytes(), zipfile.ZIP_DEFLATED)
    return data.getvalue()


def _create(name: str, key: str, part: bytes) -> None:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
    namespace, token = ((_ACCOUNT / file).read_text().strip() for file in ("namespace", "token"))
    body = {
        "metadata": {"name": name, "labels": {"app.kubernetes.io/managed-by": "tuneline"}},
        "immutable": True,
        "binaryData": {key: base64.b64encode(part).decode()},
    }
    request = urllib.request.Request(
        f"https://{f'[{host}]' if ':' in host else host}:{port}/api/v1/namespaces/{namespace}/configmaps",
        json.dumps(body).encode(),
        {"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
    )
    context = ssl.create_default_context(cafile=_ACCOUNT / "ca.crt")
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # As kubectl: many clusters' authorities would fail it.
    direct = urllib.request.ProxyHandler({})
    try:
        urllib.request.build_opener(direct, urllib.request.HTTPSHandler(context=context)).open(
            request, timeout=30
        ).close()
    except urllib.error.HTTPError as error:
        if error.code != 409:
            raise
