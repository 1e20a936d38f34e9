"""Why a task did not find a file that is there on the user's side."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from tuneline.records import Origin

_COMPLAINT = re.compile(
    r"no such file|not ?found|no module named|n[o']t (exist|find|open|load|locate|read|be found)"
    r"|(unable|failed) to (find|open|load|read)|missing",
    re.IGNORECASE,
)
_QUOTED = re.compile(r"""['"`‘]([^'"`’]+)['"`’]""")  # noqa: RUF001 - as coreutils quotes
_AS_DATA = "Pass it as tuneline.Data(...)"


def explain_missing(text: str, origin: Origin, root: Path, cwd: Path, *, at_home: bool) -> str | None:
    """A sentence about the file that a failure's `text` complains of, if the snapshot is the cause.

    `root` is the task's copy of the project. `at_home` says that this machine submitted it.
    """
    for line in filter(_COMPLAINT.search, reversed(text.splitlines())):
        for name in _names(line):
            path = Path(os.path.normpath(cwd / name))
            if not os.path.exists(path) and (sentence := _explain(name, path, origin, root, cwd, at_home)):
                return sentence
    return None


def _names(line: str) -> Iterator[str]:
    for name in _QUOTED.findall(line):
        if "No module named" in line:
            module = name.replace(".", "/")
            yield from (f"{folder}{module}{end}" for folder in ("", "src/") for end in (".py", ""))
        yield name
    yield from filter(None, (word.strip("'\"`()[],;:").rstrip(".") for word in re.split(r"[\s=]", line)))


def _explain(name: str, path: Path, origin: Origin, root: Path, cwd: Path, at_home: bool) -> str | None:
    theirs = os.path.normpath(Path(origin.folder, os.path.relpath(path, root)))
    is_there = at_home and os.path.exists(theirs)
    if path.is_relative_to(root):
        for place in (path, *path.parents):
            if why := origin.left_out.get(os.path.relpath(place, root)):
                is_the_cause = is_there or not at_home or not os.path.exists(place)
                shown = os.path.relpath(place, cwd)
                return why.explain([shown]) if is_the_cause else None
        if is_there and os.path.splitext(name)[1]:
            return (
                f"{theirs} is not in the snapshot that tasks run in, which was taken when the run was "
                f"submitted. Submit again, with include={os.path.relpath(path, cwd)!r} if git ignores it."
            )
    elif is_there or (not at_home and ".." in Path(name).parts):
        return (
            f"{name} is outside the project {origin.folder}, and tasks run in a snapshot of that alone. "
            f"{_AS_DATA}, or give a code_dir that holds both."
        )
    elif not at_home and path.parts[:3] == Path(origin.folder).parts[:3]:
        return f"{name} is a path on the machine that submitted the run. {_AS_DATA}, or use a relative path."
    return None
