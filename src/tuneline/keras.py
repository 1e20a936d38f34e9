"""Keras callbacks: report each epoch's metrics, and resume from a checkpoint."""

import os
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from tuneline.checkpoints import Checkpoints, positive
from tuneline.durations import Duration
from tuneline.errors import SetupError, import_extra
from tuneline.runtime.reporting import report

__all__ = ["Checkpoint", "ReportMetrics"]

if TYPE_CHECKING:
    import keras
else:
    keras = import_extra("keras", "train", "A Keras callback")

Logs = dict[str, Any] | None
_fits: Counter[str | None] = Counter()


class ReportMetrics(keras.callbacks.Callback):  # type: ignore[misc]
    """Calls `tuneline.report` with each epoch's metrics, leaving out those that are not one number."""

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        report(**{name: value for name, value in (logs or {}).items() if _is_number(value)})


class Checkpoint(keras.callbacks.Callback):  # type: ignore[misc]
    """Saves weights, optimiser, history and the place in the epoch, and resumes `fit` from them.

    `directory` defaults to the task's checkpoint folder; outside a task the callback then does nothing. It
    saves every `every` epochs if that is given, and otherwise every `interval`, so a short fit saves nothing.
    On SIGTERM it saves and exits. The number of devices and hosts may differ when it resumes.
    """

    def __init__(
        self,
        directory: str | os.PathLike[str] | None = None,
        *,
        every: int | None = None,
        interval: Duration = 60,
        keep: int = 2,
    ) -> None:
        super().__init__()
        self._every = every if every is None else positive(every, "every")
        self._open = partial(Checkpoints, interval=interval if every is None else "5200w", keep=keep)
        self._checkpoints = self._open(directory)
        self._directory, self._chosen = self._checkpoints.directory, directory is not None
        self._step = self._epoch = 0
        self._resumed: dict[str, Any] | None = None

    def on_train_begin(self, logs: Logs = None) -> None:
        if (directory := self._directory) is None:
            return
        if keras.backend.backend() != "jax":
            raise SetupError("Checkpoint needs Keras on JAX. Set KERAS_BACKEND=jax before importing Keras.")
        if not self._chosen:
            # A task may fit several times, and each fit must find its own checkpoints.
            attempt = os.environ.get("TUNELINE_OUTPUT_DIR")
            _fits[attempt] += 1
            directory /= f"fit-{_fits[attempt]}"
        self._checkpoints.close()  # Keras tells no callback of a fit that raised.
        self._checkpoints = self._open(directory).__enter__()
        self._step, self._resumed, self.model._initial_epoch = 0, None, None
        if self._checkpoints.latest is not None:
            self._restore()

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        self._epoch = epoch
        if self._resumed and (done := self._checkpoints.notes["batch"]):
            self._assign(self._resumed)  # Again, since Keras has just reset the metrics.
            self._skip(done)
        self._resumed = None

    def on_train_batch_begin(self, batch: int, logs: Logs = None) -> None:
        # Not `self.model`, which copies the state back from the training step whenever it is read.
        steps = self._model.steps_per_execution
        if batch == 0 or steps == 1:  # Batches that are fused cannot be skipped one by one.
            scheduled = batch == 0 and self._every is not None and self._epoch % self._every == 0
            if self._checkpoints.due(self._step) or scheduled:
                self._save(self._epoch, batch)
        self._step += steps

    def on_train_end(self, logs: Logs = None) -> None:
        if self._directory is None:
            return
        if self._chosen or self._every or self._checkpoints.used:
            self._save(self.params["epochs"], 0)
        self._checkpoints.close()
        self.model._initial_epoch = None

    def _save(self, epoch: int, batch: int) -> None:
        history = {name: [*map(float, values)] for name, values in self._history().items()}
        self._checkpoints.notes = {"epoch": epoch, "batch": batch, "history": history}
        self._checkpoints.save(self._step, self._state())

    def _history(self) -> dict[str, list[float]]:
        history = self.model.history.history
        return {name: values for name, values in history.items() if all(map(_is_number, values))}

    def _restore(self) -> None:
        if not self.model.optimizer.built:
            self.model.optimizer.build(self.model.trainable_variables)
        self._step, self._resumed = self._checkpoints.restore(self._state())
        self._assign(self._resumed)
        notes = self._checkpoints.notes
        self._step -= notes["batch"]  # Skipped batches are counted as they pass.
        self.model.history.history.update(notes["history"])
        self.model._initial_epoch = notes["epoch"]  # What Keras's own BackupAndRestore sets.

    def _skip(self, batches: int) -> None:
        """Draw the batches that the restored state has seen, without training on them."""
        model = self.model
        train = model.train_function

        def draw(state: Any, iterator: Iterator[Any]) -> tuple[Logs, Any]:
            nonlocal batches
            batches -= 1
            if not batches:
                model.train_function = train
            next(iterator)
            return {}, state

        model.train_function = draw

    def _variables(self) -> dict[str, Any]:
        # By position: the names that Keras makes up depend on what else the process has built.
        model = self.model
        groups = {
            "trainable": model.trainable_variables,
            "other": model.non_trainable_variables,
            "optimizer": model.optimizer.variables,
            "metric": model.metrics_variables,
        }
        return {f"{name}_{i}": variable for name, group in groups.items() for i, variable in enumerate(group)}

    def _state(self) -> dict[str, Any]:
        return {name: variable.value for name, variable in self._variables().items()}

    def _assign(self, state: dict[str, Any]) -> None:
        for name, variable in self._variables().items():
            variable.assign(state[name])


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) or getattr(value, "shape", None) == ()
