"""Keras trainers whose every piece of state matters: dropout, shuffling, Adam, and other callbacks."""

import json
import os
import signal
from pathlib import Path

import keras
import numpy as np

from tuneline.keras import Checkpoint, ReportAndResume, ReportMetrics

X = np.random.default_rng(0).normal(size=(32, 4)).astype("float32")


def build(lr, decay=None, dropout=0.2):
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dropout(dropout), keras.layers.Dense(1)])
    model.compile(keras.optimizers.Adam(lr, weight_decay=decay), "mse")
    return model


def fit(model, epochs, *callbacks):
    seen = keras.callbacks.LambdaCallback(on_epoch_end=lambda epoch, _: print(f"ran {epoch + 1} of {epochs}"))
    history = model.fit(X, X.sum(1), batch_size=8, epochs=epochs, verbose=0, callbacks=[*callbacks, seen])
    return {
        "epochs": history.epoch,
        "loss": history.history["loss"],
        "kernel": model.weights[0].numpy().tolist(),
    }


def keep(outcome):
    folder = Path(os.environ.get("TUNELINE_CHECKPOINT_DIR", "."))
    saved = sorted(folder.glob("fit-*/*"), key=lambda path: (path.parent, int(path.name)))
    print("holds", *(path.relative_to(folder) for path in saved))
    Path(os.environ.get("TUNELINE_OUTPUT_DIR", "."), "outcome.json").write_text(json.dumps(outcome))


def two_fits(lr):
    """A warm-up of one epoch, and then a fit in which no epoch counts as better than its first."""
    model = build(lr)
    fit(model, 1, ReportAndResume(keep=9))
    others = [
        keras.callbacks.LearningRateScheduler(lambda _, rate: rate * 0.9),
        keras.callbacks.ReduceLROnPlateau("loss", patience=2, min_delta=1e9),
        keras.callbacks.EarlyStopping("loss", patience=5, min_delta=1e9, restore_best_weights=True),
    ]
    keep(fit(model, 7, ReportAndResume(keep=9), *others) | {"rate": float(model.optimizer.learning_rate)})


def two_callbacks(lr):
    keep(fit(build(lr), 8, ReportMetrics(), Checkpoint(keep=9)))


def regularized(strength):
    loss = fit(build(0.1, 4 * strength, strength), 2, ReportAndResume())["loss"][-1]
    return {"loss": loss, "programs": len(os.listdir(os.environ["JAX_COMPILATION_CACHE_DIR"]))}


def preempted(lr):
    """In a task it gets SIGTERM once, in the middle of the third epoch."""

    class Warn(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs=None):
            if logs and "TUNELINE_RUN_ID" in os.environ and int(self.model.optimizer.iterations) == 10:
                signal.raise_signal(signal.SIGTERM)

    schedule = keras.callbacks.LearningRateScheduler(lambda _, rate: rate * 0.5)
    keep(fit(build(lr), 4, ReportAndResume(keep=9), schedule, Warn()))
