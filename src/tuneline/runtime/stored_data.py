"""`Data` in the store: below `data/HASH/`, with a record beside it that says that it is whole."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from tuneline.damage import despite_damage
from tuneline.files import PARTIAL, names_below
from tuneline.records import Record
from tuneline.store import Store


class _Seal(Record):
    state: str = ""  # In a folder store, a hash of the files' names, sizes and times.


def content_hash(files: Mapping[str, Path]) -> str:
    """Of names and contents. An empty folder's name ends in `/`."""
    digest = hashlib.sha256()
    for name in sorted(files, key=lambda name: name.split("/")):
        digest.update(os.fsencode(name) + b"\0")
        if not name.endswith("/"):
            with files[name].open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:32]


class StoredData:
    def __init__(self, store: Store, prefix: str) -> None:
        self._store, self._prefix, self._key = store, prefix, f"{prefix}.json"

    def upload(self, files: Mapping[str, Path]) -> None:
        """Store the files, in place of any that were spoilt."""
        store = self._store
        if store.folder:
            self._remove_all_but(files)
        for name, path in files.items():
            if name.endswith("/"):
                store.keep_folder(f"{self._prefix}/{name[:-1]}")
            else:
                store.put(f"{self._prefix}/{name}", path)
        store.sync(self._prefix)
        self._seal()

    def is_intact(self) -> bool:
        """Whether it is whole and unchanged. It reads the files only if their sizes or times have changed."""
        seal = _Seal()
        with despite_damage(self._store, lambda _: None):
            if (found := _Seal.read(self._store, self._key)) is None:
                return False
            seal = found
        if not self._store.folder or seal.state == self._state(names := self.names()):
            return True
        folder = self._store.local_path(self._prefix)
        if content_hash({name: folder / name for name in names}) != folder.name:
            return False
        self._seal()
        return True

    def names(self) -> list[str]:
        """In a folder store, without the files that another submission of the same data is writing."""
        return [
            name for name in names_below(self._store.local_path(self._prefix)) if not name.endswith(PARTIAL)
        ]

    def _remove_all_but(self, names: Iterable[str]) -> None:
        wanted = {place for name in names for place in (Path(name), *Path(name).parents)}
        for name in self.names():
            if strays := [place for place in (Path(name), *Path(name).parents) if place not in wanted]:
                self._store.delete_tree(key := f"{self._prefix}/{strays[-1]}")
                self._store.delete(key)

    def _seal(self) -> None:
        names = self.names() if self._store.folder else []
        for name in (name for name in names if not name.endswith("/")):
            with suppress(OSError):
                self._store.local_path(f"{self._prefix}/{name}").chmod(0o444)
        _Seal(state=self._state(names)).write(self._store, self._key, durable=True)

    def _state(self, names: Iterable[str]) -> str:
        digest, folder = hashlib.sha256(), self._store.local_path(self._prefix)
        for name in names:
            found = os.stat(f"{folder}/{name}")
            digest.update(os.fsencode(f"{name}\0{found.st_size} {found.st_mtime_ns}\0"))
        return digest.hexdigest()[:32]
