"""Which slices are alive, and waiting until enough are."""

import logging
import math
import re
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, wait
from functools import partial
from typing import Any, TypeVar

import jax
import numpy

from tuneline.durations import Duration, seconds, spell
from tuneline.errors import InputError, WaitTimeout

T = TypeVar("T")
Slices = Mapping[int, Sequence[Any]]

CHECK_TIMEOUT = 120.0
_SLICE_DOWN = re.compile(r"\b(DATA_LOSS|DEADLINE_EXCEEDED|NOT_FOUND|INTERNAL)\b")
_log = logging.getLogger("tuneline")


def is_error_due_to_slice_down(error: BaseException) -> bool:
    """Whether this is one of the runtime errors by which Pathways reports a lost slice."""
    return isinstance(error, jax.errors.JaxRuntimeError) and bool(_SLICE_DOWN.search(str(error)))


def get_slice_to_devices(devices: Iterable[Any] | None = None) -> dict[int, list[Any]]:
    """Group devices, by default all of JAX's, by slice. Those that name no slice are in slice 0."""
    slices: dict[int, list[Any]] = {}
    for device in jax.devices() if devices is None else devices:
        slices.setdefault(getattr(device, "slice_index", 0), []).append(device)
    return dict(sorted(slices.items()))


class SliceHealthChecker(ABC):
    """A check in two halves, so that all slices are tried at once. It is used again and again."""

    slice_to_devices: Slices

    def __init__(self, slice_to_devices: Slices | None = None) -> None:
        super().__init__()
        if slice_to_devices is None:  # The subclass has its own, perhaps as a property, or needs none.
            return
        if not isinstance(slice_to_devices, Mapping):
            kind = type(slice_to_devices).__name__
            raise InputError(
                f"slice_to_devices is of type {kind}. Give a dict, as get_slice_to_devices() does."
            )
        self.slice_to_devices = slice_to_devices

    @abstractmethod
    def dispatch(self) -> None:
        """Start checking every slice, and return without waiting."""

    @abstractmethod
    def validate(self) -> set[int]:
        """Wait for the check that was dispatched, and return the indices of the live slices."""


class DefaultSliceHealthChecker(SliceHealthChecker):
    """Doubles a number on every device.

    A slice that is lost, or gives no answer within `timeout`, is inactive. A wrong answer raises
    `ValueError`, and any other error propagates.
    """

    def __init__(self, slice_to_devices: Slices | None = None, *, timeout: Duration = 30) -> None:
        super().__init__(get_slice_to_devices() if slice_to_devices is None else slice_to_devices)
        self._timeout = seconds(timeout, "timeout")
        self._probes: dict[int, tuple[Future[Any], float]] = {}

    def compute(self, index: int, numbers: Any) -> Any:
        """Double `numbers`, one on each device of a slice. Override this to inject faults."""
        mesh = jax.sharding.Mesh(numpy.array(self.slice_to_devices[index]), ("devices",))
        spread = jax.NamedSharding(mesh, jax.P("devices"))  # type: ignore[no-untyped-call]
        placed = jax.device_put(numbers, spread)
        return jax.device_get(placed + placed)

    def dispatch(self) -> None:
        for index in self.slice_to_devices:
            # A slice that hangs keeps its one thread, and its deadline, until it answers.
            if index not in self._probes or self._probes[index][0].done():
                probe = _in_background(partial(self.compute, index, self._numbers(index)))
                self._probes[index] = probe, time.monotonic() + self._timeout

    def validate(self) -> set[int]:
        return {index for index in self._probes if self._alive(index)}

    def _numbers(self, index: int) -> Any:
        return numpy.arange(1, len(self.slice_to_devices[index]) + 1, dtype=numpy.int32)

    def _alive(self, index: int) -> bool:
        probe, deadline = self._probes[index]
        if not wait([probe], max(0, deadline - time.monotonic())).done:
            _log.warning("Slice %s has not answered in %s, and counts as lost.", index, spell(self._timeout))
            return False
        if (error := probe.exception()) and is_error_due_to_slice_down(error):
            return False
        answer, right = probe.result(), 2 * self._numbers(index)
        if not numpy.array_equal(answer, right):
            raise ValueError(f"Slice {index} computed {answer} in place of {right}. Replace its machines.")
        return True


def get_active_slice_indices(
    slice_to_devices: Slices | None = None,
    checker: SliceHealthChecker | None = None,
    *,
    timeout: Duration = CHECK_TIMEOUT,
) -> set[int]:
    """Check once. A checker that has not returned within `timeout` raises `TimeoutError`."""
    chosen, limit = checker or DefaultSliceHealthChecker(slice_to_devices), seconds(timeout, "timeout")

    def check() -> set[int]:
        chosen.dispatch()
        return set(chosen.validate())

    outcome = _in_background(check)
    if not wait([outcome], limit).done:
        raise WaitTimeout(f"The slice health check hung for {spell(limit)}. Check the workers' logs.")
    return outcome.result()


def wait_for_slices(
    slice_count: int,
    poll_interval: Duration = 10,
    timeout: Duration | None = None,
    slice_to_devices: Slices | None = None,
    checker: SliceHealthChecker | None = None,
) -> set[int]:
    """Return all the live slices, once there are at least `slice_count`, or raise `TimeoutError`."""
    interval = 0.0 if poll_interval == 0 else seconds(poll_interval, "poll_interval")
    limit = math.inf if timeout is None else seconds(timeout, "timeout")
    checker = checker or DefaultSliceHealthChecker(slice_to_devices)
    if known := slice_to_devices or slices_of(checker):
        require_slices(slice_count, known, "slice_count")
    deadline, told = time.monotonic() + limit, None
    while True:
        started = time.monotonic()
        # A check that starts just before the deadline still gets a moment to answer.
        patience = min(CHECK_TIMEOUT, max(deadline - started, 1.0))
        active = get_active_slice_indices(checker=checker, timeout=patience)
        if len(active) >= slice_count:
            return active
        state = f"{len(active)} of the {slice_count} slices needed are active: {sorted(active)}"
        if (now := time.monotonic()) >= deadline:
            raise WaitTimeout(f"After {spell(limit)}, {state}. Wait longer, or ask for fewer.")
        if active != told:
            _log.warning("Waiting: %s.", state)
            told = active
        time.sleep(max(0, min(started + interval, deadline) - now))


def slices_of(checker: SliceHealthChecker | None) -> Slices | None:
    return getattr(checker, "slice_to_devices", None)


def require_slices(count: int, slices: Slices, name: str) -> None:
    if not isinstance(count, int) or not 1 <= count <= len(slices):
        raise InputError(f"{name} is {count!r}. Give a number from 1 to {len(slices)}, the number of slices.")


def _in_background(function: Callable[[], T]) -> Future[T]:
    """Not an executor's thread, which Python would wait for at exit even if it hangs."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="tuneline-slice-check", daemon=True).start()
    return future
