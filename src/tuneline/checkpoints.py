"""Save and resume a JAX pytree with Orbax, on any number of devices and hosts.

JAX and Orbax load only when they are used: a short trial that never saves pays for neither.
"""

import os
import signal
import threading
import time
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

from tuneline.durations import Duration, seconds
from tuneline.errors import InputError, SetupError, import_extra
from tuneline.runtime.multihost.step_file import ProgressFile, latest_step
from tuneline.runtime.reporting import before_waiting

__all__ = ["Checkpoints"]

T = TypeVar("T")
_AGREE_SECONDS = 0.5
_MOST_STEPS_UNAGREED = 100


class Checkpoints:
    """The checkpoints of one training loop. Every host makes the same calls.

        with Checkpoints() as checkpoints:
            start, state = checkpoints.restore(state)
            for step in range(start, steps):
                state = train_step(state, batch(step))
                checkpoints.step(step + 1, state)

    `directory` defaults to the task's checkpoint folder; outside a task nothing is then saved. A checkpoint
    is due every `every` steps if that is given, and otherwise every `interval`. The last `keep` are kept.
    Before a `tuneline.report` that may pause the trial, the state that `step` was last given is saved whole.
    """

    def __init__(
        self,
        directory: str | os.PathLike[str] | None = None,
        *,
        every: int | None = None,
        interval: Duration = 60,
        keep: int = 2,
    ) -> None:
        self.directory = checkpoint_folder(directory)
        self.notes: dict[str, Any] = {}
        """JSON values that are saved and restored beside the state."""
        self._every = every if every is None else positive(every, "every")
        self._interval = seconds(interval, "interval")
        self._keep = positive(keep, "keep")
        self._cleanup = ExitStack()
        self._progress: ProgressFile | None = None
        self._warned = self._stopping = False
        self._saved_step = 0
        self._offered: tuple[int, Any] | None = None
        self._saved_at = self._agreed_at = time.monotonic()
        self._stride = self._countdown = 1

    def __enter__(self) -> Self:
        if self.directory is not None:
            self._progress = ProgressFile.open(self.directory, self._cleanup)
            before_waiting.append(self._before_pause)
            self._cleanup.callback(before_waiting.remove, self._before_pause)
            if threading.current_thread() is threading.main_thread():
                previous = signal.signal(signal.SIGTERM, self._warn)
                self._cleanup.callback(signal.signal, signal.SIGTERM, previous or signal.SIG_DFL)
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        self.close(wait=error_type is None or _hosts() == 1)  # A save cannot finish without a lost peer.

    def wait(self) -> None:
        """Return once the save that is under way is whole."""
        if manager := self.__dict__.get("_manager"):
            manager.wait_until_finished()

    def close(self, wait: bool = True) -> None:
        """Finish the save that is under way, and hand SIGTERM back, with one that is still unanswered."""
        with self._cleanup:
            if (manager := self.__dict__.pop("_manager", None)) and wait:
                manager.close()
        if self._warned or self._stopping:
            self._warned = self._stopping = False
            signal.raise_signal(signal.SIGTERM)

    @property
    def latest(self) -> int | None:
        """The step of the newest whole checkpoint."""
        return latest_step(self.directory) if self.directory else None

    @property
    def used(self) -> bool:
        """Whether this loop has saved or restored anything."""
        return self._saved_step > 0

    def restore(self, state: T) -> tuple[int, T]:
        """The newest checkpoint's step and state, laid out as `state` is; without one, `(0, state)`."""
        if (step := self.latest) is None:
            return 0, state
        import jax

        args = _orbax().args
        wanted = args.Composite(state=args.StandardRestore(_portable(state)), notes=args.JsonRestore())
        try:
            found = self._manager.restore(step, args=wanted)
        except (ValueError, KeyError) as error:
            raise InputError(
                f"The checkpoint {self.directory}/{step} does not fit this model: {str(error)[:400]}\n"
                "Give each model a directory of its own, or remove that one.",
                reason="CheckpointMismatch",
            ) from error
        self.notes, self._saved_step = found["notes"], step
        return step, jax.tree.map(_like, state, found["state"]["tree"])

    def step(self, step: int, state: Any) -> None:
        """Say that `step` steps are done. Saves when that is due; after SIGTERM, saves and exits."""
        self._offered = step, state
        if self.due(step):
            self.save(step, state)

    def due(self, step: int) -> bool:
        """The first half of `step`, for a loop whose state is costly to gather. If true, call `save`."""
        if self.directory is None:
            return False
        self._note_progress(step)
        late = self._every is None and time.monotonic() - self._saved_at >= self._interval
        self._stopping, late = self._agree(late) if _hosts() > 1 else (self._warned, late)
        return self._stopping or late or (self._every is not None and step % self._every == 0)

    def save(self, step: int, state: Any) -> None:
        """Start saving in the background. A step that is already saved is left as it is."""
        if self.directory is not None and step > self._saved_step:
            args = _orbax().args
            items = args.Composite(state=args.StandardSave(_portable(state)), notes=args.JsonSave(self.notes))
            self._manager.save(step, args=items)
            self._saved_step, self._saved_at = step, time.monotonic()
        if self._stopping:
            self.close()
            raise SystemExit(128 + signal.SIGTERM)

    def _note_progress(self, step: int) -> None:
        if self._progress:
            self._progress.write(step)

    def _before_pause(self) -> None:
        if self._offered and _hosts() == 1:  # Hosts save together, and only one of them may be reporting.
            self.save(*self._offered)
        self.wait()

    def _warn(self, *_: object) -> None:
        self._warned = True

    def _agree(self, late: bool) -> tuple[bool, bool]:
        """Whether any host is warned, and any late. Hosts must save at one step, but clocks differ."""
        self._countdown -= 1
        if self._countdown:
            return False, False
        import numpy
        from jax.experimental.multihost_utils import process_allgather

        # Asking stalls the devices, so the hosts also agree on how many steps to let pass.
        now = time.monotonic()
        mine = numpy.array([self._warned, late, (now - self._agreed_at) / self._stride], numpy.float32)
        warned, late, pace = process_allgather(mine).max(axis=0)
        fitting = int(_AGREE_SECONDS / max(pace, 1e-6))
        self._stride = self._countdown = max(1, min(fitting, 2 * self._stride, _MOST_STEPS_UNAGREED))
        self._agreed_at = now
        return bool(warned), bool(late)

    @cached_property
    def _manager(self) -> Any:
        orbax = _orbax()
        options = orbax.CheckpointManagerOptions(max_to_keep=self._keep, cleanup_tmp_directories=True)
        try:
            return orbax.CheckpointManager(self.directory, options=options)
        except OSError as error:
            raise SetupError(
                f"Cannot keep checkpoints in {self.directory}: {error.strerror}. Give a writable folder."
            ) from None


def checkpoint_folder(directory: str | os.PathLike[str] | None) -> Path | None:
    if directory is None:
        directory = os.environ.get("TUNELINE_CHECKPOINT_DIR") or None
    if "://" in str(directory):
        raise InputError(
            f"{directory} is a URL, and checkpoints need a folder. Mount it, or use the default."
        )
    return None if directory is None else Path(directory).absolute()


def positive(value: int, name: str) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or value < 1:
        raise InputError(f"{name} is {value!r}. Give a whole number of 1 or more.")
    return value


def _orbax() -> Any:
    return import_extra("orbax.checkpoint", "train", "A checkpoint")


def _hosts() -> int:
    import jax

    return int(jax.process_count())


def _is_key(leaf: Any) -> bool:
    import jax

    return isinstance(leaf, jax.Array) and jax.numpy.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _portable(state: Any) -> dict[str, Any]:
    """Among several hosts, Orbax refuses an array that is on one alone, such as a counter or a key."""
    import jax
    import numpy

    def convert(leaf: Any) -> Any:
        leaf = jax.random.key_data(leaf) if _is_key(leaf) else leaf
        if not isinstance(leaf, jax.Array) or _hosts() == 1:
            return leaf
        if leaf.is_fully_addressable:
            return numpy.asarray(leaf)
        try:
            _ = leaf.addressable_shards
        except ValueError:
            # With one device a host, JAX 0.10 cannot list the shards of an array fresh from `device_put`.
            return jax.jit(jax.numpy.copy, out_shardings=leaf.sharding)(leaf)
        return leaf

    return {"tree": jax.tree.map(convert, state)}


def _like(model: Any, leaf: Any) -> Any:
    """Undo `_portable`. An array that was free to move between devices stays free."""
    import jax

    if not isinstance(model, jax.Array):
        return leaf
    if model.is_fully_addressable:
        leaf = (
            jax.device_put(leaf, model.sharding) if model.committed else jax.device_put(jax.device_get(leaf))
        )
    return jax.random.wrap_key_data(leaf, impl=jax.random.key_impl(model)) if _is_key(model) else leaf
