"""Copying data into a Dataset artifact."""

import pkgutil
import re
import shutil
import sys
import tempfile
from contextlib import chdir, nullcontext
from pathlib import Path

from tuneline.errors import InputError
from tuneline.jobs.data import Data
from tuneline.kubeflow.steps.context import Artifact, Step
from tuneline.runtime.staging import extract_snapshot
from tuneline.settings import load_settings
from tuneline.store import Store

FUNCTION = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*")


def load_dataset(step: Step, source: str, dataset: Artifact) -> tuple[str]:
    folder = Path(dataset.path).absolute()
    shutil.rmtree(folder, ignore_errors=True)  # A retry must not inherit half a copy.
    folder.mkdir(parents=True)
    if FUNCTION.fullmatch(source):
        _call_loader(source, folder, step.code)
    elif (found := Data(source).download()).is_file():
        shutil.copyfile(found, folder / found.name)
        dataset.metadata["file"] = found.name
    elif folder.resolve().is_relative_to(found.resolve()):
        raise InputError(f"{source} holds this run's own outputs. Keep the data in a folder of its own.")
    else:
        shutil.copytree(found, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)

    sizes = [path.stat().st_size for path in folder.rglob("*") if path.is_file()]
    if not sizes:
        raise InputError(
            f"{source} gave no file. Name a file, a folder or a bucket prefix that holds the data."
        )
    fingerprint = dataset.metadata["fingerprint"] = Data(folder).fingerprint()
    print(
        f"Loaded {len(sizes)} file{'s' * (len(sizes) > 1)}, {sum(sizes):,} bytes; fingerprint {fingerprint[:12]}."
    )
    return (fingerprint,)


def _call_loader(name: str, folder: Path, code: str) -> None:
    with tempfile.TemporaryDirectory() as project:
        if code:
            extract_snapshot(Store.open(load_settings()), code, Path(project))
        with chdir(project) if code else nullcontext():
            sys.path[:0] = [str(Path.cwd()), str(Path.cwd() / "src")]
            try:
                loader = pkgutil.resolve_name(name)
            except (ImportError, AttributeError) as error:
                raise InputError(
                    f"Cannot load {name}: {error}. Keep it in the project that `code` names, or install it "
                    "where the step runs."
                ) from None
            loader(folder)
