"""`tuneline.Data`: a file or a folder that a task receives as a local path."""

import hashlib
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tuneline.errors import InputError, NotFound
from tuneline.records import DataRef, Record
from tuneline.runtime.staging import fetch_data, locate
from tuneline.settings import load_settings, refuse_password
from tuneline.store import Store

if TYPE_CHECKING:
    _Path = str  # So that a type checker lets it stand for the argument that the task gets.
else:
    _Path = object


class Data(_Path):
    """A local path, uploaded once for each content; or an `s3://`, `gs://` or `az://` URL, read in place.

    Pass it anywhere among a task's arguments. The task gets a `str`, and must not change what it names.
    """

    def __init__(self, path_or_url: str | os.PathLike[str]) -> None:
        self.source = os.fspath(path_or_url).removeprefix("file://")
        self.path = None if "://" in self.source else Path(self.source).expanduser().absolute()
        if self.path is None:
            refuse_password(self.source, "Data")
            if not self.source.startswith(("s3://", "gs://", "az://")):
                raise InputError(
                    f"Data cannot read {self.source}. Give a path, or an s3://, gs:// or az:// URL."
                )
        elif not self.path.exists():
            raise InputError(f"The data {self.source} does not exist. Check the path.")

    def __repr__(self) -> str:
        return f"Data({self.source!r})"

    def fingerprint(self, store: Store | None = None) -> str:
        """A hash of the names and content; in a bucket, of the names, sizes and ETags."""
        digest = hashlib.sha256()
        if self.path is None:
            ref = self.reference(store := store or Store.open(load_settings()))
            bucket, prefix = locate(store, ref)
            digest.update(
                repr(bucket.versions(f"{prefix}/{ref.file}".lstrip("/") if ref.file else prefix)).encode()
            )
        for name, path in self._files().items():
            with path.open("rb") as file:
                digest.update(os.fsencode(name) + b"\0" + hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()[:32]

    def download(self, cache: str | os.PathLike[str], store: Store | None = None) -> Path:
        """A local path to the data. What is in a bucket is fetched into the folder `cache`."""
        if self.path:
            return self.path
        store = store or Store.open(load_settings())
        return fetch_data(store, self.reference(store), Path(cache))

    def reference(self, store: Store) -> DataRef:
        """Where tasks find the data, after uploading it if need be."""
        self._upload(store, ref := self._locate(store))
        return ref

    def _locate(self, store: Store) -> DataRef:
        if self.path is None:
            return self._find(store)
        return DataRef(
            source=f"data/{self.fingerprint()}", file=self.path.name if self.path.is_file() else None
        )

    def _upload(self, store: Store, ref: DataRef) -> None:
        if self.path and not store.exists(f"{ref.source}.json"):
            for name, path in self._files().items():
                store.put(f"{ref.source}/{name}", path)
            store.sync(ref.source)
            Record().write(
                store, f"{ref.source}.json", durable=True
            )  # Last: it says that the upload is whole.

    def _files(self) -> dict[str, Path]:
        if self.path is None:
            return {}
        if self.path.is_file():
            return {self.path.name: self.path}
        paths = (
            Path(parent, name) for parent, _, names in os.walk(self.path, followlinks=True) for name in names
        )
        files = {path.relative_to(self.path).as_posix(): path for path in sorted(paths) if path.is_file()}
        if not files:
            raise InputError(f"The data folder {self.source} holds no file. Check the path.")
        return files

    def _find(self, store: Store) -> DataRef:
        whole = DataRef(source=self.source.rstrip("/"))
        bucket, key = locate(store, whole)
        if key and not self.source.endswith("/") and bucket.exists(key):
            parent, _, name = self.source.rpartition("/")
            return DataRef(source=parent, file=name)
        if not bucket.list(key):
            raise NotFound(f"The data {self.source} does not exist. Check the URL.")
        return whole


class Uploads:
    """The data of one submission, each hashed and uploaded once however many tasks name it."""

    def __init__(self, store: Store | None) -> None:
        self._store = store  # None in a dry run.
        self._known: dict[str, tuple[Data, DataRef]] = {}
        self.paths: set[Path] = set()

    def add(self, data: Data) -> DataRef:
        key = str(data.path or data.source)
        if key not in self._known:
            self._known[key] = data, data._locate(self._store) if self._store else DataRef(source=data.source)
            self.paths.update(filter(None, [data.path]))
        return self._known[key][1]

    def send(self, store: Store) -> None:
        for data, ref in self._known.values():
            data._upload(store, ref)

    def split(self, values: dict[str, Any]) -> tuple[dict[str, Any], dict[str, DataRef]]:
        """A command's values, parted into plain ones and data."""
        data = {name: self.add(value) for name, value in values.items() if isinstance(value, Data)}
        return {name: value for name, value in values.items() if name not in data}, data
