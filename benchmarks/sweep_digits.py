"""One search of a Keras classifier for handwritten digits, by Optuna or by tuneline.

    python sweep_digits.py optuna CASE SEED TRIALS
    python sweep_digits.py tuneline CASE SEED SECONDS GOAL

It reads `digits.npz`, and prints the lowest validation loss of any epoch, the trials and the epochs run.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

os.environ["KERAS_BACKEND"] = "jax"

import keras
import numpy as np

BATCH = 128
# A list is a choice, and a tuple is a range and whether its scale is logarithmic.
SMALL = {"lr": (1e-5, 1e-1, True), "weight_decay": (1e-4, 1.0, True), "units": [64, 128, 256]}
WIDE = SMALL | {"depth": [1, 2, 3], "dropout": (0.0, 0.7, False), "input_dropout": (0.0, 0.5, False)}
CASES: dict[str, tuple[int, dict[str, Any]]] = {"short": (20, SMALL), "long": (50, WIDE)}  # With the epochs.


def build(units: int, depth: int = 2, dropout: float = 0, input_dropout: float = 0) -> keras.Model:
    keras.utils.set_random_seed(0)
    layers = [keras.Input((64,))]
    if input_dropout:
        layers.append(keras.layers.Dropout(input_dropout))
    for _ in range(depth):
        layers.append(keras.layers.Dense(units, "relu"))
        if dropout:
            layers.append(keras.layers.Dropout(dropout))
    return keras.Sequential([*layers, keras.layers.Dense(10, "softmax")])


def fit(data: str, epochs: int, callback: Any, lr: float, weight_decay: float, **shape: Any) -> None:
    digits, model = np.load(data), build(**shape)
    model.compile(keras.optimizers.AdamW(lr, weight_decay), "sparse_categorical_crossentropy")
    whole = len(digits["y"]) // BATCH * BATCH  # A smaller last batch would be compiled too.
    model.fit(
        digits["x"][:whole],
        digits["y"][:whole],
        validation_data=(digits["val_x"], digits["val_y"]),
        validation_batch_size=len(digits["val_y"]),
        batch_size=BATCH,
        epochs=epochs,
        callbacks=[callback],
        verbose=0,
    )


def with_optuna(case: str, seed: int, trials: int) -> tuple[float, int, int]:
    """Its defaults, which are TPE and the median pruner, in two threads."""
    import optuna

    epochs, space = CASES[case]
    losses = []

    def objective(trial: optuna.Trial) -> float:
        own = []

        def report(epoch: int, logs: dict[str, float]) -> None:
            own.append(logs["val_loss"])
            losses.append(own[-1])
            trial.report(own[-1], epoch)
            if trial.should_prune():
                raise optuna.TrialPruned

        params = {
            name: trial.suggest_categorical(name, values)
            if isinstance(values, list)
            else trial.suggest_float(name, *values[:2], log=values[2])
            for name, values in space.items()
        }
        fit("digits.npz", epochs, keras.callbacks.LambdaCallback(on_epoch_end=report), **params)
        return min(own)

    optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed)).optimize(objective, trials, n_jobs=2)
    return float(np.nanmin(losses)), trials, len(losses)


def train(data: str, epochs: int, **params: Any) -> None:
    from tuneline.keras import ReportAndResume

    fit(data, epochs, ReportAndResume(), **params)


def with_tuneline(case: str, seed: int, seconds: float, goal: float) -> tuple[float, int, int]:
    """The goal only ends the search. Like Optuna's threads, its two workers go from trial to trial."""
    import tuneline

    epochs, space = CASES[case]
    typed = {
        name: tuneline.Choice(values)
        if isinstance(values, list)
        else tuneline.Float(*values[:2], log=values[2])
        for name, values in space.items()
    }
    result = tuneline.tune(
        train,
        typed,
        fixed={"data": tuneline.Data(Path("digits.npz")), "epochs": epochs},
        minimize="val_loss",
        trial_steps=epochs,
        max_duration=seconds,
        goal=goal,
        seed=seed,
        max_concurrent=2,
        reuse_workers=True,
    )
    return result.objective.value, len(result.trials), sum(trial.steps for trial in result.trials)


if __name__ == "__main__":
    way, case, *numbers = sys.argv[1:]
    search = {"optuna": with_optuna, "tuneline": with_tuneline}[way]
    print(json.dumps(search(case, *map(json.loads, numbers))))
