"""Copying data into a Dataset artifact."""

import pkgutil
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from tuneline.errors import InputError
from tuneline.jobs.data import Data
from tuneline.jobs.trainers import is_function
from tuneline.kubeflow.steps.context import Artifact, Step


def load_dataset(step: Step, source: str, dataset: Artifact) -> tuple[str]:
    folder = Path(dataset.path).absolute()
    shutil.rmtree(folder, ignore_errors=True)  # A retry must not inherit half a copy.
    folder.mkdir(parents=True)
    if is_function(source):
        with step.project():
            _call_loader(source, folder)
    elif file := _copy(source, folder):
        dataset.metadata["file"] = file

    sizes = [path.stat().st_size for path in folder.rglob("*") if path.is_file()]
    if not sizes:
        raise InputError(f"{source} gave no file. Name a path, a bucket URL, or a function that writes data.")
    fingerprint = dataset.metadata["fingerprint"] = Data(folder).fingerprint()
    files = "1 file" if len(sizes) == 1 else f"{len(sizes):,} files"
    print(f"Loaded {files} of {sum(sizes):,} bytes, with the fingerprint {fingerprint[:12]}.")
    return (fingerprint,)


def _copy(source: str, folder: Path) -> str | None:
    """Fill the folder, and return the file's name if the source is one file."""
    data = Data(source)
    if data.path and folder.resolve().is_relative_to(data.path.resolve()):
        raise InputError(f"{source} holds this run's own outputs. Keep the data in a folder of its own.")
    # Beside the artifact, so that a download is moved into place and not copied.
    with tempfile.TemporaryDirectory(dir=folder.parent) as cache:
        found = data.download(cache)
        place: Any = shutil.copyfile if data.path else shutil.move
        if not found.is_dir():
            place(found, folder / found.name)
            return found.name
        shutil.copytree(found, folder, dirs_exist_ok=True, copy_function=place)
        folder.chmod(0o755)  # It has just taken the source's mode, which may be read-only.
    return None


def _call_loader(name: str, folder: Path) -> None:
    sys.path[:0] = [str(Path.cwd()), str(Path.cwd() / "src")]
    try:
        loader = pkgutil.resolve_name(name)
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"Cannot load {name}: {error}. Keep it in the project, or install it where the step runs."
        ) from None
    loader(folder)
