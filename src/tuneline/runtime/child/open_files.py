"""Files that the function left open. Python would close them as it exits, but a worker leaves at once."""

import fcntl
import gc
import io
import os
import stat
import sys
from contextlib import suppress
from typing import Any

_FILE = io.IOBase.__base__  # Unlike the abstract class, it is quick to test for.


def save_open_files(*, close: bool) -> None:
    """Flush them; or close them, which also ends an archive. A failure, as on a full disk, is raised."""
    if not (written := _written_descriptors()):
        return  # As a rule, which spares a look at every object.
    gc.unfreeze()
    archive = getattr(sys.modules.get("zipfile"), "ZipFile", ())
    kinds: Any = (_FILE, archive) if close else _FILE
    files: list[Any] = [each for each in gc.get_objects() if issubclass(type(each), kinds)]
    for file in sorted((file for file in files if _descriptor(file) in written), key=_depth):
        with suppress(ValueError):  # The one around it has closed it.
            file.close() if close else file.flush()


def _written_descriptors() -> set[int]:
    found = set()
    for descriptor in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):
            writable = fcntl.fcntl(descriptor, fcntl.F_GETFL) & (os.O_WRONLY | os.O_RDWR)
            if descriptor > 2 and writable and stat.S_ISREG(os.fstat(descriptor).st_mode):
                found.add(descriptor)
    return found


def _descriptor(file: Any) -> int | None:
    with suppress(Exception):  # It is closed, or in memory.
        return int((file if isinstance(file, io.IOBase) else file.fp).fileno())
    return None


def _depth(file: Any) -> int:
    """Text empties into a compressor, that into a buffer, and that into the file."""
    if isinstance(file, io.TextIOBase):
        return 0
    if isinstance(file, io.BufferedWriter | io.BufferedRandom):
        return 2 if isinstance(file.raw, io.FileIO) else 0
    return 3 if isinstance(file, io.FileIO) else 1
