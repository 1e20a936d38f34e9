"""The objects of a folder store: plain files, whatever their names, and wherever links lead."""

import os
import re
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from tuneline.files import PARTIAL, broken_link, sync_path, walk, warn_once, whole_file

_CHUNK = 8 << 20
# What a killed writer leaves. Earlier releases wrote a record or a log's chunk as NAME#1 first.
_UNFINISHED = re.compile(rf"({re.escape(PARTIAL)}|(\.json|\b\d{{20}})#\d+)$")


class FolderObjects:
    """Raises `OSError`. Reading creates nothing, not even the folder."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._named: set[str] = set()  # The folders whose own names are known to be on the disk.

    def get(self, key: str, span: tuple[int, int] | None) -> bytes:
        with open(self._path(key), "rb") as file:
            if span is None:
                return file.read()
            file.seek(span[0])
            return file.read(span[1] - span[0])

    def stream(self, key: str) -> Iterator[bytes]:
        with open(self._path(key), "rb") as file:
            yield from iter(lambda: file.read(_CHUNK), b"")

    def version(self, key: str) -> tuple[str, int, str | None]:
        found = os.stat(self._path(key))
        if not stat.S_ISREG(found.st_mode):
            raise FileNotFoundError(key)
        return key, found.st_size, f"{found.st_ino:x}-{found.st_mtime_ns:x}"

    def versions(self, prefix: str) -> list[tuple[str, int, str | None]]:
        return [self.version(key) for key in self.tree(prefix) if not key.endswith("/")]

    def entries(self, prefix: str) -> Iterator[tuple[str, int, float]]:
        for folder, _, names in os.walk(self._path(prefix)):
            for path in (os.path.join(folder, name) for name in names):
                with suppress(FileNotFoundError):
                    found = os.lstat(path)
                    yield os.path.relpath(path, self.root), found.st_size, found.st_mtime

    def put(self, key: str, data: bytes | IO[bytes], durable: bool) -> None:
        self._write(key, data, replace=True, durable=durable)

    def create(self, key: str, data: bytes, durable: bool) -> bool:
        try:
            self._write(key, data, replace=False, durable=durable)
        except FileExistsError:
            if durable:  # The caller goes on to rely on what the other writer wrote.
                self.sync([key])
            return False
        return True

    def keep_folder(self, key: str) -> None:
        self.make_folder(self.root / key)

    def make_folder(self, folder: Path) -> None:
        try:
            if folder.is_relative_to(self.root) and not self._holds_top_of(folder):
                self._make_root()
            folder.mkdir(parents=True, exist_ok=True)
        except FileExistsError as error:
            self._refuse_broken_link(folder)
            raise OSError(f"{error.filename} is a file, not a folder") from None

    def tree(self, prefix: str) -> list[str]:
        """The keys below a prefix, and the empty folders, which end in `/`."""
        names = [name for name in walk(self.root / prefix) if not _UNFINISHED.search(name)]
        if not names:
            self._refuse_broken_link(self.root / prefix)
        return [f"{prefix}/{name}" for name in names] if prefix else names

    def children(self, prefix: str) -> list[str]:
        try:
            with os.scandir(self.root / prefix) as scan:
                entries = list(scan)
        except (FileNotFoundError, NotADirectoryError):
            self._refuse_broken_link(self.root / prefix)
            return []
        broken = [entry for entry in entries if entry.is_symlink() and not os.path.exists(entry)]
        for entry in broken:
            warn_once(f"{entry.path} is left out: it links to {os.readlink(entry)}, which is not there.")
        return [entry.name for entry in entries if entry not in broken and entry.is_dir()]

    def delete(self, key: str) -> None:
        os.unlink(self._path(key))

    def delete_tree(self, prefix: str) -> None:
        path = self.root / prefix
        self._named.clear()
        if path.is_symlink():
            path.unlink()
        elif path.is_dir():
            shutil.rmtree(path)

    def sync(self, keys: Iterable[str]) -> None:
        files: set[str] = set()
        folders: set[str] = set()
        for key in keys:
            if os.path.isdir(path := self._path(key)):
                below = self.tree(key)
                files.update(name for name in below if not name.endswith("/"))
                folders.update(name.rstrip("/") for name in (key, *below) if name not in files)
            elif os.path.isfile(path):
                files.add(key)
        for key in sorted(files):
            sync_path(self._path(key))
        self._sync_folders(folders | set(map(os.path.dirname, files)))

    def sync_name(self, key: str) -> None:
        self._sync_folders({os.path.dirname(key)})
        self._named.add(self._path(key))

    def _path(self, key: str) -> str:
        """As text, since making a `Path` takes longer than most calls that use it."""
        return os.path.join(self.root, key) if key else str(self.root)

    def _write(self, key: str, data: bytes | IO[bytes], *, replace: bool, durable: bool) -> None:
        path = self.root / key
        if path.parent == self.root or not path.parent.is_dir():
            self.make_folder(path.parent)
        with whole_file(path, replace=replace, durable=durable) as file:
            if isinstance(data, bytes):
                file.write(data)
            else:
                shutil.copyfileobj(data, file, _CHUNK)
        if durable:
            self._sync_folders({os.path.dirname(key)})

    def _sync_folders(self, keys: set[str]) -> None:
        """Sync folders, and those above them as far as one whose name is on the disk already."""
        root, folders, named = str(self.root), set(map(self._path, keys)), set[str]()
        for folder in list(folders):
            while folder != root and folder not in self._named:
                named.add(folder)
                folders.add(folder := os.path.dirname(folder))
        for folder in sorted(folders, reverse=True):
            sync_path(folder)
        self._named |= named

    def _holds_top_of(self, folder: Path) -> bool:
        top = folder.parts[len(self.root.parts) :]
        return bool(top) and os.path.isdir(f"{self.root}/{top[0]}")

    def _make_root(self) -> None:
        missing = [each for each in (self.root, *self.root.parents) if not each.exists()]
        self.root.mkdir(parents=True, exist_ok=True)
        with os.scandir(self.root) as entries:
            is_empty = next(entries, None) is None
        # The folder that the user works in is about to hold other things.
        if is_empty and not self.root.samefile("."):
            with suppress(FileExistsError), (self.root / ".gitignore").open("x") as file:
                file.write("*\n")
        for each in missing:
            with suppress(PermissionError):
                sync_path(each.parent)

    @staticmethod
    def _refuse_broken_link(path: Path) -> None:
        if link := broken_link(path):  # Often a disk that is not mounted, which is not an empty one.
            raise OSError(f"{link} links to {os.readlink(link)}, which is not there")
