"""What a report is of, and where it goes."""

import os
from pathlib import Path

from tuneline.errors import InputError
from tuneline.jobs.handles import Handle
from tuneline.runs import attach
from tuneline.tuning.engines.choice import open_tracker
from tuneline.tuning.experiment_handle import ExperimentHandle
from tuneline.tuning.lookup import run_in
from tuneline.tuning.result import Result

Subject = Handle | Result | str  # Text is a run's id or name.


def handle_of(subject: Subject) -> Handle:
    if isinstance(subject, Result):
        return ExperimentHandle(run_in(subject.folder), subject.folder, open_tracker)
    return subject if isinstance(subject, Handle) else attach(subject)


def output_path(target: object) -> Path:
    """Where a report goes, with its folder made."""
    if not isinstance(target, str | os.PathLike):
        raise InputError(f"A report cannot be written to {target!r}. Give a path.")
    path = Path(target).absolute()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another path.") from None
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the report's own name.")
    return path
