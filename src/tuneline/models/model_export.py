"""Copying a version's files out of the store, whole or not at all."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from tuneline.errors import InputError, SetupError, TunelineError
from tuneline.files import PARTIAL, sync_path, walk
from tuneline.settings import refuse_password
from tuneline.store import Store

Fetch = Callable[[Path], None]  # Puts all the files in a folder, or raises.
INCOMPLETE = "TUNELINE_INCOMPLETE"  # A bucket cannot rename, so this is there until the last file is.


def export_files(store: Store, fetch: Fetch, target: str, overwrite: bool) -> str:
    """Returns where they are."""
    target = target.removeprefix("file://")
    if not target or "\0" in target:
        raise InputError(f"A model cannot be exported to {target!r}. Give a folder or a bucket URL.")
    is_bucket = "://" in target
    place = target.rstrip("/") if is_bucket else os.path.realpath(os.path.expanduser(target))
    own = os.path.realpath(store.folder) if store.folder else store.url
    if f"{own}/".startswith(f"{place.rstrip('/')}/") or place.startswith(f"{own}/"):
        raise InputError(f"{target} holds the store, or lies in it. Export to a folder of its own.")
    if is_bucket:
        refuse_password(place, "The target")
        _to_bucket(fetch, Store(place, endpoint=store.endpoint, region=store.region), overwrite)
    else:
        try:
            _to_folder(fetch, Path(place), overwrite)
        except OSError as error:
            raise SetupError(f"Cannot export to {target}: {error.strerror}. Choose another folder.") from None
    return place


def _to_folder(fetch: Fetch, target: Path, overwrite: bool) -> None:
    if target.is_file():
        raise InputError(f"{target} is a file. Give a folder.")
    if Path.cwd().is_relative_to(target):
        raise InputError(f"An export replaces its folder, and you are in {target}. Give a folder of its own.")
    taken = target.exists() and any(target.iterdir())
    if taken and not overwrite:
        raise _taken(str(target))
    new, old = (target.with_name(f".{secrets.token_hex(8)}{PARTIAL}") for _ in range(2))
    try:
        fetch(new)
        for name in walk(new):
            sync_path(new / name)
        if taken:
            target.rename(old)
        new.rename(target)
        sync_path(target.parent)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        for spare in (new, old):
            shutil.rmtree(spare, ignore_errors=True)


def _to_bucket(fetch: Fetch, target: Store, overwrite: bool) -> None:
    there = target.list("")
    if there and INCOMPLETE not in there and not overwrite:
        raise _taken(target.url)
    whole = [] if INCOMPLETE in there else there
    with tempfile.TemporaryDirectory() as scratch:
        new, old = Path(scratch, "new"), Path(scratch, "old")
        fetch(new)
        names = [name for name in walk(new) if not name.endswith("/")]
        replaced = sorted({*names} & {*whole})
        for name in replaced:
            target.download(name, old / name)
        target.put(INCOMPLETE, b"")
        try:
            for name in names:
                target.put(name, new / name)
        except BaseException:
            with suppress(TunelineError):  # The mark stays if this fails too.
                for name in replaced:
                    target.put(name, old / name)
                _delete_all_but(target, whole)
            raise
    _delete_all_but(target, names)


def _delete_all_but(bucket: Store, kept: list[str]) -> None:
    for name in [*set(bucket.list("")) - {INCOMPLETE, *kept}, INCOMPLETE]:
        bucket.delete(name)


def _taken(target: str) -> InputError:
    return InputError(
        f"{target} is not empty. Give a new folder, or --overwrite to replace all that it holds.",
        reason="AlreadyExists",
    )
