"""A folder or a bucket, behind the few operations that all of them make atomic."""

import builtins
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple, ParamSpec, Self, TypeVar

from obstore.exceptions import BaseError
from retrying import retry

from tuneline.bucket_objects import BucketObjects
from tuneline.credentials import masked
from tuneline.errors import InputError, NotFound, StoreError
from tuneline.files import Skipped, names_below, warn_once, whole_file
from tuneline.files import files_below as files_below
from tuneline.folder_objects import FolderObjects
from tuneline.settings import Settings

P = ParamSpec("P")
R = TypeVar("R")

_PATIENCE_MS = 5 * 60 * 1000
_MISSING = (FileNotFoundError, IsADirectoryError, NotADirectoryError)
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}")


def is_safe_name(name: object) -> bool:
    return isinstance(name, str) and bool(_NAME.fullmatch(name))


def safe_name(name: str, what: str = "id") -> str:
    """Return a name that is one harmless segment of a key, or refuse it."""
    if not is_safe_name(name):
        raise InputError(
            f"{name!r} is not a valid {what}. Use up to 128 letters, digits, '.', '_' and '-', "
            "starting with a letter or a digit."
        )
    return name


class Entry(NamedTuple):
    key: str
    size: int
    modified: float


class Store:
    """Keys are relative and `/`-separated. A write is whole or absent; a missing key raises `NotFound`.

    A power cut may empty or lose a file in a folder store, unless it was `durable` or has been synced.
    """

    def __init__(self, url: str, *, endpoint: str | None = None, region: str | None = None) -> None:
        self.url = url.rstrip("/")
        self.folder = None if "://" in url else Path(url).absolute()
        self.endpoint, self.region = endpoint, region
        self.pace = 0.3 if self.folder else 5.0
        """The seconds between two writes of a record that keeps changing."""
        self._root = Path(os.path.realpath(self.folder or "/"))
        with self._errors("open", ""):
            self._objects: FolderObjects | BucketObjects = (
                FolderObjects(self._root) if self.folder else BucketObjects(self.url, endpoint, region)
            )

    @classmethod
    def open(cls, settings: Settings) -> Self:
        return cls(settings.store, endpoint=settings.store_endpoint, region=settings.store_region)

    def uri(self, key: str) -> str:
        return f"{self.url}/{key}"

    def local_path(self, key: str) -> Path:
        """Where a key is in a folder store."""
        return self._root / _inside(key)

    def make_folders(self, *folders: Path) -> None:
        """Make the folders that a task writes to, in a folder store or beside a bucket."""
        with self._errors("write", ""):
            for folder in folders:
                self._objects.make_folder(folder)

    def get(self, key: str, span: tuple[int, int] | None = None) -> bytes:
        """Read a small object, or the bytes from `span[0]` up to `span[1]` of a large one."""
        with self._errors("read", key):
            return self._objects.get(key, span)

    def exists(self, key: str) -> bool:
        with suppress(NotFound), self._errors("read", key):
            self._objects.version(key)
            return True
        return False

    def is_file(self, key: str) -> bool:
        """Whether it exists, and is not the empty object that stands for a folder, as in Azure Data Lake."""
        with suppress(NotFound), self._errors("read", key):
            return bool(self._objects.version(key)[1]) or not self._objects.tree(key)
        return False

    def put(self, key: str, data: bytes | Path | IO[bytes], *, durable: bool = False) -> None:
        """If `durable`, the bytes are on disk before the name appears, and the name before this returns."""
        with self._errors("write", key):
            if isinstance(data, Path):
                with data.open("rb") as file:
                    return self._objects.put(key, file, durable)
            if not isinstance(data, bytes):
                data.seek(0)
            self._objects.put(key, data, durable)

    def create(self, key: str, data: bytes, *, durable: bool = False) -> bool:
        """Write unless the key exists. Of several writers of different bytes, exactly one gets True."""
        with self._errors("write", key):
            # A retry after a lost reply meets our own write.
            return self._objects.create(key, data, durable) or self.get(key) == data

    def sync(self, *keys: str) -> None:
        """Put these objects, or all below these prefixes, on the disk. A missing one is skipped."""
        with self._errors("sync", os.path.commonpath(keys or [""])):
            self._objects.sync([_inside(key) for key in keys])

    def sync_name(self, prefix: str) -> None:
        """Put only a folder's name on the disk, which leaves less for a later `sync` of what is in it."""
        with self._errors("sync", prefix):
            if isinstance(self._objects, FolderObjects):
                self._objects.sync_name(prefix)

    def list(self, prefix: str) -> builtins.list[str]:
        """Every key below a prefix, sorted."""
        return [key for key in self._tree(prefix) if not key.endswith("/")]

    def names(self, prefix: str) -> builtins.list[str]:
        """The names below a prefix, relative to it. An empty folder's ends in `/`."""
        return [name for key in self._tree(prefix) if (name := key.removeprefix(prefix).lstrip("/"))]

    def versions(self, key: str) -> builtins.list[tuple[str, int, str | None]]:
        """The name, size and ETag of the object at a key, or of each one below it."""
        with self._errors("list", key):
            return sorted(self._objects.versions(key) or [self._objects.version(key)])

    def entries(self, prefix: str) -> builtins.list[Entry]:
        """All that `delete_tree` would remove, unfinished files too."""
        with self._errors("list", prefix):
            return [Entry(*each) for each in self._objects.entries(prefix)]

    def children(self, prefix: str) -> builtins.list[str]:
        """The names of the folders directly below a prefix, sorted."""
        with self._errors("list", prefix):
            return sorted(self._objects.children(prefix))

    def delete(self, key: str) -> None:
        """Delete one object, if it is there."""
        with suppress(NotFound), self._errors("delete", key):
            self._objects.delete(key)

    def delete_tree(self, prefix: str) -> None:
        """Delete everything below a prefix. Links are removed, not followed."""
        with self._errors("delete", prefix):
            self._objects.delete_tree(prefix)

    def download(self, key: str, target: Path) -> None:
        """Stream one object to a file, which appears only when it is whole."""
        with self._errors("download", key):
            chunks = self._objects.stream(key)
            first = next(chunks, b"")  # A missing object leaves no folder behind.
            target.parent.mkdir(parents=True, exist_ok=True)
            with whole_file(target) as file:
                file.write(first)
                file.writelines(chunks)

    def download_tree(self, prefix: str, target: Path) -> None:
        """Copy what is below a prefix, empty folders too. A link arrives as what it leads to."""
        target.mkdir(parents=True, exist_ok=True)
        for name in self.names(prefix):
            if name.endswith("/"):
                self.make_folders(target / name)
            else:
                self.download(f"{prefix}/{name}".lstrip("/"), target / name)

    def upload_tree(self, source: Path, prefix: str, skipped: Skipped = warn_once) -> None:
        """Store what `files_below` finds, and the empty folders."""
        for name in names_below(source, skipped):
            if name.endswith("/"):
                self.keep_folder(f"{prefix}/{name[:-1]}")
            else:
                self.put(f"{prefix}/{name}", source / name)

    def keep_folder(self, key: str) -> None:
        with self._errors("write", key):
            self._objects.keep_folder(key)

    def _tree(self, prefix: str) -> builtins.list[str]:
        with self._errors("list", prefix):
            return sorted(self._objects.tree(prefix))

    @contextmanager
    def _errors(self, verb: str, key: str) -> Iterator[None]:
        """Refuse a key that leaves the store, and turn what goes wrong with one into tuneline's errors."""
        _inside(key)
        try:
            yield
        except (BaseError, OSError, ValueError) as error:
            if isinstance(error, InputError):
                raise
            if isinstance(error, _MISSING) and verb != "write" and "NoSuchBucket" not in str(error):
                raise NotFound(f"{self.uri(key)} does not exist.") from None
            cause = masked(str(error).partition("\n\nDebug source")[0].strip())[:400]
            fix = "its free space and permissions" if self.folder else "the bucket, endpoint and credentials"
            raise StoreError(f"Cannot {verb} {self.uri(key)}: {cause}. Check {fix}.") from None


def _inside(key: str) -> str:
    if key and not {"", ".", ".."}.isdisjoint(key.split("/")):
        raise InputError(f"{key!r} would lead outside the store.")
    return key


def _patiently(method: Callable[P, R]) -> Callable[P, R]:
    def is_outage(error: Exception) -> bool:
        return isinstance(error, StoreError)

    waits = {"wait_exponential_multiplier": 50, "wait_exponential_max": 5000, "stop_max_delay": _PATIENCE_MS}
    patient: Callable[P, R] = retry(retry_on_exception=is_outage, **waits)(method)
    return patient


class PatientStore(Store):
    """Sits out a full disk or an outage, for drivers and runners, which have work to lose."""

    get = _patiently(Store.get)
    exists = _patiently(Store.exists)
    put = _patiently(Store.put)
    create = _patiently(Store.create)
    sync = _patiently(Store.sync)
    sync_name = _patiently(Store.sync_name)
    _tree = _patiently(Store._tree)
    keep_folder = _patiently(Store.keep_folder)
    delete = _patiently(Store.delete)
    download = _patiently(Store.download)
    make_folders = _patiently(Store.make_folders)

    @classmethod
    def from_env(cls) -> Self:
        """Open the store that the backend named. A store that cannot be read at all fails at once."""
        url = os.environ["TUNELINE_STORE"]
        address = {name: os.environ.get(f"TUNELINE_STORE_{name.upper()}") for name in ("endpoint", "region")}
        store = cls(url, **address)
        Store.exists(store, "runs/.probe")
        return store
