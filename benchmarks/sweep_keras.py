"""The benchmark's Keras model, and one sweep of it: `python sweep_keras.py WAY TRIALS`."""

import os
import sys

os.environ["KERAS_BACKEND"] = "jax"

import keras
import numpy as np

X = np.random.default_rng(0).normal(size=(500, 10)).astype("float32")
Y = X.sum(axis=1, keepdims=True)
FIT = {"epochs": 10, "batch_size": 32, "verbose": 0}


def build(lr: float) -> keras.Model:
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((10,)), keras.layers.Dense(64, "relu"), keras.layers.Dense(1)])
    model.compile(keras.optimizers.Adam(lr), "mse")
    return model


def train(lr: float) -> float:
    return float(build(lr).fit(X, Y, **FIT).history["loss"][-1])


def with_keras_tuner(trials: int) -> list[float]:
    import keras_tuner

    tuner = keras_tuner.RandomSearch(
        lambda hp: build(hp.Float("lr", 1e-4, 1e-1, sampling="log")), "loss", max_trials=trials, seed=0
    )
    tuner.search(X, Y, **FIT)
    return [trial.score for trial in tuner.oracle.trials.values()]


if __name__ == "__main__":
    from sweep_ways import report, with_optuna, with_tuneline

    way, trials = sys.argv[1], int(sys.argv[2])
    if way == "kerastuner":
        report(with_keras_tuner(trials))
    elif way == "optuna":
        report(with_optuna(train, trials))
    else:
        report(with_tuneline(train, trials, reuse_workers=way == "reuse"))
