"""This very tuneline, as the archive that pods fetch from the store."""

import functools
import hashlib
import importlib.metadata
import io
import json
import os
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, get_args

from tuneline.environments.assembly import NEEDS_FILE
from tuneline.environments.installer import name_of
from tuneline.errors import SetupError
from tuneline.store import Store

Role = Literal["task", "driver", "search", "step"]
"""What a pod does. Each needs the libraries of those before it."""

_PACKAGE = Path(__file__).parent.parent
# Every pod unpacks its libraries, so it is spared those that it never imports.
_FIRST_NEEDED_BY: dict[Role, str] = {
    "driver": "kubernetes urllib3",
    "search": "cmaes jinja2 numpy optuna scipy threadpoolctl",
    "step": "click cronsim rich schedule tomlkit tzdata",
}


def source_key() -> str:
    return f"environments/tuneline/{_name()}.zip"


def send_own_copy(store: Store) -> None:
    if store.exists(source_key()):
        return
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, content in _files().items():
            archive.writestr(zipfile.ZipInfo(f"tuneline/{name}"), content, zipfile.ZIP_DEFLATED, 1)
    store.put(source_key(), data.getvalue(), durable=True)


@functools.cache
def needs() -> dict[str, Any]:
    """What each role and each extra requires, and the client's versions. A pod passes on what it got."""
    with suppress(FileNotFoundError):
        return dict(json.loads((_PACKAGE / NEEDS_FILE).read_bytes()))
    try:
        declared = importlib.metadata.requires("tuneline") or []
    except importlib.metadata.PackageNotFoundError:
        raise SetupError("tuneline is not installed. In its clone, run: pip install .") from None
    core: list[str] = []
    extras: dict[str, list[str]] = {}
    for line in declared:
        requirement, _, extra = line.partition("; extra == ")
        (extras.setdefault(extra.strip("\"'"), []) if extra else core).append(requirement)
    versions = {}
    for name in map(name_of, core + extras["pipelines"]):
        with suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    roles = {}
    for number, role in enumerate(order := get_args(Role)):
        spared = " ".join(_FIRST_NEEDED_BY[later] for later in order[number + 1 :]).split()
        roles[role] = [line for line in core if name_of(line) not in spared]
    roles["step"] += extras["pipelines"]
    return {"roles": roles, "extras": extras, "versions": versions}


@functools.cache
def _files() -> dict[str, bytes]:
    files = {NEEDS_FILE: json.dumps(needs(), sort_keys=True).encode()}
    for folder, folders, names in os.walk(_PACKAGE, followlinks=True):  # In a clone, some parts are links.
        folders[:] = [name for name in folders if name != "__pycache__" and not name.startswith(".")]
        paths = [Path(folder, name) for name in names if not name.startswith(".")]
        files |= {path.relative_to(_PACKAGE).as_posix(): path.read_bytes() for path in paths}
    return dict(sorted(files.items()))


@functools.cache
def _name() -> str:
    digest = hashlib.sha256()
    for name, content in _files().items():
        digest.update(f"{name}\0{len(content)}\0".encode() + content)
    return digest.hexdigest()[:32]
