"""Two objectives: an LCBench model's error, and the seconds that it takes to train."""

from functools import partial

import numpy as np
import optuna
from search_peers import distributions_of
from search_simulator import Simulation, Trainer, minimizing

from tuneline.records import Objective

TRIALS = 50


def hypervolume(task, outcomes):
    """The area that they beat below the medians of random points, as a share of what all those beat."""
    corner = np.median(task.random_outcomes, axis=0)

    def area(points):
        errors, seconds = np.minimum(sorted(map(tuple, points)), corner).T
        return np.diff(errors, append=corner[0]) @ (corner[1] - np.minimum.accumulate(seconds))

    return area(outcomes) / area(task.random_outcomes)


def ours(task, seed):
    others = [Objective(name="seconds", direction="minimize")]
    trainer = Trainer(
        lambda point: task.error_and_seconds(point)[:1],
        reports=False,
        also=lambda point: {"seconds": task.error_and_seconds(point)[1:]},
    )
    ran = Simulation(minimizing(task.space, other_objectives=others, max_trials=TRIALS), trainer, seed).run()
    return [task.error_and_seconds(trial.point) for trial in ran.trials]


def _optuna(sampler, task, seed):
    study = optuna.create_study(directions=["minimize"] * 2, sampler=sampler(seed=seed))
    for _ in range(TRIALS):
        trial = study.ask(distributions_of(task.space))
        study.tell(trial, task.error_and_seconds(trial.params))
    return [trial.values for trial in study.trials]


PEERS = {
    "Optuna TPE": partial(_optuna, optuna.samplers.TPESampler),
    # With its default population of 50, all these trials would be random.
    "Optuna NSGA-II, population 10": partial(
        _optuna, partial(optuna.samplers.NSGAIISampler, population_size=10)
    ),
}
