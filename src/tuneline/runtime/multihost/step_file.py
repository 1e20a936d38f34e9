"""How far a training loop has got, and how far its checkpoints, for a runner that holds no JAX."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Self

PROGRESS_VARIABLE = "TUNELINE_PROGRESS_FILE"
_DIGITS = 20


class ProgressFile:
    """The current step, then the checkpoint directory. A step costs one small write in place."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    @classmethod
    def open(cls, directory: Path, cleanup: ExitStack) -> Self | None:
        if not (path := os.environ.get(PROGRESS_VARIABLE)):
            return None
        Path(path).write_bytes(b"0" * _DIGITS + os.fsencode(directory))
        descriptor = os.open(path, os.O_WRONLY)
        cleanup.callback(os.close, descriptor)
        return cls(descriptor)

    def write(self, step: int) -> None:
        os.pwrite(self._descriptor, b"%0*d" % (_DIGITS, step), 0)


def read_progress(path: Path) -> tuple[int | None, int]:
    """The steps that are done, or None if the loop does not say, and the steps that are saved."""
    try:
        data = path.read_bytes()
        return int(data[:_DIGITS]), latest_step(Path(os.fsdecode(data[_DIGITS:]))) or 0
    except (OSError, ValueError):
        return None, 0


def latest_step(directory: Path) -> int | None:
    """Orbax gives a step's folder its plain number only once every host has written its part."""
    names = os.listdir(directory) if directory.is_dir() else []
    return max((int(name) for name in names if name.isdecimal()), default=None)
