import math
from itertools import combinations

import pytest
from search_simulator import Simulation, Trainer, minimizing

from tuneline import Choice, Float, Int
from tuneline.tuning.algorithms.base import Fate, Reading

SQUARE = {"x": Float(0, 1), "y": Float(0, 1)}


def bowl(point):
    return math.hypot(point["x"] - 0.8, point["y"] - 0.2)


def search(space, loss, count, seed=0):
    return Simulation(minimizing(space, max_trials=count), Trainer(lambda point: [loss(point)]), seed).run()


def winner(ran):
    return min((trial for trial in ran.trials if trial.loss is not None), key=lambda trial: trial.loss)


@pytest.mark.parametrize("seed", range(3))
def test_it_finds_the_best_of_integers_choices_and_logs(seed):
    space = {
        "kind": Choice(["a", "b", None, "d"]),
        "batch": Choice([256, 16, 64, 32, 128]),
        "layers": Int(1, 6),
        "rate": Float(1e-6, 1, log=True),
    }

    def loss(point):
        gaps = math.log2(point["batch"] / 32), point["layers"] - 5, math.log10(point["rate"]) + 4
        return (point["kind"] is not None) * 3 + sum(gap**2 for gap in gaps)

    best = winner(search(space, loss, 45, seed)).point
    assert (best["kind"], best["batch"], best["layers"]) == (None, 32, 5) and 5e-5 < best["rate"] < 2e-4


@pytest.mark.parametrize(("scale", "shift"), [(1e-300, 0), (1e300, 0), (1, -1e6)])
def test_the_size_of_the_losses_does_not_matter(scale, shift):
    assert bowl(winner(search(SQUARE, lambda point: bowl(point) ** 2 * scale + shift, 30)).point) < 0.03


def test_a_trial_that_blows_up_does_not_blind_it():
    assert winner(search(SQUARE, lambda point: 1e308 if point["x"] < 0.4 else bowl(point), 30)).loss < 0.05


def test_while_all_trials_are_alike_it_keeps_looking():
    ran = search(SQUARE, lambda point: bowl(point) if bowl(point) < 0.15 else math.nan, 60)
    assert winner(ran).loss < 0.05


def test_a_region_that_crashes_late_is_left_behind():
    def losses(point):
        curve = [point["x"] + point["y"] + 1 / step for step in range(1, 17)]
        return [*curve[:1], MemoryError()] if point["x"] < 0.3 else curve

    spec = minimizing(SQUARE, trial_steps=16, min_trial_steps=2, max_trials=60)
    ran = Simulation(spec, Trainer(losses)).run()
    assert sum(trial.fate is Fate.FAILED for trial in ran.trials[30:]) <= 8
    assert min(trial.loss for trial in ran.trials if trial.fate is Fate.FINISHED) < 0.45


def test_it_follows_what_is_best_at_the_end_and_not_at_the_start():
    def losses(point):
        return [(point["x"] - 0.2 - 0.3 * math.log(step, 16)) ** 2 + 1 / step for step in range(1, 17)]

    ran = Simulation(minimizing({"x": Float(0, 1)}, trial_steps=16, max_trials=60), Trainer(losses)).run()
    late = sorted(trial.point["x"] for trial in ran.trials[30:])
    assert late[len(late) // 2] > 0.3


@pytest.mark.parametrize("seed", range(3))
def test_running_trials_keep_the_next_ones_away(seed):
    ran = search(SQUARE, bowl, 9, seed)
    ran.spec = minimizing(SQUARE, max_trials=99)
    ran.replay()
    points = [ran.algorithm.ask().point for _ in range(7)][::3]  # The most thorough turns.
    assert min(math.dist(a.values(), b.values()) for a, b in combinations(points, 2)) > 0.03


def test_a_preempted_trial_that_is_still_running_teaches_nothing():
    def next_points(preempted):
        spec = minimizing(SQUARE, trial_steps=48, max_trials=12)
        ran = Simulation(spec, Trainer(lambda point: [bowl(point) + 1 / step for step in range(1, 49)])).run()
        ran.spec = minimizing(SQUARE, trial_steps=48, max_trials=99)
        ran.replay()
        running = ran.algorithm.ask()
        if preempted:
            ran.algorithm.tell(running.trial, Fate.INTERRUPTED, Reading(((1, 50.0),), 50.0, 1, True))
        return [ran.algorithm.ask() for _ in range(3)]

    assert next_points(True) == next_points(False)


def test_it_does_not_dwell_where_the_objective_is_flat():
    space = {name: Float(0, 1) for name in "abcd"}
    ran = search(space, lambda point: max(math.dist(point.values(), [0.3] * 4), 0.2), 50)
    assert 1 <= sum(trial.loss == 0.2 for trial in ran.trials) <= 15
