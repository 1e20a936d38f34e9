"""A project's code, stored once for each content."""

import hashlib
import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from tuneline.errors import InputError
from tuneline.files import warn
from tuneline.holds import hold
from tuneline.jobs.project_files import ProjectFiles
from tuneline.jobs.snapshot_warnings import snapshot_warnings
from tuneline.omissions import Omission
from tuneline.records import Origin
from tuneline.runtime.staging import snapshot_key
from tuneline.store import Store

MAX_BYTES = 100 << 20
MAX_FILES = 20_000
_MOST_NOTED = 200  # Of the things left out, and of the empty folders, in a run's record.


@dataclass(frozen=True)
class Snapshot:
    """An archive in a temporary file, named by the hash of its content."""

    name: str
    file: IO[bytes]
    origin: Origin
    warnings: list[str]

    def __del__(self) -> None:
        self.file.close()

    def send(self, store: Store) -> None:
        hold(store, self.name)
        if not store.exists(snapshot_key(self.name)):
            store.put(snapshot_key(self.name), self.file, durable=True)


def upload_snapshot(
    store: Store, folder: str | os.PathLike[str], data: Iterable[Path] = (), include: Iterable[str] = ()
) -> str:
    """Store a folder's code unless the store has it, and return its hash."""
    snapshot = pack_snapshot(store, folder, data, include)
    for warning in snapshot.warnings:
        warn(warning)
    snapshot.send(store)
    return snapshot.name


def pack_snapshot(
    store: Store,
    folder: str | os.PathLike[str],
    data: Iterable[Path] = (),
    include: Iterable[str] = (),
    arguments: str = "",
) -> Snapshot:
    """`data` travels by itself. `arguments` is what the tasks are given, which may name files."""
    root = Path(folder).resolve()
    if not root.is_dir():
        raise InputError(f"The code folder {folder} does not exist. Check code_dir.")
    project = ProjectFiles(root, store=store.folder, data=data, include=include)
    files = _within_limits(root, project)
    with ExitStack() as on_error:
        file = on_error.enter_context(tempfile.TemporaryFile())
        name, warnings = _write(file, root, files), snapshot_warnings(project.left_out, files, arguments)
        on_error.pop_all()
    return Snapshot(name, file, _origin(project), warnings)


def _write(file: IO[bytes], root: Path, files: list[Path]) -> str:
    digest = hashlib.sha256()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for path in files:
            member = zipfile.ZipInfo(path.relative_to(root).as_posix())
            member.compress_type = zipfile.ZIP_DEFLATED
            member.external_attr = (0o755 if path.stat().st_mode & 0o100 else 0o644) << 16
            try:
                with path.open("rb") as source, archive.open(member, "w") as target:
                    content = hashlib.file_digest(source, "sha256").hexdigest()
                    source.seek(0)
                    shutil.copyfileobj(source, target)
            except (OSError, UnicodeEncodeError) as error:
                raise InputError(f"Cannot pack {str(path)!r}: {error}. Add it to .gitignore.") from None
            digest.update(f"{member.filename}\0{member.external_attr}\0{content}\0".encode())
    return digest.hexdigest()[:32]


def _origin(project: ProjectFiles) -> Origin:
    root, left_out = project.root, project.left_out
    noted = sorted(left_out, key=lambda path: (left_out[path] is Omission.LITTER, len(path.parts)))
    empty = sorted(project.empty, key=lambda path: len(path.parts))
    return Origin(
        folder=str(root),
        left_out={os.path.relpath(path, root): left_out[path] for path in noted[:_MOST_NOTED]},
        empty=[os.path.relpath(path, root) for path in empty[:_MOST_NOTED]],
    )


def _within_limits(root: Path, paths: Iterable[Path]) -> list[Path]:
    sizes: dict[Path, int] = {}
    for path in paths:
        sizes[path] = path.stat().st_size
        if len(sizes) > MAX_FILES:
            break
    if len(sizes) <= MAX_FILES and sum(sizes.values()) <= MAX_BYTES:
        return list(sizes)
    largest = sorted(sizes, key=sizes.__getitem__, reverse=True)[:5]
    raise InputError(
        f"The code in {root} is over {MAX_BYTES >> 20} MiB or {MAX_FILES:,} files. Its largest:\n"
        + "".join(f"  {sizes[path] / 2**20:8.1f} MiB  {path.relative_to(root)}\n" for path in largest)
        + "Add what is not code to .gitignore and pass it as tuneline.Data(...), or narrow code_dir.",
        reason="SnapshotTooLarge",
    )
