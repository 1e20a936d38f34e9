"""Brings a task's code and data from the store to the machine that runs it."""

import hashlib
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tuneline.bucket_urls import account_of, cloud_of
from tuneline.errors import NotFound, SetupError
from tuneline.records import DataRef
from tuneline.runtime.stored_data import StoredData
from tuneline.runtime.working_copy import WorkingCopy, remove
from tuneline.store import Store, safe_name

COPIED_BYTES = 128 << 20  # Of each `Data` in a folder store. Its other files are linked to.


def snapshot_key(digest: str) -> str:
    return f"code/{safe_name(digest, 'snapshot hash')}.zip"


def extract_snapshot(store: Store, digest: str, target: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        code = StagedCode(store, digest, target, Path(scratch))
        try:
            code.restore()
        finally:
            code.close()


class StagedCode:
    """A snapshot, unpacked in `root`, with these further `folders`. With no `digest`, only those."""

    def __init__(
        self, store: Store, digest: str | None, root: Path, scratch: Path, folders: Iterable[str] = ()
    ) -> None:
        self._store, self._key = store, snapshot_key(digest) if digest else ""
        self._archive: zipfile.ZipFile | None = None
        if digest:
            with self._errors():
                store.download(self._key, scratch / "code.zip")
                self._archive = zipfile.ZipFile(scratch / "code.zip")
        members = self._archive.infolist() if self._archive else []
        self._members = {_below(member.filename): member for member in members if not member.is_dir()}
        self._copy = WorkingCopy(
            root, [*self._members, *(f"{_below(name)}/" for name in folders)], self._fetch
        )

    def restore(self, spared: Collection[str] = ()) -> None:
        with self._errors():
            self._copy.restore(spared)

    def close(self) -> None:
        if self._archive:
            self._archive.close()

    def _fetch(self, name: str, path: Path) -> None:
        assert self._archive
        with self._archive.open(self._members[name]) as source, path.open("wb") as target:
            shutil.copyfileobj(source, target)
        if self._members[name].external_attr >> 16 & 0o100:
            path.chmod(0o755)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (NotFound, zipfile.BadZipFile, zlib.error):
            raise SetupError(
                f"The code snapshot {self._store.uri(self._key)} is missing or damaged. "
                "Remove it if it is there, and submit again.",
                reason="CodeMissing",
            ) from None


class StagedData:
    """One `Data`, as a unit's tasks get it in a folder of their own below `cache`.

    In a folder store a large dataset is not copied: its files are linked to, and are read-only. That does not
    stop root, so `check` says whether one has changed.
    """

    def __init__(self, store: Store, ref: DataRef, cache: Path) -> None:
        self._source, self._prefix = locate(store, ref)
        self._stored = StoredData(store, ref.source) if self._source.folder else None
        self._linked: set[str] = set()
        self._root = (
            cache / hashlib.sha256(self._source.uri(self._key(ref.file or "")).encode()).hexdigest()[:16]
        )
        self.path = self._root / (ref.file or "")
        self._verify()
        if self._stored is None:
            names = [ref.file] if ref.file else self._source.names(self._prefix)
        else:
            names = self._stored.names()
            sizes = {name: self._source.local_path(self._key(name)).stat().st_size for name in names}
            total = 0
            for name in sorted(sizes, key=sizes.__getitem__):
                if (total := total + sizes[name]) > COPIED_BYTES:
                    self._linked.add(name)
        self._copy = WorkingCopy(self._root, names, self._fetch)

    def restore(self) -> None:
        if not self._was_intact:  # Otherwise the check after the task is enough.
            self._verify()
        self._copy.restore()

    def check(self) -> None:
        if self._linked:
            self._verify()

    def discard(self) -> bool:
        """Free its disk space, unless it would have to be downloaded again."""
        if self._stored and self._root.exists():
            remove(self._root)
        return self._stored is not None

    def _verify(self) -> None:
        self._was_intact = self._stored is None or self._stored.is_intact()
        if not self._was_intact:
            raise SetupError(
                f"The data in {self._source.uri(self._prefix)} was changed or removed after it was stored. "
                "A task must copy a file of its Data before writing to it. Submit again to store it anew.",
                reason="DataChanged",
            )

    def _fetch(self, name: str, path: Path) -> None:
        if name in self._linked:
            path.symlink_to(self._source.local_path(self._key(name)))
        else:
            self._source.download(self._key(name), path)

    def _key(self, name: str) -> str:
        return f"{self._prefix}/{name}".strip("/")


def locate(store: Store, ref: DataRef) -> tuple[Store, str]:
    """The store that holds some data, and the prefix there. A bucket of the same kind shares our endpoint."""
    if "://" not in ref.source:
        return store, ref.source
    scheme, _, path = ref.source.partition("://")
    bucket, _, prefix = path.partition("/")
    # An endpoint of Azure's leads to one account.
    same_account = account_of(store.url) in (None, account_of(ref.source)) or not account_of(ref.source)
    if store.folder or (cloud_of(store.url) == cloud_of(ref.source) and same_account):
        return Store(f"{scheme}://{bucket}", endpoint=store.endpoint, region=store.region), prefix
    return Store(f"{scheme}://{bucket}"), prefix


def fetch_data(store: Store, ref: DataRef, cache: Path) -> Path:
    """A local path to some data in a bucket, which is downloaded once into `cache`."""
    source, prefix = locate(store, ref)
    key = "/".join(part for part in (prefix, ref.file) if part)
    folder = cache / hashlib.sha256(source.uri(key).encode()).hexdigest()[:16]
    target = folder / "data" / (ref.file or "")
    if not (folder / "whole").exists():
        if ref.file:
            source.download(key, target)
        else:
            source.download_tree(prefix, target)
        (folder / "whole").touch()
    return target


def _below(name: str) -> str:
    """A member's name without what would lead out of the folder."""
    return "/".join(part for part in name.split("/") if part not in ("", ".", ".."))
