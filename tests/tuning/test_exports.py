"""A result as an Optuna study and as a frame."""

import random

import pytest
from made import TRAINER
from optuna.trial import TrialState

from tuneline import Choice, Float, InputError, Int
from tuneline.jobs.summary import sum_up
from tuneline.layout import RunFolder
from tuneline.outcomes import SUCCEEDED, State
from tuneline.records import TaskStatus
from tuneline.settings import Settings, load_settings
from tuneline.store import Store
from tuneline.tuning.from_python import read_search, with_limits
from tuneline.tuning.result import Result
from tuneline.tuning.search_run import SearchRun

ENDS = [State.SUCCEEDED, State.EARLY_STOPPED, State.EARLY_STOPPED, State.FAILED, State.CANCELLED]


def result_of(space, trials, **options):
    spec = with_limits(read_search(space, options, "auto")[0], options)
    goals = {name: getattr(spec, name) for name in ("objective", "other_objectives", "constraints")}
    fields = {"kind": "experiment", "engine": "embedded", "settings": Settings(), "work": TRAINER}
    run = SearchRun(id="made", created=1, max_concurrent=1, spec=spec, **fields, **goals)
    folder = RunFolder(Store.open(load_settings()), run.id)
    run.create(folder.store, folder.run_key)
    tasks = [TaskStatus(index=n, name=f"made-{n}", attempts=1, **each) for n, each in enumerate(trials)]
    return Result.of(sum_up(run, tasks, SUCCEEDED), folder)


@pytest.mark.parametrize("halving", [{}, {"trial_steps": 4}])
@pytest.mark.parametrize("constraints", [[], ["size < 2"]])
@pytest.mark.parametrize("others", [{}, {"speed": "minimize"}])
def test_optuna_finds_the_same_winner_and_front(halving, constraints, others):
    def trial():
        state = draw.choice(ENDS)
        names = [
            n
            for n in ("score", "speed", "size")
            if n == "score" or state == "SUCCEEDED" or draw.random() < 0.8
        ]
        metrics = {name: float(draw.randrange(4)) for name in names}
        return {"state": state, "step": draw.choice([1, 1, 4]), "params": {"x": 0.5}, "metrics": metrics}

    draw, stopped = random.Random(0), set()
    options = {"objectives": {"score": "maximize"} | others, "constraints": constraints} | halving
    for _ in range(30):
        result = result_of({"x": Float(0, 1)}, [trial() for _ in range(5)], **options)
        study = result.to_optuna()
        assert {each.number for each in study.best_trials} == {each.index for each in result.front}
        if result.best_trial and not others:
            assert study.best_trial.user_attrs["tuneline:trial"] == result.best_trial
        stopped |= {study.trials[t.index].state for t in result.trials if t.state == "EARLY_STOPPED"}
    assert stopped == {TrialState.PRUNED, TrialState.COMPLETE}


def test_unusual_values_and_names_stay_what_they_were():
    space = {
        "state": Choice([1, True, [2]]),
        "decay": Float(1e-4, 1, log=True),
        "units": Int(2, 8, step=2, when={"state": True}),
        "name": Choice(["a", None]),
    }
    points = [
        {"state": True, "decay": 0.0, "units": 11, "name": "a"},
        {"state": [2], "decay": 0.01, "name": None},
    ]
    trials = [{"state": "SUCCEEDED", "params": each, "metrics": {"loss": 1, "units": 3}} for each in points]
    result = result_of(space, trials, minimize="loss")

    first, second = result.to_optuna("sqlite:///studies.db").trials
    assert (first.params, first.user_attrs["decay"]) == ({"state": "true", "units": 11, "name": "a"}, 0)
    assert second.params == {"state": "[2]", "decay": 0.01, "name": None}
    with pytest.raises(InputError, match="already has a study 'made'"):
        result.to_optuna("sqlite:///studies.db")
    with pytest.raises(InputError, match="Give a URL"):
        result.to_optuna("studies.db")

    frame = result.to_dataframe()
    assert list(frame)[:8] == [
        "trial",
        "state",
        "param_state",
        "decay",
        "units",
        "name",
        "loss",
        "metric_units",
    ]
    assert list(map(str, frame.dtypes))[2:7] == ["object", "float64", "Int64", "string", "float64"]
    assert frame["param_state"].tolist() == [True, [2]] and frame["units"].isna().tolist() == [False, True]
    assert list(result_of(space, [], minimize="loss").to_dataframe())[:7] == list(frame)[:7]
