"""Files on a disk: finding them through links, writing them whole, and making them outlast a power cut."""

import errno
import fcntl
import functools
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from tuneline.errors import InputError

PARTIAL = ".tuneline-partial"  # Ends the name of a file that is still being written.
Skipped = Callable[[str], object]


def warn(message: str) -> None:
    logging.getLogger("tuneline").warning("%s", message)


warn_once = functools.lru_cache(maxsize=1024)(warn)


def files_below(folder: Path, skipped: Skipped = warn_once) -> dict[str, Path]:
    """Every file below a folder, by its relative `/`-separated name, sorted. A missing folder has none.

    Links are followed. `skipped` gets a sentence for each thing that is left out: a link that leads nowhere
    or to a folder above itself, a pipe, a socket. A folder that cannot be read is an `InputError`.
    """
    return {name: Path(folder, name) for name in names_below(folder, skipped) if not name.endswith("/")}


def names_below(folder: Path, skipped: Skipped = warn_once) -> list[str]:
    """The names that `files_below` finds, and each empty folder's with a `/` at its end."""
    try:
        return sorted(walk(folder, skipped))
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}. Check its permissions.") from None


def walk(folder: Path, skipped: Skipped = warn_once) -> Iterator[str]:
    """`names_below`, in no order and with the system's own errors."""
    # Each folder to visit, with those that led to it.
    waiting = [([os.fspath(folder)], "")]
    while waiting:
        trail, prefix = waiting.pop()
        try:
            with os.scandir(trail[-1]) as scan:
                entries = list(scan)
        except (FileNotFoundError, NotADirectoryError):
            continue
        if prefix and not entries:
            yield prefix
        for entry in entries:
            if entry.is_symlink() and not os.path.exists(entry):
                skipped(f"{entry.path} is left out: it links to {os.readlink(entry)}, which is not there.")
            elif entry.is_file():
                yield prefix + entry.name
            elif not entry.is_dir():
                if os.path.exists(entry):  # Otherwise it was removed just now.
                    skipped(f"{entry.path} is left out: it is neither a file nor a folder.")
            elif entry.is_symlink() and any(_holds(entry.path, above) for above in trail):
                skipped(f"{entry.path} is left out: it links to a folder that holds it.")
            else:
                waiting.append(([*trail, entry.path], f"{prefix}{entry.name}/"))


def _holds(folder: str, path: str) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def broken_link(path: Path) -> Path | None:
    """The link at or above a path that leads nowhere, if that is why the path is missing."""
    while not os.path.lexists(path) and path != path.parent:
        path = path.parent
    return None if path.exists() else path


@contextmanager
def whole_file(path: Path, *, replace: bool = True, durable: bool = False) -> Iterator[IO[bytes]]:
    """Write a file that gets its name only when it is whole, and if `durable`, only when it is on the disk.

    Without `replace`, a name that is taken is a `FileExistsError`.
    """
    partial = path.with_name(f".{os.urandom(8).hex()}{PARTIAL}")
    try:
        with partial.open("xb") as file:
            yield file
            if durable:
                file.flush()
                _flush(file.fileno())
        (os.replace if replace else os.link)(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def sync_path(path: str | Path) -> None:
    """Put a file's bytes, or a folder's names, on the disk. One that is gone is skipped."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return
    try:
        _flush(descriptor)
    finally:
        os.close(descriptor)


def _flush(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
        if full := getattr(fcntl, "F_FULLFSYNC", None):  # On macOS, fsync stops at the drive's cache.
            fcntl.fcntl(descriptor, full)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some network file systems have no such call.
            raise
