"""Keras callbacks. `ReportAndResume` is all that a trial needs; the other two are its halves."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

from tuneline.checkpoints import Checkpoints, positive
from tuneline.durations import Duration
from tuneline.errors import SetupError, import_extra
from tuneline.runtime import channel, keras_fit, keras_step
from tuneline.runtime.reporting import before_waiting, in_task, may_pause_later, report

__all__ = ["Checkpoint", "ReportAndResume", "ReportMetrics"]

if TYPE_CHECKING:
    import keras
else:
    keras = import_extra("keras", "train", "A Keras callback")

Logs = dict[str, Any] | None


@dataclass
class _Fits:
    """How far one attempt at a task has got. It may fit several times."""

    begun: int = 0
    epochs: int = 0


class _Last(keras.callbacks.Callback):  # type: ignore[misc]
    """Runs after the other callbacks, so that they have all seen an epoch when a trial pauses at it."""

    _callbacks: Sequence[Any] = ()

    def set_model(self, model: Any) -> None:
        super().set_model(model)
        self._callbacks = keras_fit.move_last(self)

    def _epochs_done(self) -> int:
        history = getattr(self.model, "history", None)  # A loop of the user's own has none.
        return max(map(len, history.history.values()), default=0) if history else 0


class ReportMetrics(_Last):
    """Reports each epoch's metrics, leaving out those that are not one number.

    The step is the number of epochs that are done. It counts on through a task's later fits.
    """

    _earlier = 0

    def on_train_begin(self, logs: Logs = None) -> None:
        super().on_train_begin(logs)
        self._earlier = _fits().epochs if in_task() else 0

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        metrics = {name: value for name, value in (logs or {}).items() if _is_number(value)}
        metrics["step"] = _fits().epochs = max(epoch + 1, self._earlier + self._epochs_done())
        with ExitStack() as stack:
            for each in self._callbacks:
                if isinstance(each, Checkpoint):
                    stack.enter_context(each._ready_to_pause())
            report(**metrics)

    def on_train_end(self, logs: Logs = None) -> None:
        super().on_train_end(logs)
        # A fit that was restored whole has reported nothing.
        _fits().epochs = max(_fits().epochs, self._earlier + self._epochs_done())


class Checkpoint(_Last):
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
        super().on_train_begin(logs)
        if (directory := self._directory) is None:
            return
        if keras.backend.backend() != "jax":
            raise SetupError("Checkpoint needs Keras on JAX. Set KERAS_BACKEND=jax before importing Keras.")
        if not self._chosen:
            _fits().begun += 1
            directory /= f"fit-{_fits().begun}"
        self._checkpoints.close()  # Keras tells no callback of a fit that raised.
        self._checkpoints = self._open(directory).__enter__()
        self._step, self._resumed, self.model._initial_epoch = 0, None, None
        if self._checkpoints.latest is not None:
            self._restore()

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        self._epoch = epoch
        notes = self._checkpoints.notes
        if self._resumed and notes.get("begun", notes["batch"]):
            # Again, since Keras has just reset the metrics, and a schedule may have moved the learning rate.
            self._assign(self._resumed)
            if notes["batch"]:
                self._skip(notes["batch"])
        self._resumed = None

    def on_train_batch_begin(self, batch: int, logs: Logs = None) -> None:
        # Not `self.model`, which copies the state back from the training step whenever it is read.
        steps = self._model.steps_per_execution
        if batch == 0 or steps == 1:  # Batches that are fused cannot be skipped one by one.
            scheduled = batch == 0 and self._every is not None and self._epoch % self._every == 0
            if self._checkpoints.due(self._step) or scheduled:
                self._save(self._epoch, batch, begun=True)
        self._step += steps
        # Now, since the other callbacks come first at the next batch, and a host may be lost within them.
        self._checkpoints._note_progress(self._step)

    def on_train_end(self, logs: Logs = None) -> None:
        super().on_train_end(logs)
        if self._directory is None:
            return
        # A task that may yet be paused must not run this fit again.
        if self._chosen or self._every or self._checkpoints.used or may_pause_later():
            self._save(self.params["epochs"], 0)
        self._checkpoints.close()
        self.model._initial_epoch = None

    @contextmanager
    def _ready_to_pause(self) -> Iterator[None]:
        """At the end of an epoch: a report within it that may pause the trial saves first."""

        def save() -> None:
            self._save(self.params["epochs"] if self.model.stop_training else self._epoch + 1, 0)
            self._checkpoints.wait()

        before_waiting.append(save)
        try:
            yield
        except SystemExit:
            self._checkpoints.close()  # Its worker may go on to another trial.
            raise
        finally:
            before_waiting.remove(save)

    def _save(self, epoch: int, batch: int, *, begun: bool = False) -> None:
        history = {name: [*map(float, values)] for name, values in self._history().items()}
        self._checkpoints.notes = {
            "epoch": epoch,
            "batch": batch,
            "begun": begun,
            "history": history,
            "epochs": self.model.history.epoch,
            "callbacks": keras_fit.memories(self._callbacks),
        }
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
        self.model.history.epoch = list(notes.get("epochs", []))
        self.model._initial_epoch = notes["epoch"]  # What Keras's own BackupAndRestore sets.
        keras_fit.recall(self._callbacks, notes.get("callbacks", {}))
        keras_fit.skip_shuffles(self._epochs_done())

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


class ReportAndResume(ReportMetrics, Checkpoint):
    """Reports each epoch, saves before a search may pause the trial and on SIGTERM, and resumes.

        model.fit(x, y, validation_data=validation, epochs=50, callbacks=[ReportAndResume()])

    It takes `Checkpoint`'s arguments, and also keeps the weights that `EarlyStopping` holds back.
    Trials that differ only in learning rate, weight decay and dropout share one compiled training step.
    """

    def set_model(self, model: Any) -> None:
        super().set_model(model)
        keras_step.share_step(model)  # Outside a task too, so that a trial repeats exactly there.

    def _state(self) -> dict[str, Any]:
        state = super()._state()
        for name, stopper in self._stoppers().items():
            # Before its first epoch it has none, but a checkpoint's shape must be known to restore it.
            state[name] = stopper.best_weights or self.model.get_weights()
        return state

    def _assign(self, state: dict[str, Any]) -> None:
        super()._assign(state)
        for name, stopper in self._stoppers().items():
            watched = self._checkpoints.notes["epoch"] > stopper.start_from_epoch
            stopper.best_weights = state[name] if watched else None

    def _stoppers(self) -> dict[str, Any]:
        stoppers = [each for each in self._callbacks if getattr(each, "restore_best_weights", False)]
        return {f"best_{number}": stopper for number, stopper in enumerate(stoppers)}


def _fits() -> _Fits:
    return _fits_of(os.environ.get("TUNELINE_OUTPUT_DIR"), os.environ.get(channel.VARIABLE))


@lru_cache(maxsize=1)
def _fits_of(*attempt: str | None) -> _Fits:
    return _Fits()


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) or getattr(value, "shape", None) == ()
