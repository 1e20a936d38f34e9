"""`auto` and halving with several objectives, and with constraints."""

import math

import pytest
from search_simulator import Simulation, Trainer, minimizing

from tuneline import Float
from tuneline.records import Constraint, Objective
from tuneline.tuning.algorithms.base import Fate

SPACE = {"x": Float(0, 1), "y": Float(0, 1), "z": Float(0, 1)}
COST = [Objective(name="cost", direction="minimize")]
STEPS = 16


def waste(point):
    return math.hypot(point["y"] - 0.8, point["z"] - 0.2)


def trainer(steps=1, **options):
    """`x` trades the loss against the cost."""
    return Trainer(
        lambda point: [point["x"] + waste(point) + 1 / step for step in range(1, steps + 1)],
        also=lambda point: {"cost": [1 - point["x"] + waste(point)] * steps},
        **options,
    )


@pytest.mark.parametrize("seed", range(2))
def test_it_spreads_its_trials_along_the_front(seed):
    ran = Simulation(minimizing(SPACE, other_objectives=COST, max_trials=40), trainer(), seed).run()
    thirds = {min(int(3 * trial.point["x"]), 2) for trial in ran.trials if waste(trial.point) < 0.05}
    assert thirds == {0, 1, 2}


@pytest.mark.parametrize("seed", range(2))
def test_it_finds_the_best_of_a_small_feasible_region(seed):
    limit = [Constraint(name="cost", relation="<=", bound=0.3)]
    ran = Simulation(minimizing(SPACE, constraints=limit, max_trials=45), trainer(), seed).run()
    assert min(trial.loss for trial in ran.trials if trial.also["cost"][0] <= 0.3) < 1.7 + 0.1


def test_halving_finishes_trials_from_both_ends_and_a_new_driver_agrees():
    spec = minimizing(SPACE, other_objectives=COST, trial_steps=STEPS, max_total_steps=130)
    whole, broken = (Simulation(spec, trainer(STEPS), death=death).run() for death in (0, 0.1))
    finished = [trial.point["x"] for trial in whole.trials if trial.fate is Fate.FINISHED]
    assert min(finished) < 0.3 and max(finished) > 0.7
    assert broken.proposals == whole.proposals and whole.spent <= 130


@pytest.mark.parametrize("algorithm", ["auto", "random"])
@pytest.mark.parametrize("saves", [True, False])
def test_halving_finishes_the_best_feasible_trial(algorithm, saves):
    limit = [Constraint(name="cost", relation="<=", bound=0.7)]
    spec = minimizing(SPACE, algorithm, constraints=limit, trial_steps=STEPS, max_total_steps=100)
    ran = Simulation(spec, trainer(STEPS, saves=saves), workers=3).run()
    feasible = [trial for trial in ran.trials if trial.also["cost"][0] <= 0.7]
    assert min(feasible, key=lambda trial: trial.loss).fate is Fate.FINISHED
