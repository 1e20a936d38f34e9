"""One search of a Keras classifier for handwritten digits, by Optuna or by tuneline.

    python sweep_digits.py optuna SEED TRIALS
    python sweep_digits.py tuneline SEED SECONDS GOAL

It reads `digits.npz`, and prints the lowest validation loss of any epoch, the trials and the epochs run.
"""

import json
import os
import sys
from pathlib import Path

os.environ["KERAS_BACKEND"] = "jax"

import keras
import numpy as np

EPOCHS, BATCH = 20, 128
RANGES = {"lr": (1e-5, 1e-1), "weight_decay": (1e-4, 1.0)}  # Both on a log scale.
UNITS = [64, 128, 256]


def fit(data: str, callback: keras.callbacks.Callback, lr: float, weight_decay: float, units: int) -> None:
    digits = np.load(data)
    keras.utils.set_random_seed(0)
    hidden = [keras.layers.Dense(units, "relu") for _ in range(2)]
    model = keras.Sequential([keras.Input((64,)), *hidden, keras.layers.Dense(10, "softmax")])
    model.compile(keras.optimizers.AdamW(lr, weight_decay), "sparse_categorical_crossentropy")
    whole = len(digits["y"]) // BATCH * BATCH  # A smaller last batch would be compiled too.
    model.fit(
        digits["x"][:whole],
        digits["y"][:whole],
        validation_data=(digits["val_x"], digits["val_y"]),
        validation_batch_size=len(digits["val_y"]),
        batch_size=BATCH,
        epochs=EPOCHS,
        callbacks=[callback],
        verbose=0,
    )


def with_optuna(seed: int, trials: int) -> tuple[float, int, int]:
    """Its defaults, which are TPE and the median pruner, in two threads."""
    import optuna

    losses = []

    def objective(trial: optuna.Trial) -> float:
        own = []

        def report(epoch: int, logs: dict[str, float]) -> None:
            own.append(logs["val_loss"])
            losses.append(own[-1])
            trial.report(own[-1], epoch)
            if trial.should_prune():
                raise optuna.TrialPruned

        params = {name: trial.suggest_float(name, *bounds, log=True) for name, bounds in RANGES.items()}
        params["units"] = trial.suggest_categorical("units", UNITS)
        fit("digits.npz", keras.callbacks.LambdaCallback(on_epoch_end=report), **params)
        return min(own)

    optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed)).optimize(objective, trials, n_jobs=2)
    return float(np.nanmin(losses)), trials, len(losses)


def train(data: str, lr: float, weight_decay: float, units: int) -> None:
    from tuneline.keras import ReportAndResume

    fit(data, ReportAndResume(), lr, weight_decay, units)


def with_tuneline(seed: int, seconds: float, goal: float) -> tuple[float, int, int]:
    """The goal only ends the search. Like Optuna's threads, its two workers go from trial to trial."""
    import tuneline

    ranges = {name: tuneline.Float(*bounds, log=True) for name, bounds in RANGES.items()}
    result = tuneline.tune(
        train,
        ranges | {"units": tuneline.Choice(UNITS)},
        fixed={"data": tuneline.Data(Path("digits.npz"))},
        minimize="val_loss",
        trial_steps=EPOCHS,
        max_duration=seconds,
        goal=goal,
        seed=seed,
        max_concurrent=2,
        reuse_workers=True,
    )
    return result.objective.value, len(result.trials), sum(trial.steps for trial in result.trials)


if __name__ == "__main__":
    way, *numbers = sys.argv[1:]
    print(json.dumps({"optuna": with_optuna, "tuneline": with_tuneline}[way](*map(json.loads, numbers))))
