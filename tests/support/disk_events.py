"""Watches the calls that decide what a power cut would leave. Each still reaches the system."""

import os
from contextlib import contextmanager
from pathlib import Path

import pytest


class DiskEvents(list):
    """`("sync", path)` and `("name", path)`, in order. A file is known by the name that it ends up with."""

    def synced(self):
        return [path for kind, path in self if kind == "sync"]

    def before_name(self, path):
        return set(DiskEvents(self[: self.index(("name", path))]).synced())

    def after_name(self, path):
        return set(DiskEvents(self[self.index(("name", path)) :]).synced())


@contextmanager
def disk_events():
    events, paths = DiskEvents(), {}

    def fsync(descriptor, real=os.fsync):
        real(descriptor)
        inode = os.fstat(descriptor).st_ino
        paths.update({path.stat().st_ino: path for path in (Path.cwd(), *Path.cwd().rglob("*"))})
        events.append(("sync", paths[inode]))

    def naming(real):
        def call(source, target):
            real(source, target)
            events[:] = [(kind, Path(target) if path == Path(source) else path) for kind, path in events]
            events.append(("name", Path(target)))

        return call

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        patch.setattr(os, "replace", naming(os.replace))
        patch.setattr(os, "link", naming(os.link))
        yield events
