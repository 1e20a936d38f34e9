"""Which of a project's files belong in its snapshot, and why the others do not."""

import glob
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from pathspec import GitIgnoreSpec

from tuneline.errors import InputError
from tuneline.omissions import Omission
from tuneline.own_files import is_own
from tuneline.text import read_text

Ignores = list[tuple[Path, GitIgnoreSpec]]


def names_like(patterns: str) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(patterns.split())


_ROOT_MARKERS = ("tuneline.toml", "pyproject.toml", "setup.cfg", "setup.py", "requirements.txt", ".git")
_ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")
_STORE_RECORDS = ("runs/*/run.json", "models/*/versions/*.json", "schedules/*/schedule.json")
_LITTER = names_like(
    ".git .hg .tuneline __pycache__ *.pyc .*_cache .hypothesis .ipynb_checkpoints node_modules .tox .nox"
)
_SECRET = names_like(
    """.env .env.* *.env .envrc .netrc .pypirc .npmrc .git-credentials .ssh .aws .azure .kube .gnupg .docker
    *.kubeconfig kubeconfig id_rsa* id_dsa* id_ecdsa* id_ed25519*"""
)
_PERHAPS_SECRET = names_like("*.pem *.key *.p12 *.pfx *.jks credentials credentials.json *_credentials.json")
_FOR_ALL_BELOW = (Omission.SECRET, Omission.UNREADABLE, Omission.UNWANTED)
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


class ProjectFiles:
    """Iterating gives the files, and fills `left_out` and `empty`. Links are followed.

    `include` holds paths or patterns, relative to the current folder. One that starts with `!` is left out.
    """

    def __init__(
        self, root: Path, *, store: Path | None, data: Iterable[Path] = (), include: Iterable[str] = ()
    ) -> None:
        self.root = root
        self.left_out: dict[Path, Omission] = {}
        self.empty: list[Path] = []  # Folders with nothing of the user's in them.
        self._store = store and store.resolve()
        self._data = {path.resolve() for path in data}
        self._logs = _own_output()
        self._is_shared = is_shared_folder(root)
        self._wanted: set[Path] = set()
        self._named: set[Path] = set()  # Wanted, and not by a pattern.
        self._unwanted: set[Path] = set()
        for entry in include:
            self._note(entry)
        self._above_wanted = {folder for path in self._wanted for folder in path.parents}

    def __iter__(self) -> Iterator[Path]:
        ignores = None if self.root in self._wanted else _outer_ignores(self.root)
        return self._walk(self.root, ignores, {self.root}, None)

    def _note(self, entry: str) -> None:
        pattern = os.path.expanduser(entry.removeprefix("!"))
        is_named = os.path.exists(pattern)
        found = [pattern] if is_named else glob.glob(pattern, recursive=True)
        paths = {self._within_root(name) for name in found}
        if entry.startswith("!"):
            self._unwanted |= set(filter(None, paths))
            return
        if not paths:
            raise InputError(f"include names {entry!r}, and nothing in {Path.cwd()} has that name.")
        if None in paths:
            raise InputError(
                f"include names {entry!r}, which is outside the project {self.root}. "
                "Pass it as tuneline.Data(...), or give a code_dir that holds both."
            )
        self._wanted |= set(filter(None, paths))
        self._named |= set(filter(None, paths if is_named else ()))

    def _within_root(self, name: str) -> Path | None:
        """Its place in the project, which for something below a link is not where it really is."""
        path = Path(os.path.abspath(name))
        above = next(
            (folder for folder in (*path.parents[::-1], path) if folder.resolve() == self.root), None
        )
        return above and self.root / path.relative_to(above)

    def _walk(
        self, folder: Path, ignores: Ignores | None, trail: set[Path], inherited: Omission | None
    ) -> Iterator[Path]:
        """`ignores` is None in a folder that was included, and `inherited` is why this one was not."""
        ignores = None if ignores is None else ignores + _ignore_file(folder)
        try:
            paths = sorted(folder.iterdir())
        except OSError as error:
            raise InputError(f"Cannot read {folder}: {error.strerror}. Add it to .gitignore.") from None
        for path in paths:
            wanted = path in self._wanted
            why = self._barred(path, trail) or (None if wanted else inherited or self._skipped(path, ignores))
            if why is Omission.SECRET and path in self._named:
                raise InputError(why.explain([os.path.relpath(path)]))
            if why is Omission.UNREADABLE and ignores and _ignored(path, "", ignores):
                why = Omission.IGNORED
            if why and (why in _FOR_ALL_BELOW or path not in self._above_wanted):
                self.left_out[path] = why
            elif path.is_dir():
                yield from self._walk(path, None if wanted else ignores, trail | {path.resolve()}, why)
            else:
                yield path
        if folder != self.root and all(self.left_out.get(path) is Omission.OWN for path in paths):
            self.empty.append(folder)

    def _barred(self, path: Path, trail: set[Path]) -> Omission | None:
        """What holds even in a folder that was included."""
        if path in self._unwanted:
            return Omission.UNWANTED
        target = Path(os.path.realpath(path))
        names = {path.name, target.name}
        if not (os.path.isfile(path) or os.path.isdir(path)) or target in trail:
            return Omission.UNREADABLE
        is_litter = target == self._store or any(map(_LITTER.match_file, names)) or _is_machinery(path)
        if is_litter and path not in self._named:
            return Omission.LITTER
        if any(map(_SECRET.match_file, names)) or _is_key(path):
            return Omission.SECRET
        if any(map(_PERHAPS_SECRET.match_file, names)) and path not in self._named:
            return None if os.path.exists(path / "__init__.py") else Omission.PERHAPS_SECRET
        return None

    def _skipped(self, path: Path, ignores: Ignores | None) -> Omission | None:
        """What holds unless it was included."""
        if ignores is None:
            return None
        if self._data and path.resolve() in self._data:
            return Omission.DATA
        found, is_folder = path.stat(), path.is_dir()
        if is_own(found) or (found.st_dev, found.st_ino) in self._logs:
            return Omission.OWN
        if _ignored(path, "/" if is_folder else "", ignores):
            return Omission.IGNORED
        if path.parent == self.root and self._is_shared:
            is_code = os.path.exists(path / "__init__.py") if is_folder else path.suffix in (".py", ".sh")
            return None if is_code else Omission.SHARED_FOLDER
        return None


def _own_output() -> set[tuple[int, int]]:
    """The files that this process prints to, as with `> run.log`."""
    files = set()
    for descriptor in (1, 2):
        with suppress(OSError):
            found = os.fstat(descriptor)
            files.add((found.st_dev, found.st_ino))
    return files


def _ignore_file(folder: Path) -> Ignores:
    path = folder / ".gitignore"
    return [(folder, GitIgnoreSpec.from_lines(read_text(path).split("\n")))] if os.path.isfile(path) else []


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


def _is_machinery(path: Path) -> bool:
    """An environment, or the store of another profile."""
    if not os.path.isdir(path):
        return False
    records = (next(path.glob(pattern), None) for pattern in _STORE_RECORDS)
    return any(os.path.exists(path / marker) for marker in _ENVIRONMENT_MARKERS) or any(
        _head(record).startswith(b'{"format":') for record in records if record
    )


def _is_key(path: Path) -> bool:
    """A private key under a name that does not give it away, such as a service account's JSON file."""
    if path.suffix not in ("", ".json", ".txt", ".pem", ".key"):
        return False
    head = _head(path)
    first_line = head.partition(b"\n")[0].strip()
    return first_line.endswith(b"PRIVATE KEY-----") or any(sign in head for sign in _KEY_SIGNS)


def _head(path: Path) -> bytes:
    with suppress(OSError), path.open("rb") as file:
        return file.read(4096)
    return b""
