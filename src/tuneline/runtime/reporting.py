"""`tuneline.report`. It prints, so it works the same under tuneline, under Katib and under neither."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from tuneline.errors import InputError

_NAME = re.compile(r"[^\W\d][\w./|-]{0,127}")
_collected: ContextVar[list[dict[str, Any]] | None] = ContextVar("collected", default=None)


def in_task() -> bool:
    return "TUNELINE_TASK_INDEX" in os.environ


def as_number(value: Any) -> float | None:
    """A Python, NumPy, JAX or PyTorch scalar as a float; None for anything else."""
    if isinstance(value, str | bytes) or not hasattr(value, "__float__"):
        return None
    try:
        return float(value)
    except (TypeError, ValueError, RuntimeError, OverflowError):
        return None


def check_metric_name(name: str) -> str:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise InputError(
            f"{name!r} cannot be a metric's name. Start with a letter, and use letters, digits and _ - . /"
        )
    return name


@contextmanager
def collecting() -> Iterator[list[dict[str, Any]]]:
    """Gather reports instead of printing them, since values that JAX is tracing are not numbers yet."""
    reports: list[dict[str, Any]] = []
    token = _collected.set(reports)
    try:
        yield reports
    finally:
        _collected.reset(token)


def report(**metrics: Any) -> None:
    """Record one step's metrics, as in `report(val_loss=0.31, accuracy=0.9)`."""
    if (collected := _collected.get()) is not None:
        collected.append({check_metric_name(name): value for name, value in metrics.items()})
        return
    pairs = []
    for name, value in metrics.items():
        if (number := as_number(value)) is None:
            raise InputError(f"The metric {name} is {value!r:.80}. Report a single number.")
        pairs.append(f"{check_metric_name(name)}={number!r}")
    # The prefix parts the first name from an unfinished progress bar. In a task the line must reach the
    # log even while the user's code redirects `sys.stdout`.
    stream = sys.__stdout__ if in_task() and sys.__stdout__ else sys.stdout
    stream.write(f"[tuneline] {' '.join(pairs)}\n")
    stream.flush()
