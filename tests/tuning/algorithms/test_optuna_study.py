"""Conditions, objectives and constraints reach Optuna's samplers."""

from statistics import fmean

import pytest

from tuneline import Choice, Float
from tuneline.tuning.algorithms.base import Fate, Reading
from tuneline.tuning.algorithms.registry import open_algorithm
from tuneline.tuning.from_python import read_search, with_limits

ALGORITHMS = ["tpe", "multivariate-tpe"]


def points(space, algorithm, metrics, **options):
    """Of 50 trials. One whose `metrics` are None fails."""
    options |= {"algorithm": algorithm}
    spec = with_limits(read_search(space, options, "auto")[0], options)
    search, tried = open_algorithm(spec, 0), []
    for number in range(50):
        tried.append(point := search.ask().point)
        given = metrics(**point)
        first, *also = (given and goal.loss(given[goal.name]) for goal in (spec.objective, *spec.also))
        reading = Reading(loss=first, also=[Reading(loss=loss) for loss in also])
        search.tell(number, Fate.FINISHED if given else Fate.FAILED, reading)
    return tried


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_conditional_space_is_learnt(algorithm):
    space = {
        "gamma": Float(0, 1, when={"kernel": [[1, 2]]}),
        "kernel": Choice([[1, 2], True, 1], when={"model": "svm"}),
        "model": Choice(["svm", "forest"]),
        "x": Float(0, 1),
    }

    def metrics(model, x, kernel=None, gamma=None):
        assert (kernel is None) == (model == "forest") and (gamma is None) == (kernel != [1, 2])
        return {"score": (model == "svm") + (0 if gamma is None else 1 + gamma)}

    last = points(space, algorithm, metrics, maximize="score")[-20:]
    assert fmean(point.get("gamma", 0) for point in last) > 0.4  # At random it is 1/12.


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_further_objectives_and_constraints_steer_it(algorithm):
    def last(**goals):
        def metrics(x, y):
            return None if x < 0.1 else {"loss": x, "speed": y, "size": 1 - x}

        tried = points({"x": Float(0, 1), "y": Float(0, 1)}, algorithm, metrics, **goals)[-20:]
        return [fmean(point[name] for point in tried) for name in "xy"]

    fast, slow = (last(objectives={"loss": "minimize", "speed": way}) for way in ("maximize", "minimize"))
    assert fast[1] > 0.5 > slow[1]  # They would be the same, if speed went unseen.
    assert last(minimize="loss")[0] < 0.4 < 0.6 < last(minimize="loss", constraints=["size <= 0.3"])[0]
