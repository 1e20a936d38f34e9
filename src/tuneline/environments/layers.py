"""Folders of installed packages, each built by one pod and kept in the store for all others.

environments/layers/KEY/layer.json   what it holds. It is created last, and never changes
environments/layers/KEY/ID.zip       its files
environments/layers/KEY/used.json    when a pod last asked for it, to within a day
environments/layers/KEY/building     rewritten every few seconds by the pod that builds it
"""

import hashlib
import json
import os
import secrets
import sys
import threading
import time
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Protocol

from tuneline.environments.installer import packages_in

PREFIX = "environments/layers"
FORMAT = 1
_BEAT_SECONDS, _SILENCE_SECONDS = 5, 45
_DAY = 86400


class Objects(Protocol):
    """A folder's or a bucket's. `Store` itself needs libraries that are yet to be fetched."""

    def get(self, key: str, span: None, /) -> bytes: ...
    def stream(self, key: str, /) -> Iterator[bytes]: ...
    def put(self, key: str, data: bytes | IO[bytes], durable: bool, /) -> None: ...
    def create(self, key: str, data: bytes, durable: bool, /) -> bool: ...
    def delete(self, key: str, /) -> None: ...


@dataclass(frozen=True)
class Layer:
    archive: str  # Its key.
    installed: dict[str, str]  # Versions by name.


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


class Layers:
    def __init__(self, objects: Objects) -> None:
        self._objects = objects

    def ensure(self, content: Mapping[str, Any], folder: Path, build: Callable[[Path], None]) -> Layer:
        """The layer with this content. Only if this pod has had to build it is it in `folder`."""
        prefix = f"{PREFIX}/{digest([FORMAT, content])}"
        record = self._read(f"{prefix}/layer.json") or self._await_turn(prefix)
        if record is None:
            with self._beating(f"{prefix}/building"):
                record = self._read(f"{prefix}/layer.json") or self._build(prefix, content, folder, build)
        if time.time() - (self._read(f"{prefix}/used.json") or {"time": 0})["time"] > _DAY:
            self._objects.put(f"{prefix}/used.json", _stamp(), False)
        return Layer(f"{prefix}/{record['archive']}", record["installed"])

    def unpack(self, layer: Layer, folder: Path) -> None:
        if folder.exists():
            return
        folder.mkdir(parents=True)
        with (file := folder.with_suffix(".zip")).open("wb") as target:
            target.writelines(self._objects.stream(layer.archive))
        with zipfile.ZipFile(file) as archive:
            for member in archive.infolist():
                path = archive.extract(member, folder)
                if member.external_attr >> 16 & 0o100:
                    os.chmod(path, 0o755)
        file.unlink()

    def _build(
        self, prefix: str, content: Mapping[str, Any], folder: Path, build: Callable[[Path], None]
    ) -> dict[str, Any]:
        folder.mkdir(parents=True)
        build(folder)
        file, name = folder.with_suffix(".zip"), f"{secrets.token_hex(8)}.zip"
        with zipfile.ZipFile(
            file, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
        ) as archive:
            for path in sorted(folder.rglob("*")):
                if path.is_file():
                    archive.write(path, path.relative_to(folder))
        with file.open("rb") as source:
            self._objects.put(f"{prefix}/{name}", source, True)
        installed = {name: package.version for name, package in sorted(packages_in([str(folder)]).items())}
        record = {**content, "archive": name, "bytes": file.stat().st_size, "installed": installed}
        file.unlink()
        self._objects.create(f"{prefix}/layer.json", _stamp(**record), True)
        first = self._read(f"{prefix}/layer.json") or record
        if first["archive"] != name:  # This pod was taken for dead. All must use the same versions.
            self._objects.delete(f"{prefix}/{name}")
            folder.rename(folder.with_suffix(".unused"))
        return first

    def _await_turn(self, prefix: str) -> dict[str, Any] | None:
        """Another pod's record; or None if it falls to this one to build."""
        lock, last, heard = f"{prefix}/building", None, time.monotonic()
        while not self._objects.create(lock, mine := _stamp(by=secrets.token_hex(8)), False):
            if (beat := self._read(lock)) == json.loads(mine):
                break  # A retry after a lost reply met our own write.
            if last is None:
                print("[tuneline] Another pod is building the environment.", file=sys.stderr)
            if beat != last:
                last, heard = beat, time.monotonic()
            elif time.monotonic() - heard > _SILENCE_SECONDS:
                with suppress(FileNotFoundError):
                    self._objects.delete(lock)
            time.sleep(1)
            if record := self._read(f"{prefix}/layer.json"):
                return record
        return None

    @contextmanager
    def _beating(self, lock: str) -> Iterator[None]:
        done = threading.Event()

        def beat() -> None:
            while not done.wait(_BEAT_SECONDS):
                with suppress(Exception):  # At worst a second pod builds the same.
                    self._objects.put(lock, _stamp(), False)

        (thread := threading.Thread(target=beat, daemon=True)).start()
        try:
            yield
        finally:
            done.set()
            thread.join()
            with suppress(FileNotFoundError):
                self._objects.delete(lock)

    def _read(self, key: str) -> dict[str, Any] | None:
        try:
            return dict(json.loads(self._objects.get(key, None)))
        except (FileNotFoundError, ValueError):
            return None


def _stamp(**fields: object) -> bytes:
    return json.dumps({"format": FORMAT, "time": time.time(), **fields}).encode()
