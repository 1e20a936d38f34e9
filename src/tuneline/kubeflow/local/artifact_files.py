"""The files of artifacts. On a server they are in a bucket, from which each step gets a copy."""

import os
import shutil
from pathlib import Path
from typing import Self

from tuneline.errors import InputError
from tuneline.kubeflow.compile.pipeline_spec import Node


def importable(uri: str) -> str:
    """The path that a `dsl.importer` names."""
    if not os.path.exists(path := uri.removeprefix("file://")):
        raise InputError(f"It imports {uri!r}, which is not on this machine. Give a path, or set kfp_host.")
    return os.path.abspath(path)


def copy(source: str, target: str) -> None:
    """An artifact need not have any files."""
    if os.path.isdir(source):
        shutil.copytree(source, target, dirs_exist_ok=True)
    elif os.path.exists(source):
        shutil.copy(source, target)


class InputCopies:
    """What a step does to these reaches neither the other steps nor an imported file."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._originals: dict[str, str] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def of(self, records: list[Node]) -> list[Node]:
        return [record | {"uri": self._copied(record["uri"])} for record in records]

    def to_originals(self, text: str) -> str:
        """A step may hand on an input's URI, which must outlast the copy."""
        for path, original in self._originals.items():
            text = text.replace(path, original)
        return text

    def _copied(self, uri: str) -> str:
        # An imported folder may hold the store, and so the place of its copy.
        if not os.path.exists(uri) or self._folder.resolve().is_relative_to(Path(uri).resolve()):
            return uri
        path = self._folder / str(len(self._originals)) / Path(uri).name
        path.parent.mkdir(parents=True)
        copy(uri, str(path))
        self._originals[str(path)] = uri
        return str(path)
