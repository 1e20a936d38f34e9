"""Telling a report or a download that tuneline wrote from the user's own files.

The mark is the fraction of a second in the file's time of change, so it needs no list, and an edit or a copy
loses it. Where a file system keeps no nanoseconds, every file counts as the user's.
"""

import os
import stat
import zlib
from contextlib import suppress
from pathlib import Path

_SECOND = 10**9


def mark_own(file: Path | int) -> None:
    """Mark a file, by its path or its descriptor, once all of it is written."""
    with suppress(OSError):
        if stat.S_ISREG((found := os.stat(file)).st_mode):
            second = found.st_mtime_ns // _SECOND - 1  # Never in the future.
            os.utime(file, ns=(found.st_atime_ns, second * _SECOND + _mark(found)))


def is_own(found: os.stat_result) -> bool:
    return found.st_mtime_ns % _SECOND == _mark(found)


def _mark(found: os.stat_result) -> int:
    return zlib.crc32(f"{found.st_ino} {found.st_size}".encode()) % _SECOND | 1
