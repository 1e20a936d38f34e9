"""Run a function again, on the slices that are left, whenever one is lost or comes back."""

import functools
import logging
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from typing import Any, ParamSpec, TypeVar

import jax

from tuneline.durations import Duration, seconds
from tuneline.elastic import health
from tuneline.errors import InputError, TunelineError

P = ParamSpec("P")
T = TypeVar("T")
RetryPolicy = Callable[[int, Exception], bool]

_MOST_FALSE_ALARMS = 3
_log = logging.getLogger("tuneline")


class ElasticRuntimeError(TunelineError, RuntimeError):
    """The retry policy gave up. The last attempt's error is the cause."""

    reason = "ElasticRetriesExhausted"


class ScaleUpSignalError(TunelineError):
    """Raise this at a safe point, after a checkpoint, to start again on more slices."""

    reason = "ScaleUp"

    def __init__(self, message: str = "More slices are available.") -> None:
        super().__init__(message)


@dataclass(frozen=True)
class ElasticRetryLimit:
    """A retry policy that allows `max_attempts` attempts in all."""

    max_attempts: int

    def __post_init__(self) -> None:
        if not isinstance(self.max_attempts, int) or self.max_attempts < 1:
            raise InputError(f"The retry limit is {self.max_attempts!r}. It counts attempts: give 1 or more.")

    def __call__(self, attempt: int, error: Exception) -> bool:
        return attempt < self.max_attempts


class Manager:
    """Knows which slices the current attempt runs on, and which others have come back.

    The slices are `slice_to_devices`, else those of `devices`, else the checker's, else all of JAX's.
    """

    def __init__(
        self,
        devices: Iterable[Any] | None = None,
        *,
        slice_to_devices: health.Slices | None = None,
        checker: health.SliceHealthChecker | None = None,
    ) -> None:
        known = slice_to_devices or (health.slices_of(checker) if devices is None else None)
        self.slice_to_devices = known or health.get_slice_to_devices(devices)
        self.checker = checker or health.DefaultSliceHealthChecker(self.slice_to_devices)
        self.active_slice_indices = self._check()
        self.available_inactive_slices: set[int] = set()

    @property
    def total_slice_count(self) -> int:
        return len(self.slice_to_devices)

    @property
    def active_slice_count(self) -> int:
        return len(self.active_slice_indices)

    @property
    def active_devices(self) -> list[Any]:
        """The devices to build this attempt's mesh from."""
        return [device for i in sorted(self.active_slice_indices) for device in self.slice_to_devices[i]]

    @property
    def default_device(self) -> Any:
        if not self.active_slice_indices:
            raise ElasticRuntimeError("No slice is active. Wait for one with wait_for_slices.")
        return self.active_devices[0]

    def scale_by_active_slices(self, value: float) -> float:
        """The active slices' share of `value`. An int stays one, and must divide evenly."""
        if not isinstance(value, int):
            return value * self.active_slice_count / self.total_slice_count
        share, rest = divmod(value * self.active_slice_count, self.total_slice_count)
        if rest:
            raise InputError(f"{value} cannot be shared evenly. Give a multiple of {self.total_slice_count}.")
        return share

    def elastic_retry(
        self,
        max_retries: int | None = None,
        minimum_slice_count: int | None = None,
        poll_interval: Duration = 10,
        timeout: Duration | None = None,
        pre_callback: Callable[[], object] | None = None,
        on_elastic_event_callback: Callable[[], object] | None = None,
        retry_policy: RetryPolicy | None = None,
    ) -> Callable[[Callable[P, T]], Callable[P, T]]:
        """Decorate a function that restores its own state, so that it outlives lost slices.

        An attempt waits up to `timeout` for `minimum_slice_count` slices (by default all), then calls
        `pre_callback` and the function. A lost slice or `ScaleUpSignalError` deletes every JAX array, calls
        `on_elastic_event_callback`, and asks `retry_policy(attempt, error)`, counting from 1. `max_retries=n`
        is `ElasticRetryLimit(n)`; with neither there is no limit.
        """
        if max_retries is not None and retry_policy is not None:
            raise InputError("Give max_retries or retry_policy, not both.")
        policy = retry_policy if max_retries is None else ElasticRetryLimit(max_retries)
        minimum = self.total_slice_count if minimum_slice_count is None else minimum_slice_count
        health.require_slices(minimum, self.slice_to_devices, "minimum_slice_count")
        interval = seconds(poll_interval or 0.01, "poll_interval")

        def decorate(function: Callable[P, T]) -> Callable[P, T]:
            @functools.wraps(function)
            def retrying(*args: P.args, **kwargs: P.kwargs) -> T:
                false_alarms, attempts = 0, count(1)
                while True:
                    attempt = next(attempts)
                    self.active_slice_indices = health.wait_for_slices(
                        minimum, interval, timeout, self.slice_to_devices, self.checker
                    )
                    try:
                        with self._monitor(interval), jax.default_device(self.default_device):
                            if pre_callback:
                                pre_callback()
                            return function(*args, **kwargs)
                    except (jax.errors.JaxRuntimeError, ScaleUpSignalError) as error:
                        if not (
                            isinstance(error, ScaleUpSignalError) or health.is_error_due_to_slice_down(error)
                        ):
                            raise
                        false_alarms = false_alarms + 1 if self._is_false_alarm(error) else 0
                        if policy is None and false_alarms >= _MOST_FALSE_ALARMS:
                            error.add_note(f"Raised {false_alarms} times in a row with no slice lost.")
                            raise
                        _clean_up()
                        if on_elastic_event_callback:
                            on_elastic_event_callback()
                        if policy is not None and not policy(attempt, error):
                            message = f"The retry policy gave up after attempt {attempt}: {error}"
                            raise ElasticRuntimeError(message) from error
                        _log.warning("Attempt %d ended, and another follows: %s", attempt, error)

            return retrying

        return decorate

    def _check(self) -> set[int]:
        return health.get_active_slice_indices(checker=self.checker)

    def _is_false_alarm(self, error: Exception) -> bool:
        """Only DATA_LOSS is sure. A bug in the program is INTERNAL too, and would be retried for ever."""
        sure = isinstance(error, ScaleUpSignalError) or "DATA_LOSS" in str(error)
        return not sure and self.active_slice_indices <= self._check()

    @contextmanager
    def _monitor(self, interval: float) -> Iterator[None]:
        done = threading.Event()

        def watch() -> None:
            while self.active_slice_count < self.total_slice_count and not done.wait(interval):
                try:
                    self.available_inactive_slices = self._check() - self.active_slice_indices
                except Exception as error:
                    _log.warning("Could not check for slices that came back: %s", error)

        thread = threading.Thread(target=watch, name="tuneline-slice-monitor", daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()  # Its check must not meet the clean-up, or the next attempt's check.
            self.available_inactive_slices = set()


def _clean_up() -> None:
    """Drop all that may point at a lost device."""
    with suppress(RuntimeError, ValueError):  # No trace is running.
        jax.profiler.stop_trace()  # type: ignore[no-untyped-call]
    jax.clear_caches()  # type: ignore[no-untyped-call]
    for array in jax.live_arrays():  # type: ignore[no-untyped-call]
        array.delete()
