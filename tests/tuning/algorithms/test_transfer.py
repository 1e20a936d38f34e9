"""What a search gains, and what it cannot lose, by a warm start."""

import math
from statistics import fmean

import pytest
from search_simulator import Simulation, Trainer, minimizing

from tuneline import Choice, Float

SPACE = {name: Float(0, 1) for name in "abcde"}
SEEDS = range(3)


def gap(point, shift=0.0):
    return math.dist([point.get(name, 0.2) for name in "abcde"], [0.8 + shift, 0.2, 0.9, 0.1 + shift, 0.2])


def search(loss, count, seed, space=SPACE, earlier=(), death=0):
    spec = minimizing(space, max_trials=count, warm_start=[each.as_earlier(space) for each in earlier])
    return Simulation(spec, Trainer(lambda point: [loss(point)]), seed, death=death).run()


def best(runs):
    return fmean(min(trial.loss for trial in ran.trials) for ran in runs)


@pytest.fixture(scope="module")
def cold():
    return [search(gap, 36, seed) for seed in SEEDS]


def test_after_a_change_of_data_and_space_it_needs_a_third_of_the_trials(cold):
    narrower = {"a": Float(0.5, 1), "b": Float(0, 1), "c": Float(0, 1), "d": Float(0, 1), "f": Choice([1, 2])}
    earlier = search(lambda point: 100 + 7 * gap(point, 0.03), 36, 9, narrower)
    assert best(search(gap, 12, seed, earlier=[earlier]) for seed in SEEDS) < best(cold)


def test_a_search_that_points_the_wrong_way_is_overruled(cold):
    earlier = search(lambda point: -gap(point), 36, 9)
    assert best(search(gap, 36, seed, earlier=[earlier]) for seed in SEEDS) < best(cold) + 0.05


def test_a_new_driver_goes_on_as_the_last_would_have(cold):
    whole, broken = (search(gap, 14, 5, earlier=cold[:2], death=death) for death in (0, 0.3))
    assert broken.proposals == whole.proposals


def test_trials_outside_the_space_are_left_out(cold):
    earlier = cold[0].as_earlier({"a": Float(0, 0.5), "new": Choice(["x"])})
    within = [trial for trial in cold[0].trials if trial.point["a"] <= 0.5]
    assert (earlier.shared, len(earlier.rows)) == (["a"], len(within))
    assert earlier.best == {"a": min(within, key=lambda trial: trial.loss).point["a"]}
