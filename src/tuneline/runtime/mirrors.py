"""Local folders that are kept in step with the store: a task's checkpoint and outputs, and JAX's cache."""

import os
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from tuneline.errors import NotFound, SetupError, TunelineError
from tuneline.files import Skipped, names_below, walk
from tuneline.records import Record
from tuneline.store import Store

CHECKPOINT_INTERVAL = 30.0
CACHE_INTERVAL = 0.5
_Version = tuple[str, int, int]  # A file's name, size and time of change.


class CheckpointManifest(Record):
    files: dict[str, str]  # A relative path, and the name of the blob that holds it.


class CheckpointMirror:
    """Copies a folder to a bucket. The manifest goes last, so a restored folder is one that once existed."""

    def __init__(self, store: Store, prefix: str, folder: Path) -> None:
        self._store, self._prefix, self._folder = store, prefix, folder
        self._blobs: dict[_Version, str] = {}
        self._committed: set[_Version] = set()

    def restore(self) -> None:
        manifest = CheckpointManifest.read(self._store, f"{self._prefix}/manifest.json")
        files = manifest.files if manifest else {}
        for name, blob in files.items():
            if not (self._folder / name).resolve().is_relative_to(self._folder.resolve()):
                raise SetupError(f"The checkpoint {self._store.uri(self._prefix)} leads outside its folder.")
            self._store.download(f"{self._prefix}/blobs/{blob}", self._folder / name)
        self._blobs = {version: files[version[0]] for version in self._scan() if version[0] in files}
        self._committed = set(self._blobs)

    def save(self) -> None:
        """Upload what changed. If the task writes to those files meanwhile, the last manifest stays."""
        versions = self._scan()
        if versions == self._committed:
            return
        for version in versions - self._blobs.keys():
            blob = uuid.uuid4().hex
            try:
                with (self._folder / version[0]).open("rb") as file:
                    self._store.put(f"{self._prefix}/blobs/{blob}", file)
            except FileNotFoundError:
                return
            self._blobs[version] = blob
        if not versions <= self._scan():
            return
        self._blobs = {version: self._blobs[version] for version in versions}
        files = {version[0]: blob for version, blob in self._blobs.items()}
        CheckpointManifest(files=files).write(self._store, f"{self._prefix}/manifest.json")
        self._committed = versions
        wanted = set(files.values())
        for key in self._store.list(f"{self._prefix}/blobs"):
            if key.rpartition("/")[2] not in wanted:
                self._store.delete(key)

    def _scan(self) -> set[_Version]:
        return set(_versions(self._folder))


class OutputMirror:
    """Copies a folder to a bucket, file by file. Several hosts may share one prefix."""

    def __init__(self, store: Store, prefix: str, folder: Path) -> None:
        self._store, self._prefix, self._folder = store, prefix, folder
        self._stored: dict[str, _Version] = {}

    def inherit(self, prefix: str) -> None:
        """Take over an earlier attempt's files, except those of which there is a newer one."""
        for name in self._store.names(prefix):
            if name.endswith("/"):
                self._store.make_folders(self._folder / name)
            elif not (self._folder / name).exists():
                self._store.download(f"{prefix}/{name}", self._folder / name)

    def save(self, *, replace: bool = True) -> None:
        """Upload what changed, and delete what the task has deleted."""
        versions = {version[0]: version for version in _versions(self._folder)}
        for name, version in versions.items():
            key = f"{self._prefix}/{name}"
            if self._stored.get(name) == version:
                continue
            if replace or not self._store.exists(key):
                with suppress(FileNotFoundError), (self._folder / name).open("rb") as file:
                    self._store.put(key, file)
            self._stored[name] = version
        for name in self._stored.keys() - versions.keys():
            self._store.delete(f"{self._prefix}/{name}")
            del self._stored[name]

    def finish(self, skipped: Skipped) -> None:
        self.save()
        for name in names_below(self._folder, skipped):
            if name.endswith("/"):
                self._store.keep_folder(f"{self._prefix}/{name[:-1]}")


@contextmanager
def saving(
    mirrors: Sequence["OutputMirror | CheckpointMirror | CompilationCache"], interval: float
) -> Iterator[None]:
    """Save these in the background, in this order, while the block runs."""
    done = threading.Event()

    def loop() -> None:
        while not done.wait(interval):
            with suppress(TunelineError, OSError):  # The last save meets it again, and says so.
                for mirror in mirrors:
                    mirror.save()

    thread = threading.Thread(target=loop, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _versions(folder: Path) -> Iterator[_Version]:
    for name in walk(folder, lambda _: None):
        with suppress(FileNotFoundError):
            found = (folder / name).stat()
            if not name.endswith("/"):
                yield name, found.st_size, found.st_mtime_ns


class CompilationCache:
    """Shares compiled programs between a run's units. JAX writes entries in place, so each has a copy."""

    def __init__(self, store: Store, prefix: str, folder: Path) -> None:
        self._store, self._prefix, self._folder = store, prefix, folder
        self._shared: set[str] = set()
        self._lock = threading.Lock()
        folder.mkdir()

    @property
    def env(self) -> dict[str, str]:
        return {
            "JAX_COMPILATION_CACHE_DIR": str(self._folder),
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
            # XLA's own caches put this folder's path, which differs by unit, into every key.
            "JAX_PERSISTENT_CACHE_ENABLE_XLA_CACHES": "none",
        }

    def pull(self) -> None:
        for name in {key.rpartition("/")[2] for key in self._store.list(self._prefix)} - self._shared:
            with self._lock, suppress(NotFound):
                self._store.download(f"{self._prefix}/{name}", self._folder / name)
                self._shared.add(name)

    def save(self) -> None:
        """While a task runs: share the entries that are at rest, so that others need not wait for its end."""
        with self._lock:
            for name in self._new():
                if time.time() - (self._folder / name).stat().st_mtime > CACHE_INTERVAL:
                    self._share(name)

    def push(self, *, whole: bool) -> None:
        """Share the new entries; or drop them, if the child was killed and may have left half of one."""
        with self._lock:
            for name in self._new():
                if whole:
                    self._share(name)
                else:
                    with suppress(OSError):
                        (self._folder / name).unlink()

    def _new(self) -> list[str]:
        return [
            name for name in set(os.listdir(self._folder)) - self._shared if (self._folder / name).is_file()
        ]

    def _share(self, name: str) -> None:
        self._store.put(f"{self._prefix}/{name}", self._folder / name)
        self._shared.add(name)
