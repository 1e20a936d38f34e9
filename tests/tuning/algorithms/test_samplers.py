import math

import pytest
from search_simulator import Simulation, Trainer, minimizing

from tuneline import Float, Int
from tuneline.tuning.algorithms.registry import faults, notices

LEARNERS = ["auto", "tpe", "multivariate-tpe", "bayesianoptimization", "cmaes"]


def points(space, algorithm, count, loss=lambda point: 0.0, workers=1, **options):
    spec = minimizing(space, algorithm, max_trials=count, **options)
    ran = Simulation(spec, Trainer(lambda point: [loss(point)]), workers=workers).run()
    return [trial.point for trial in ran.trials]


@pytest.mark.parametrize("algorithm", LEARNERS)
def test_learning_samplers_close_in(algorithm):
    def loss(point):
        return math.hypot(point["x"] - 0.8, point["y"] - 0.2)

    space = {"x": Float(0, 1), "y": Float(0, 1)}
    closest = sorted(map(loss, points(space, algorithm, 60, loss)))[15]
    assert closest < sorted(map(loss, points(space, "random", 60)))[15] / 1.5


@pytest.mark.parametrize("algorithm", LEARNERS)
def test_a_diverging_region_is_left_behind(algorithm):
    def loss(point):
        return math.inf if point["x"] > 0.5 else (point["x"] - 0.3) ** 2

    last = points({"x": Float(0, 1)}, algorithm, 50, loss)[-20:]
    assert sum(point["x"] > 0.5 for point in last) <= 4


@pytest.mark.parametrize("algorithm", LEARNERS)
def test_an_optimum_on_a_bound_does_not_end_the_search(algorithm):
    tried = [point["x"] for point in points({"x": Float(0, 1)}, algorithm, 30, lambda point: point["x"])]
    assert len(set(tried)) == 30


@pytest.mark.parametrize("algorithm", ["random", "sobol"])
def test_distributions(algorithm):
    tried = points({"log": Float(1e-4, 1, log=True), "normal": Float(0, 6, normal=True)}, algorithm, 400)
    assert 160 < sum(point["log"] < 1e-2 for point in tried) < 240
    assert 240 < sum(2 < point["normal"] < 4 for point in tried) < 305


@pytest.mark.parametrize("algorithm", LEARNERS)
def test_unusual_dimensions(algorithm):
    space = {
        "normal": Float(1, 9, log=True, normal=True),
        "stepped": Float(0.1, 1, log=True, step=0.4),
        "sparse": Int(1, 100, log=True, step=7),
        "fixed": Float(2, 2),
    }
    for point in points(space, algorithm, 14, lambda point: point["normal"], initial=[{"normal": 20.0}])[1:]:
        assert 1 <= point["normal"] <= 9 and point["stepped"] in (0.1, 0.5, 0.9)
        assert point["sparse"] % 7 == 1 and point["fixed"] == 2


def test_a_grid_is_in_order_unless_the_budget_is_smaller():
    space = {"a": Int(1, 10), "b": Int(1, 10)}
    assert [(p["a"], p["b"]) for p in points(space, "grid", None)] == [
        (a, b) for a in range(1, 11) for b in range(1, 11)
    ]
    assert len({point["a"] for point in points(space, "grid", 10)}) > 3


def budgets(count, **settings):
    space, found = {"x": Float(0, 1), "epochs": Int(1, 1)}, {}
    settings["resource_name"] = "epochs"
    for point in points(space, "hyperband", count, lambda point: point["x"], workers=4, settings=settings):
        found.setdefault(point["x"], []).append(point["epochs"])
    return found


def test_hyperband_gives_the_best_trials_larger_budgets():
    found = budgets(50, eta=2, r_l=4)
    assert sorted(found.values()) == [[1], [1], [1, 2], [1, 2, 4], [2], [2, 4], [2, 4], [4], [4], [4]]
    assert found[min(list(found)[:4])] == [1, 2, 4]


@pytest.mark.parametrize("count", range(1, 23))
def test_hyperband_reaches_its_largest_budget_however_few_the_trials(count):
    found = budgets(count, eta=3, r_l=9)
    assert any(each[-1] == 9 for each in found.values())
    assert sum(map(len, found.values())) == count


def test_hyperband_says_what_it_does_not_keep_to():
    space, settings = {"x": Float(0, 1), "epochs": Int(6, 13)}, {"resource_name": "epochs", "r_l": 9}
    narrowed, outside = notices(minimizing(space, "hyperband", settings=settings, max_trials=9))
    assert "takes 23 trials, and the budget is 9" in narrowed and "sets epochs to 1, 3, 9" in outside
    assert not notices(minimizing(space | {"epochs": Int(1, 9)}, "hyperband", settings=settings))
    assert "not in the space" in faults(minimizing({"x": Float(0, 1)}, "hyperband", settings=settings))[0]
