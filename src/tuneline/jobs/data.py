"""`tuneline.Data`: a file or a folder that a task receives as a local path."""

import hashlib
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tuneline.arguments import type_checked
from tuneline.bucket_urls import account_of, cloud_of, with_account
from tuneline.errors import InputError, NotFound
from tuneline.files import Skipped, broken_link, names_below, warn_once
from tuneline.holds import hold
from tuneline.records import DataRef
from tuneline.runtime.staging import fetch_data, locate
from tuneline.runtime.stored_data import StoredData, content_hash
from tuneline.settings import load_settings, refuse_password
from tuneline.store import Store

if TYPE_CHECKING:
    _Path = str  # So that a type checker lets it stand for the argument that the task gets.
else:
    _Path = object


class Data(_Path):
    """A local path, uploaded once for each content; or an `s3://`, `gs://` or `az://` URL, read in place.

    Pass it anywhere among a task's arguments. The task gets a `str`, and no other task sees its changes.
    """

    @type_checked
    def __init__(self, path_or_url: str | os.PathLike[str]) -> None:
        self.source = with_account(os.fspath(path_or_url).removeprefix("file://"))
        self.path = None if "://" in self.source else Path(self.source).expanduser().absolute()
        if self.path is None:
            refuse_password(self.source, "Data")
            if not cloud_of(self.source):
                raise InputError(
                    f"Data cannot read {self.source}. Give a path, or an s3://, gs:// or az:// URL."
                )
        elif link := broken_link(self.path):
            raise InputError(f"The data {self.source} is not there: {link} links to {os.readlink(link)}.")
        elif not (self.source and self.path.exists()):
            raise InputError(f"The data {self.source} does not exist. Check the path.")

    def __repr__(self) -> str:
        return f"Data({self.source!r})"

    def fingerprint(self, store: Store | None = None) -> str:
        """A hash of the names and content; in a bucket, of the names, sizes and ETags."""
        if self.path:
            return self._hash(warn_once)
        ref = self.reference(store := store or Store.open(load_settings()))
        bucket, prefix = locate(store, ref)
        versions = bucket.versions(f"{prefix}/{ref.file}".lstrip("/") if ref.file else prefix)
        return hashlib.sha256(repr(versions).encode()).hexdigest()[:32]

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

    def _locate(self, store: Store, skipped: Skipped = warn_once) -> DataRef:
        if self.path is None:
            return self._find(store)
        return DataRef(
            source=f"data/{self._hash(skipped)}", file=self.path.name if self.path.is_file() else None
        )

    def _hash(self, skipped: Skipped) -> str:
        try:
            return content_hash(self._files(skipped))
        except OSError as error:
            raise InputError(
                f"Cannot read {error.filename}: {error.strerror}. Check its permissions."
            ) from None

    def _upload(self, store: Store, ref: DataRef) -> None:
        if self.path:
            hold(store, ref.source.removeprefix("data/"))
        if self.path and not (stored := StoredData(store, ref.source)).is_intact():
            stored.upload(self._files())

    def _files(self, skipped: Skipped = lambda _: None) -> dict[str, Path]:
        """By name, with the empty folders, whose names end in `/`."""
        if self.path is None:
            return {}
        if self.path.is_file():
            return {self.path.name: self.path}
        names = names_below(self.path, skipped)
        if all(name.endswith("/") for name in names):
            raise InputError(f"The data folder {self.source} holds no file. Check the path, and its links.")
        return {name: self.path / name for name in names}

    def _find(self, store: Store) -> DataRef:
        source = with_account(self.source, account_of(store.url))
        whole = DataRef(source=source.rstrip("/"))
        bucket, key = locate(store, whole)
        if key and not source.endswith("/") and bucket.is_file(key):
            parent, _, name = source.rpartition("/")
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
        self.warnings: list[str] = []

    def add(self, data: Data) -> DataRef:
        key = str(data.path or data.source)
        if key not in self._known:
            ref = (
                data._locate(self._store, self.warnings.append)
                if self._store
                else DataRef(source=data.source)
            )
            self._known[key] = data, ref
            self.paths.update(filter(None, [data.path]))
        return self._known[key][1]

    def send(self, store: Store) -> None:
        for data, ref in self._known.values():
            data._upload(store, ref)

    def split(self, values: dict[str, Any]) -> tuple[dict[str, Any], dict[str, DataRef]]:
        """A command's values, parted into plain ones and data."""
        data = {name: self.add(value) for name, value in values.items() if isinstance(value, Data)}
        return {name: value for name, value in values.items() if name not in data}, data
