"""Random search of a learning rate, two trials at a time, with tuneline and with Optuna."""

import json
import sys
from collections.abc import Callable
from typing import Any


def with_tuneline(train: Callable[[float], Any] | str, trials: int, **mode: Any) -> list[float]:
    import tuneline

    space = {"lr": tuneline.Float(1e-4, 1e-1, log=True)}
    search = {"algorithm": "random", "seed": 0, "max_trials": trials, "max_concurrent": 2}
    return [
        trial.metrics["loss"]
        for trial in tuneline.tune(train, space, minimize="loss", **search, **mode).trials
    ]


def with_optuna(train: Callable[[float], float], trials: int) -> list[float]:
    import optuna

    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    study.optimize(lambda trial: train(trial.suggest_float("lr", 1e-4, 1e-1, log=True)), trials, n_jobs=2)
    return [trial.value for trial in study.trials]


def report(losses: list[float]) -> None:
    print(json.dumps(losses))


if __name__ == "__main__":  # Given as `module:function`, the trainer is not imported by this process.
    report(with_tuneline(sys.argv[1], int(sys.argv[2]), reuse_workers=True))
