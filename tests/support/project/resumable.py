"""A script that trains a little with Keras: `resumable.py DIRECTORY [STEP AT WHICH SIGTERM COMES]`."""

import json
import signal
import sys

import keras
import numpy as np

from tuneline.keras import Checkpoint, ReportMetrics


def train(*callbacks):
    keras.utils.set_random_seed(0)
    x = np.random.default_rng(0).normal(size=(32, 4)).astype("float32")
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dropout(0.2), keras.layers.Dense(1)])
    model.compile(keras.optimizers.Adam(0.05), "mse")
    history = model.fit(
        x, x.sum(1), batch_size=8, epochs=3, shuffle=False, verbose=0, callbacks=list(callbacks)
    )
    return [*history.history["loss"], *model.get_weights()[0].ravel().tolist()]


class Warn(keras.callbacks.Callback):
    steps = 0

    def on_train_batch_end(self, batch, logs=None):
        self.steps += 1
        if self.steps == int(sys.argv[2]):
            signal.raise_signal(signal.SIGTERM)


if __name__ == "__main__":
    keras.distribution.set_distribution(keras.distribution.DataParallel())
    if sys.argv[2:]:
        train(Checkpoint(sys.argv[1]), Warn())
    else:
        unbroken = train(Checkpoint())
        idle = "orbax.checkpoint" not in sys.modules
        resumed = train(Checkpoint(sys.argv[1]), ReportMetrics())
        print(json.dumps({"unbroken": unbroken, "idle": idle, "resumed": resumed}))
