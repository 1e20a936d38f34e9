"""`tuneline.report`: a line for people and for Katib, and in a task a record for the runner too."""

import functools
import math
import os
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, SupportsFloat

from tuneline.errors import InputError
from tuneline.runtime.channel import VARIABLE, Report, Sender

ENDED_EARLY = 143  # The exit code of a trial that was paused or stopped, as if by SIGTERM.

before_waiting: list[Callable[[], None]] = []
"""Called before a report that may pause the trial, so that a checkpoint can be made whole."""

_is_name = functools.lru_cache(1024)(re.compile(r"[^\W\d][\w./|-]{0,127}").fullmatch)
_collected: ContextVar[list[dict[str, Any]] | None] = ContextVar("collected", default=None)
_lock = threading.RLock()
_sender: Sender | None = None
_last_stamp = 0


def report(
    values: Mapping[str, SupportsFloat] | None = None,
    /,
    *,
    step: SupportsFloat | None = None,
    **metrics: SupportsFloat,
) -> None:
    """Record one step's metrics, as in `report(step=epoch, val_loss=0.31)`. Outside a task it only prints.

    Without `step`, each metric's reports are numbered from 1. A search may pause or stop the trial here, by
    raising `SystemExit`, so save a checkpoint before the call and not after it. `values` is a dict of
    metrics, for names such as `val/loss`.
    """
    if values is not None:
        if not isinstance(values, Mapping):
            raise InputError(f"report was given {values!r:.80} without a name. Write report(val_loss=...).")
        metrics = {**values, **metrics}
    given = metrics if step is None else {"step": step, **metrics}
    if (collected := _collected.get()) is not None:
        collected.append({check_metric_name(name): value for name, value in given.items()})
    else:
        deliver(given)


def deliver(given: Mapping[str, Any], position: int = 0) -> None:
    """Send and print a report, whose step is among its values. `position` is its task's, in a pack."""
    values = {}
    for name, value in given.items():
        if (number := as_number(value)) is None:
            raise InputError(f"The metric {name} is {value!r:.80}. Report a single number.")
        values[check_metric_name(name)] = number
    step = values.get("step")
    if step is not None:
        step = int(step) if step.is_integer() else step if math.isfinite(step) else None

    with _lock:
        sender = _connect()
        if sender is None:
            return _print(values, _for_katib() if "KATIB_TRIAL_NAME" in os.environ else "")
        late = not sender.go_on
        waits = not late and sender.must_wait(step, values)
        if late and _is_ending():  # From a `finally`, on the way out.
            sys.exit(ENDED_EARLY)
        for prepare in before_waiting if waits and sender.may_pause_at(step) else ():
            prepare()
        _print(values)
        with suppress(BrokenPipeError):  # The attempt is over, and this process outlives it.
            sender.send(Report(step, time.time(), values, waits, position, late))
        # `SystemExit` would end only this thread, or has been caught once already.
        if late or not (sender.go_on or threading.current_thread() is threading.main_thread()):
            os._exit(ENDED_EARLY)
    if not sender.go_on:
        sys.exit(ENDED_EARLY)


def _is_ending() -> bool:
    """Whether the `SystemExit` of an earlier report is still under way, or the process is tidying up."""
    error = sys.exception()
    while error and not isinstance(error, SystemExit):
        error = error.__context__
    return error is not None or not threading.main_thread().is_alive()


def ended_early() -> bool:
    """Whether this task has been told to pause or stop."""
    return _sender is not None and _sender.address == os.environ.get(VARIABLE) and not _sender.go_on


def may_pause_later() -> bool:
    """Whether a search may yet pause this task at a step that it reports."""
    with _lock:
        return (sender := _connect()) is not None and sender.may_pause_at(math.inf)


def in_task() -> bool:
    return "TUNELINE_TASK_INDEX" in os.environ


def as_number(value: Any) -> float | None:
    """A Python, NumPy, JAX or PyTorch scalar as a float; None for anything else."""
    if type(value) is float:
        return value
    if isinstance(value, (str, bytes)) or not hasattr(value, "__float__"):
        return None
    try:
        return float(value)
    except (TypeError, ValueError, RuntimeError, OverflowError):
        return None


def check_metric_name(name: str) -> str:
    if not isinstance(name, str) or not _is_name(name):
        raise InputError(
            f"{name!r} cannot be a metric's name. Start with a letter, and use letters, digits and _ - . /"
        )
    return name


@contextmanager
def collecting() -> Iterator[list[dict[str, Any]]]:
    """Gather reports instead of sending them, since values that JAX is tracing are not numbers yet."""
    reports: list[dict[str, Any]] = []
    token = _collected.set(reports)
    try:
        yield reports
    finally:
        _collected.reset(token)


def _connect() -> Sender | None:
    """The channel of the task that this process is running now. A reused worker runs one after another."""
    global _sender
    address = os.environ.get(VARIABLE)
    if _sender is not None and _sender.address != address:
        _sender.close()
        _sender = None
    if _sender is None and address:
        with suppress(OSError):  # In a container or on another machine, the printed line has to do.
            _sender = Sender(address)
    return _sender


def stamp(microseconds: int) -> str:
    """A time since the epoch, as Katib's collector reads it."""
    seconds, rest = divmod(microseconds, 10**6)
    return f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(seconds))}.{rest:06}Z"


def _for_katib() -> str:
    """Katib finds `latest` by a time that starts the line, where a progress bar may have left the cursor."""
    global _last_stamp
    _last_stamp = max(time.time_ns() // 1000, _last_stamp + 1)
    return f"\n{stamp(_last_stamp)} "


def _print(values: Mapping[str, float], start: str = "") -> None:
    # The prefix parts the first name from an unfinished progress bar. In a task the line must reach the
    # log even while the user's code redirects `sys.stdout`.
    stream = sys.stdout if sys.stdout is sys.__stdout__ or not in_task() else sys.__stdout__ or sys.stdout
    stream.write(f"{start}[tuneline] {' '.join([f'{name}={value!r}' for name, value in values.items()])}\n")
    stream.flush()


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()  # Another thread may have held it.


os.register_at_fork(after_in_child=_after_fork)
