"""Conditional spaces, several goals and warm starts, on every backend."""

import json
import shutil

import goals
import pytest

import tuneline
from tuneline import Choice, Float, Int

SIZES = {"size": Choice([1, 2, 3, 4])}
TRADE = {"objectives": {"accuracy": "maximize", "seconds": "minimize"}, "engine": "embedded"}
OPTIMIZERS = {
    "nesterov": Choice([True], when={"momentum": 0.9}),
    "optimizer": Choice(["adam", "sgd", "rmsprop"]),
    "momentum": Choice([0.0, 0.9], when={"optimizer": "sgd"}),
    "decay": Choice([0.5], when={"optimizer": ["adam", "rmsprop"]}),
}
POINTS = [
    {"optimizer": "adam", "decay": 0.5},
    {"optimizer": "rmsprop", "decay": 0.5},
    {"optimizer": "sgd", "momentum": 0.0},
    {"optimizer": "sgd", "momentum": 0.9, "nesterov": True},
]


def same(these, those):
    return len(these) == len(those) and all(each in those for each in these)


@pytest.mark.parametrize("kind", ["function", "command"])
def test_an_inactive_parameter_is_absent_from_the_call_and_the_result(backend, kind):
    shutil.copy(goals.__file__, "goals.py")
    command = "python3 goals.py --momentum {momentum} --decay={decay} {*}"
    trainer = goals.counts_arguments if kind == "function" else command
    search = tuneline.tune_async(trainer, OPTIMIZERS, maximize="given", max_trials=9, engine="embedded")
    result = search.wait()
    assert same([trial.params for trial in result.trials], POINTS)
    assert (result.params, result.status.reason) == (POINTS[-1], "SearchExhausted")
    for trial in result.trials:
        assert json.loads(search.logs(trial.index).splitlines()[0]) == trial.params


def test_the_front_holds_the_feasible_trials_that_nothing_beats(backend):
    space = SIZES | {"wasteful": Choice([False, True])}
    limits = {"constraints": ["megabytes <= 30"], "algorithm": "grid", "tasks_per_pod": 8}
    result = tuneline.tune(goals.trades, space, **TRADE, **limits)
    assert [trial.params for trial in result.front] == [{"size": n, "wasteful": False} for n in (3, 2, 1)]
    assert (result.params, result.objective.value) == (result.front[0].params, 0.75)
    assert result.status.to_json()["front"] == [trial.name for trial in result.front]


def test_halving_trains_the_feasible_trial_to_the_end(backend):
    options = {"constraints": "megabytes < 20", "trial_steps": 4, "min_trial_steps": 1, "max_concurrent": 1}
    result = tuneline.tune(goals.trades_in_steps, SIZES, max_trials=4, **TRADE, **options)
    assert (result.params, result.warnings) == ({"size": 1}, [])
    assert {trial.params["size"]: trial.step for trial in result.trials} == {1: 4, 2: 1, 3: 1, 4: 1}


def test_a_warm_start_guides_a_search_and_gives_it_no_results(backend):
    options = {"minimize": "loss", "engine": "embedded", "tasks_per_pod": 4}
    first = tuneline.tune(goals.bowl, {"x": Int(0, 2), "old": Choice(["a"])}, max_trials=3, **options)
    wider = {"x": Int(0, 1000), "new": Float(0, 1)}
    second = tuneline.tune(goals.bowl, wider, fixed={"lift": 5}, warm_start=first.id, max_trials=2, **options)
    assert (first.params["x"], first.objective.value) == (1, 0)
    assert (second.params, second.objective.value, len(second.trials)) == ({"x": 1, "new": 0.5}, 5, 2)
