"""Brings a task's code and data from the store to the machine that runs it."""

import hashlib
import os
import tempfile
import zipfile
from pathlib import Path

from tuneline.errors import NotFound, SetupError
from tuneline.records import DataRef
from tuneline.store import Store, safe_name


def snapshot_key(digest: str) -> str:
    return f"code/{safe_name(digest, 'snapshot hash')}.zip"


def extract_snapshot(store: Store, digest: str, target: Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        try:
            store.download(snapshot_key(digest), Path(scratch, "code.zip"))
            with zipfile.ZipFile(Path(scratch, "code.zip")) as archive:
                for member in archive.infolist():
                    # `extract` drops `..` and leading slashes, and never makes a link.
                    path = archive.extract(member, target)
                    if member.external_attr >> 16 & 0o100:
                        os.chmod(path, 0o755)
        except (NotFound, zipfile.BadZipFile):
            raise SetupError(
                f"The code snapshot {store.uri(snapshot_key(digest))} is missing or damaged. "
                "Remove it if it is there, and submit again.",
                reason="CodeMissing",
            ) from None


def locate(store: Store, ref: DataRef) -> tuple[Store, str]:
    """The store that holds some data, and the prefix there. A bucket of the same kind shares our endpoint."""
    if "://" not in ref.source:
        return store, ref.source
    scheme, _, path = ref.source.partition("://")
    bucket, _, prefix = path.partition("/")
    if store.folder or store.url.startswith(f"{scheme}://"):
        return Store(f"{scheme}://{bucket}", endpoint=store.endpoint, region=store.region), prefix
    return Store(f"{scheme}://{bucket}"), prefix


def fetch_data(store: Store, ref: DataRef, cache: Path) -> Path:
    """A local path to some data: in a folder store itself, or downloaded once into `cache`."""
    source, prefix = locate(store, ref)
    key = "/".join(part for part in (prefix, ref.file) if part)
    if source.folder:
        return source.local_path(key)
    folder = cache / hashlib.sha256(source.uri(key).encode()).hexdigest()[:16]
    target = folder / "data" / (ref.file or "")
    if not (folder / "whole").exists():
        if ref.file:
            source.download(key, target)
        else:
            source.download_tree(prefix, target)
        (folder / "whole").touch()
    return target
