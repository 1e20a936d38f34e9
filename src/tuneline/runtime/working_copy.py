"""A folder that one task after another may change, and that each finds as it was made."""

import os
import shutil
import stat
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from operator import attrgetter
from pathlib import Path

Fetch = Callable[[str, Path], object]
_State = tuple[int, ...]
_state = attrgetter("st_ino", "st_mode", "st_size", "st_mtime_ns", "st_ctime_ns")
_COARSEST_CLOCK = 2.0


class WorkingCopy:
    """`names` are relative, and a folder's ends in `/`. `fetch` puts one file, or a link, at a path.

    A copy for each task would cost every byte. This costs a `stat` for each name, and what was changed.
    """

    def __init__(self, root: Path, names: Iterable[str], fetch: Fetch) -> None:
        self.root, self._fetch = root, fetch
        # For each folder, how it and its files were left. Its own name comes first, and ends in `/`.
        folders: dict[str, dict[str, _State | None]] = {"": {"": None}}
        for name in names:
            folder, (*above, file) = "", name.split("/")
            for part in filter(None, above):
                folders.setdefault(folder := f"{folder}{part}/", {folder: None})
            folders[folder][folder + file] = None
        self._folders = dict(sorted(folders.items()))  # Each before those below it.

    def restore(self, spared: Collection[str] = ()) -> None:
        """Make it, or undo what was done to it. What is added under a `spared` name stays."""
        if self.root.is_symlink() or self.root.is_file():
            self.root.unlink()
        self.root.mkdir(parents=True, exist_ok=True)
        _open_up(self.root)
        root, mended = os.open(self.root, os.O_RDONLY), []
        try:
            for folder, states in self._folders.items():
                if not _is_intact(root, states) and self._mend(folder, spared):
                    mended.append(folder)
        finally:
            os.close(root)
        for folder in mended:  # Only now, since making a folder changes the one above.
            self._note(folder, folder)

    def _mend(self, folder: str, spared: Collection[str]) -> bool:
        """Returns whether it holds nothing spared. If it does, it is looked into again next time."""
        states = self._folders[folder]
        states[folder] = None
        (self.root / folder).mkdir(exist_ok=True)
        kept = set(self._clear(folder, spared))
        for name in states.keys() - kept - {folder}:
            self._fetch(name, self.root / name)
            self._note(folder, name)
        return kept <= states.keys()

    def _clear(self, folder: str, spared: Collection[str]) -> Iterator[str]:
        """Remove what does not belong. Yields the intact files, and what is spared."""
        states = self._folders.get(folder, {})
        _open_up(self.root / folder)
        with os.scandir(self.root / folder) as scan:
            entries = list(scan)
        for entry in entries:
            name, is_folder = folder + entry.name, entry.is_dir(follow_symlinks=False)
            if name in states:
                if states[name] == _state(entry.stat(follow_symlinks=False)):
                    yield name
                    continue
            elif is_folder and (f"{name}/" in self._folders or entry.name == "__pycache__"):
                continue  # Python checks its cache against the source.
            elif name in spared and f"{name}/" not in self._folders:
                yield name
                if is_folder:
                    yield from self._clear(f"{name}/", spared)
                continue
            remove(Path(entry.path))

    def _note(self, folder: str, name: str) -> None:
        if not (path := self.root / name).is_symlink():
            then = (
                time.time() - _COARSEST_CLOCK
            )  # Set back, so that a write shows however coarse the clock is.
            os.utime(path, (then, then))
        self._folders[folder][name] = _state(path.lstat())


def _is_intact(root: int, states: Mapping[str, _State | None]) -> bool:
    """A folder's own time shows whether anything was added to it."""
    try:
        return all(_state(os.lstat(name or ".", dir_fd=root)) == state for name, state in states.items())
    except OSError:
        return False


def _open_up(folder: Path) -> None:
    if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        folder.chmod(0o755)


def remove(path: Path) -> None:
    """Remove a file, a link or a folder, even one that a task has made read-only."""
    if not stat.S_ISDIR(path.lstat().st_mode):
        return path.unlink()
    path.chmod(0o700)
    for parent, folders, _ in os.walk(path):
        for folder in (Path(parent, name) for name in folders):
            if not folder.is_symlink():
                folder.chmod(0o700)
    shutil.rmtree(path)
