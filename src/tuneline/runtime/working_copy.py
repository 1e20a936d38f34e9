"""A folder that one task after another may change, and that each finds as it was made."""

import os
import shutil
import stat
import time
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

Fetch = Callable[[str, Path], object]
_State = tuple[int, ...]
_COARSEST_CLOCK = 2.0


class WorkingCopy:
    """`names` are relative, and a folder's ends in `/`. `fetch` puts one file, or a link, at a path.

    A copy for each task would cost every byte. This costs a `stat` for each file, and what was changed.
    """

    def __init__(self, root: Path, names: Iterable[str], fetch: Fetch) -> None:
        self.root, self._fetch = root, fetch
        self._files: dict[str, _State | None] = {}
        self._folders = {""}
        for name in names:
            parts = name.split("/")
            self._folders.update("/".join(parts[:end]) for end in range(1, len(parts)))
            if parts[-1]:
                self._files[name] = None

    def restore(self, spared: Collection[str] = ()) -> None:
        """Make it, or undo what was done to it. What is added under a `spared` name stays."""
        if self.root.is_symlink() or self.root.is_file():
            self.root.unlink()
        intact: set[str] = set()
        for folder in sorted(self._folders):  # Each before those below it.
            (self.root / folder).mkdir(parents=True, exist_ok=True)
            self._clear(folder, intact, spared)
        # Set back, so that a write shows however coarse the clock is.
        then = time.time() - _COARSEST_CLOCK
        for name in self._files.keys() - intact:
            self._fetch(name, path := self.root / name)
            if not path.is_symlink():
                os.utime(path, (then, then))
            self._files[name] = _state(path.lstat())

    def _clear(self, folder: str, intact: set[str], spared: Collection[str]) -> None:
        if not os.access(self.root / folder, os.R_OK | os.W_OK | os.X_OK):
            (self.root / folder).chmod(0o755)
        with os.scandir(self.root / folder) as scan:
            entries = list(scan)
        for entry in entries:
            name, is_folder = f"{folder}/{entry.name}".lstrip("/"), entry.is_dir(follow_symlinks=False)
            if name in self._files:
                if self._files[name] == _state(entry.stat(follow_symlinks=False)):
                    intact.add(name)
                    continue
            elif is_folder and (name in self._folders or entry.name == "__pycache__"):
                continue  # Python checks its cache against the source.
            elif name in spared:
                if is_folder:
                    self._clear(name, intact, spared)
                continue
            remove(Path(entry.path))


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


def _state(found: os.stat_result) -> _State:
    return found.st_ino, found.st_mode, found.st_size, found.st_mtime_ns, found.st_ctime_ns
