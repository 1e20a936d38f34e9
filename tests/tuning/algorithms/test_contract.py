"""What holds for every algorithm, with and without halving."""

import math
import subprocess
import sys

import pytest
from search_simulator import Simulation, Trainer, minimizing

from tuneline import Choice, Float, Int
from tuneline.tuning.algorithms.base import Fate
from tuneline.tuning.catalogue import EMBEDDED
from tuneline.tuning.spec import MedianStop

STEPS = 16
SPACE = {
    "rate": Float(1e-4, 1, log=True),
    "share": Float(0.1, 0.7, step=0.2),
    "units": Int(2, 11, step=3),
    "kind": Choice(["x", None, [1]]),
}
WAYS = [(name, None) for name in EMBEDDED] + [(name, STEPS) for name in EMBEDDED if name != "hyperband"]


@pytest.fixture(params=WAYS, ids=lambda way: way[0] + ("-halving" if way[1] else ""))
def search(request):
    algorithm, trial_steps = request.param

    def build(space=SPACE, **options):
        settings = {}
        if algorithm == "grid" and "rate" in space:
            space = space | {"rate": Choice([1e-4, 1e-3, 1e-2, 0.1, 1.0])}
        if algorithm == "hyperband":
            space, settings = space | {"epochs": Int(1, 1)}, {"resource_name": "epochs", "r_l": 9.0}
        return minimizing(space, algorithm, settings=settings, trial_steps=trial_steps, **options)

    return build


def smooth(point, reports=STEPS):
    level = abs(math.log10(point["rate"]) + 2) + point["share"] + point["units"] / 20
    return [level + 1 / report for report in range(1, reports + 1)]


def rough(point):
    if point["rate"] > 0.3:
        return [1.0] + [math.nan] * (STEPS - 1)
    if point["units"] == 11:
        return [*smooth(point, 5 * (point["kind"] is None)), MemoryError()]
    return smooth(point, 3 if point["share"] == 0.7 else STEPS)


def test_it_keeps_to_the_space_the_first_points_and_the_seed(search):
    spec = search(max_trials=14, initial=[{"rate": 0.1, "share": 0.7, "units": 2}, {"units": 8}])
    points, others = ([t.point for t in Simulation(spec, Trainer(smooth), s).run().trials] for s in (0, 1))
    assert len(points) == 14 and points != others
    assert [(point["units"], point["kind"]) for point in points[:2]] == [(2, "x"), (8, "x")]
    for point in points:
        assert 1e-4 <= point["rate"] <= 1 and point["share"] in (0.1, 0.3, 0.5, 0.7)
        assert type(point["units"]) is int and point["units"] in (2, 5, 8, 11)
        assert point["kind"] in ("x", None, [1])


def test_a_new_driver_goes_on_as_the_last_would_have(search):
    spec = search(max_trials=20, max_total_steps=300)
    whole, broken = (Simulation(spec, Trainer(rough), death=death).run() for death in (0, 0.3))
    assert broken.proposals == whole.proposals
    assert [(t.fate, t.curve) for t in broken.trials] == [(t.fate, t.curve) for t in whole.trials]


def test_preemption_teaches_nothing(search):
    spec = search(max_trials=14)
    calm, stormy = (Simulation(spec, Trainer(rough), preemption=chance).run() for chance in (0, 0.2))
    assert stormy.proposals == calm.proposals


@pytest.mark.parametrize("workers", [1, 5])
def test_a_small_space_is_tried_once(search, workers):
    spec = search({"a": Int(1, 4), "b": Choice([1, True, 1.0])}, max_trials=40)
    trials = Simulation(spec, Trainer(lambda point: [point["a"]] * STEPS), workers=workers).run().trials
    points = [repr(trial.point) for trial in trials]
    assert len(set(points)) == len(points) and (len(points) == 12 or spec.algorithm == "hyperband")


@pytest.mark.parametrize(
    ("trainer", "workers", "preemption"),
    [
        (Trainer(smooth), 1, 0),
        (Trainer(rough), 4, 0.05),
        (Trainer(rough, saves=False), 3, 0.03),
        (Trainer(smooth, loads=False), 2, 0),
        (Trainer(lambda point: smooth(point, STEPS // 4), stride=4), 4, 0),
    ],
    ids=["plain", "rough", "saves-nothing", "loads-nothing", "strides"],
)
def test_the_budget_of_steps_is_used_and_never_passed(search, trainer, workers, preemption):
    spec = search(max_total_steps=110)
    ran = Simulation(spec, trainer, workers=workers, preemption=preemption, death=0.02).run()
    assert 110 - 2 * STEPS <= ran.spent <= 110
    assert any(trial.fate is Fate.FINISHED for trial in ran.trials)


def test_median_stopping_keeps_to_the_budget_too(search):
    spec = search(max_total_steps=150, median_stop=MedianStop()).model_copy(update={"trial_steps": None})
    ran = Simulation(spec, Trainer(lambda point: smooth(point, 6), stride=2), workers=2, death=0.02).run()
    assert 150 - 24 <= ran.spent <= 150


def test_a_trainer_that_never_reports_still_spends_the_budget(search):
    spec = search(max_total_steps=STEPS * 2 if search().trial_steps else 2)
    ran = Simulation(spec, Trainer(smooth, reports=False), workers=3).run()
    assert [trial.fate for trial in ran.trials] == [Fate.FINISHED] * 2


def test_a_search_in_which_everything_fails_ends(search):
    ran = Simulation(search(max_trials=14), Trainer(lambda point: [ValueError()]), workers=2).run()
    assert {trial.fate for trial in ran.trials} == {Fate.FAILED}


def test_random_and_grid_load_no_numerical_library():
    code = """
import sys
from tuneline import Int
from tuneline.tuning.algorithms.registry import open_algorithm
from tuneline.tuning.spec import SearchSpec
objective = {"name": "loss", "direction": "minimize"}
for name in ("random", "grid"):
    spec = SearchSpec(space={"a": Int(1, 3)}, objective=objective, algorithm=name)
    assert open_algorithm(spec, 0).ask()
assert not {"numpy", "scipy", "optuna"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
