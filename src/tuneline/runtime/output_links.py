"""Links among a task's outputs in a folder store, which must outlast the folders that they lead to."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from tuneline.files import PARTIAL, Skipped, names_below


def settle_links(outputs: Path, skipped: Skipped) -> None:
    """Make a link within the outputs relative, and replace any other by a copy of what it leads to."""
    try:
        if outputs.is_symlink():
            _replace_by_copy(outputs, skipped)
        home = Path(os.path.realpath(outputs))
        for parent, folders, files in os.walk(home):
            for link in (path for name in (*folders, *files) if (path := Path(parent, name)).is_symlink()):
                target = Path(os.path.realpath(link))
                if not os.path.exists(target) or link.is_relative_to(target):
                    continue
                if not target.is_relative_to(home):
                    _replace_by_copy(link, skipped)
                elif os.readlink(link) != (relative := os.path.relpath(target, parent)):
                    link.unlink()
                    link.symlink_to(relative)
    except OSError as error:
        skipped(f"{error.filename} could not be copied for a link to it: {error.strerror}.")
    names_below(outputs, skipped)  # For what is left that leads nowhere.


def _replace_by_copy(link: Path, skipped: Skipped) -> None:
    copy = link.with_name(f".{os.urandom(8).hex()}{PARTIAL}")
    if link.is_file():
        shutil.copy(link, copy)
    elif link.is_dir():
        names = names_below(link, skipped)
        copy.mkdir()
        for name in names:
            (copy / os.path.dirname(name)).mkdir(parents=True, exist_ok=True)
            if not name.endswith("/"):
                shutil.copy(link / name, copy / name)
    else:
        return
    with suppress(FileNotFoundError, IsADirectoryError):  # Another host was first.
        link.unlink()
    copy.rename(link)
