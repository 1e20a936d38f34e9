"""A project's code, stored once for each content."""

import hashlib
import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from pathspec import GitIgnoreSpec

from tuneline.errors import InputError
from tuneline.runtime.staging import snapshot_key
from tuneline.store import Store
from tuneline.text import read_text

MAX_BYTES = 100 << 20
MAX_FILES = 20_000
_ROOT_MARKERS = ("tuneline.toml", "pyproject.toml", "setup.cfg", "setup.py", "requirements.txt", ".git")
_ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")
_NEVER = GitIgnoreSpec.from_lines(
    """
    .git .hg .tuneline __pycache__ *.pyc .*_cache .hypothesis .ipynb_checkpoints node_modules .tox .nox
    .env .env.* *.env .envrc .netrc .pypirc .npmrc .git-credentials .ssh .aws .azure .kube .gnupg .docker
    *.pem *.key *.p12 *.pfx *.jks *.kubeconfig kubeconfig id_rsa* id_dsa* id_ecdsa* id_ed25519*
    credentials credentials.json *_credentials.json
    """.split()  # noqa: SIM905
)
_KEY_SIGNS = (b'"private_key": "-----BEGIN', b'"private_key":"-----BEGIN')


def project_root(start: Path) -> Path:
    """The nearest folder at or above `start` that looks like a project; else its package's parent."""
    while (start / "__init__.py").exists() and start != start.parent:
        start = start.parent
    for folder in (start, *start.parents):
        if is_shared_folder(folder):
            break
        if any((folder / marker).exists() for marker in _ROOT_MARKERS):
            return folder
    return start


def is_shared_folder(folder: Path) -> bool:
    """Whether a folder holds much besides one project: home, the temporary folder, or a parent of either."""
    return any(place.resolve().is_relative_to(folder) for place in (Path.home(), Path(tempfile.gettempdir())))


@dataclass(frozen=True)
class Snapshot:
    """An archive in a temporary file, named by the hash of its content."""

    name: str
    file: IO[bytes]

    def __del__(self) -> None:
        self.file.close()

    def send(self, store: Store) -> None:
        if not store.exists(snapshot_key(self.name)):
            store.put(snapshot_key(self.name), self.file, durable=True)


def upload_snapshot(store: Store, folder: str | os.PathLike[str], leave_out: Iterable[Path] = ()) -> str:
    """Store a folder's code unless the store has it, and return its hash."""
    snapshot = pack_snapshot(folder, [*leave_out, *filter(None, [store.folder])])
    snapshot.send(store)
    return snapshot.name


def pack_snapshot(folder: str | os.PathLike[str], leave_out: Iterable[Path]) -> Snapshot:
    root = Path(folder).resolve()
    if not root.is_dir():
        raise InputError(f"The code folder {folder} does not exist. Check code_dir.")
    skipped = {path.resolve() for path in leave_out}
    files = _within_limits(root, _walk(root, _outer_ignores(root), skipped, deep=not is_shared_folder(root)))
    with ExitStack() as on_error:
        file, digest = on_error.enter_context(tempfile.TemporaryFile()), hashlib.sha256()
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
        on_error.pop_all()
    return Snapshot(digest.hexdigest()[:32], file)


Ignores = list[tuple[Path, GitIgnoreSpec]]


def _ignore_file(folder: Path) -> Ignores:
    path = folder / ".gitignore"
    return [(folder, GitIgnoreSpec.from_lines(read_text(path).split("\n")))] if path.is_file() else []


def _outer_ignores(root: Path) -> Ignores:
    """The rules of the repository above the root, unless they ignore the root itself."""
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
    rules = [rule for up in reversed(root.parents) if up.is_relative_to(top) for rule in _ignore_file(up)]
    return [] if _ignored(root, "/", rules) else rules


def _ignored(path: Path, suffix: str, ignores: Ignores) -> bool:
    verdicts = (
        spec.check_file(path.relative_to(base).as_posix() + suffix).include for base, spec in ignores[::-1]
    )
    return next((verdict for verdict in verdicts if verdict is not None), False)


def _walk(folder: Path, ignores: Ignores, skipped: set[Path], *, deep: bool) -> Iterator[Path]:
    """Links are followed, since the task's machine will not have what they point to."""
    ignores = ignores + _ignore_file(folder)
    skipped = skipped | {folder.resolve()}
    for path in sorted(folder.iterdir()):
        is_folder = path.is_dir()
        if not (is_folder or path.is_file()):
            continue
        target = path.resolve()
        if target in skipped or _NEVER.match_file(path.name) or _NEVER.match_file(target.name):
            continue
        if _ignored(path, "/" if is_folder else "", ignores):
            continue
        if is_folder:
            wanted = deep or os.path.exists(path / "__init__.py")
            if wanted and not any(os.path.exists(path / marker) for marker in _ENVIRONMENT_MARKERS):
                yield from _walk(path, ignores, skipped, deep=True)
        elif (deep or path.suffix in (".py", ".sh")) and not _is_key(path):
            yield path


def _is_key(path: Path) -> bool:
    """A private key under a name that does not give it away, such as a service account's JSON file."""
    if path.suffix not in ("", ".json", ".txt") or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        head = file.read(4096)
    first_line = head.partition(b"\n")[0].strip()
    return first_line.endswith(b"PRIVATE KEY-----") or any(sign in head for sign in _KEY_SIGNS)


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
