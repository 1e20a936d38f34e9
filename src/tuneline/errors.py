"""The exceptions that tuneline raises. Each message names the cause and the fix."""

import difflib
import importlib
import os
from collections.abc import Iterable
from types import ModuleType
from typing import Any


class TunelineError(Exception):
    """The base of them all. `reason` is a stable code, and `exit_code` is what the command line returns."""

    reason = "Error"
    exit_code = 1

    def __init__(self, message: str, *, reason: str | None = None) -> None:
        super().__init__(message)
        self.reason = reason or self.reason


class InputError(TunelineError, ValueError):
    """An argument or a file is wrong. Nothing was started."""

    reason = "InvalidInput"
    exit_code = 2


class NotFound(InputError):
    """No run, model or stored object has that name."""

    reason = "NotFound"


class SetupError(TunelineError):
    """The machine, the store or the cluster cannot do what was asked."""

    reason = "Setup"
    exit_code = 2


class StoreError(SetupError):
    """The store could not be read or written."""

    reason = "StoreUnavailable"


class WaitTimeout(TunelineError, TimeoutError):
    """The caller's wait ran out. The work goes on."""

    reason = "WaitTimeout"
    exit_code = 3


class TaskFailed(TunelineError):
    """A task ended without a value, and without an exception of its own to raise again."""

    reason = "TaskFailed"


class BatchError(TunelineError):
    """Some tasks failed. `failures` maps an index to its exception; `results` has the other values."""

    reason = "TasksFailed"
    failures: dict[int, BaseException]
    results: dict[int, Any]


class ExperimentFailed(TunelineError):
    """An experiment failed, was cancelled or has no usable trial. `result` holds what it learnt."""

    reason = "ExperimentFailed"
    result: Any


def nearest(word: str, known: Iterable[str]) -> str | None:
    """The known word that `word` may be a slip for."""
    return next(iter(difflib.get_close_matches(word, list(known), n=1)), None)


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Return ` Did you mean 'x'?` for the nearest known word, or nothing if none is near."""
    return "" if (meant := nearest(word, known)) is None else f" Did you mean {meant!r}?"


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if module == "keras" and str(error.name).startswith("tensorflow"):
            raise SetupError(
                "Keras looks for TensorFlow. Set KERAS_BACKEND=jax before it is imported."
            ) from None
        fix = f'In a clone of tuneline, run: pip install ".[{extra}]"'
        if "TUNELINE_SITE" in os.environ:  # A pod that brought tuneline along.
            fix = f'Add "tuneline[{extra}]" to requirements.'
        raise SetupError(f"{purpose} needs {error.name}. {fix}", reason="MissingExtra") from None
