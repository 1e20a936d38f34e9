"""Where Experiments come from: a file, standard input, YAML text, or a shipped name."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

from tuneline.errors import InputError, NotFound, did_you_mean
from tuneline.text import MAX_FILE_BYTES, read_text
from tuneline.tuning.experiment.yaml_reader import Document, read_documents

Source = str | os.PathLike[str]


@dataclass(frozen=True)
class Shipped:
    """A template, a ready Experiment or a trial template. Its first line is a comment that describes it."""

    name: str
    kind: str
    file: Traversable

    @property
    def text(self) -> str:
        return self.file.read_text(encoding="utf-8")

    @property
    def summary(self) -> str:
        return self.text.partition("\n")[0].strip("{}#- ")

    def load(self, values: Mapping[str, Any]) -> list[Document]:
        return _parse(self.text, self.file.name, values, is_template=self.file.name.endswith(".j2"))


def shipped() -> list[Shipped]:
    templates = resources.files("tuneline.templates")
    ready = resources.files("tuneline.katib_experiments")
    return [
        Shipped(file.name.partition(".")[0], kind, file)
        for kind, folder in (("template", templates), ("experiment", ready), ("trial", templates / "trials"))
        for file in sorted(folder.iterdir(), key=lambda file: file.name)
        if file.name.endswith((".yaml", ".j2")) and not file.name.startswith("_")
    ]


def load(source: Source, values: Mapping[str, Any]) -> list[Document]:
    """A source's documents. A `.j2` file is a template, as are standard input and text if given values."""
    name = os.fspath(source)
    if name == "-":
        return _parse(read_text(name), title(source), values, is_template=bool(values))
    if "\n" in name:
        if len(name) > MAX_FILE_BYTES:
            raise InputError("The Experiment is larger than 1 MiB. Keep data out of it.", reason="TooLarge")
        return _parse(name, title(source), values, is_template=bool(values))
    if os.path.exists(name) and not os.path.isdir(name):
        return _parse(read_text(name), name, values, name.lower().endswith(".j2"), Path(name).parent)
    return _find(name).load(values)


def _parse(
    text: str, file: str, values: Mapping[str, Any], is_template: bool, folder: Path | None = None
) -> list[Document]:
    if is_template:
        from tuneline.tuning.experiment.sandbox import render_template

        return render_template(text, file, values, lambda wanted: _included(wanted, folder))
    if values:
        raise InputError(
            f"{file} is plain YAML, so these variables are unused: {', '.join(values)}. "
            "To make it a template, end its name in .j2."
        )
    return read_documents(text, file)


def title(source: Source) -> str:
    """What messages call a source."""
    name = os.fspath(source)
    return "<stdin>" if name == "-" else "<text>" if "\n" in name else name


def _find(name: str) -> Shipped:
    experiments = [each for each in shipped() if each.kind != "trial"]
    for each in experiments:
        if name in (each.name, each.file.name):
            return each
    if os.path.isdir(name):
        raise InputError(f"{name} is a folder. Name an Experiment's file.")
    hint = did_you_mean(name, [each.name for each in experiments]) or " See: tuneline templates list"
    raise NotFound(f"There is no file or shipped template named {name!r}.{hint}")


def _included(name: str, folder: Path | None) -> str | None:
    """Only templates can be included, so that one cannot print a key file that lies beside it."""
    if not name.endswith(".j2") or Path(name).is_absolute() or ".." in Path(name).parts:
        return None
    if folder and (path := (folder / name).resolve()).is_file() and path.suffix == ".j2":
        return read_text(path)
    ours = resources.files("tuneline.templates") / name
    return ours.read_text(encoding="utf-8") if ours.is_file() else None
