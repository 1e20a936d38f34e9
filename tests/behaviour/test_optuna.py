"""Optuna's samplers, plots and pandas, on every backend."""

import time

import optuna
import pytest
from helpers import eventually, kill
from samplers import Climbing

import tuneline
from tuneline import Choice, ExperimentFailed, Float, InputError
from tuneline.jobs.kubernetes.labels import run_labels


def test_a_sampler_of_ones_own_outlives_its_driver_and_its_failure_keeps_the_trials(backend, request):
    def start(**settings):
        options = {"engine": "embedded", "max_concurrent": 1, "max_trials": 9, "seed": 1, "id": "own"}
        command = ["sh", "-c", "sleep 1; echo loss={x}"]
        return tuneline.tune_async(
            command, {"x": Float(0, 1)}, minimize="loss", algorithm=Climbing(**settings), **options
        )

    search = start(fail_at=4)
    eventually(lambda: len(search.status().tasks) > 1)
    if backend == "local":
        kill(search.id, "driver")
    else:
        cluster = request.getfixturevalue("kubernetes")
        cluster.evict(cluster.pods(run_labels(search.run, "driver"))[0])
    with pytest.raises(ExperimentFailed, match=r"Climbing failed to suggest trial 4.*of ideas") as failure:
        start(fail_at=4).wait()
    result = failure.value.result
    assert failure.value.reason == "SamplerFailed" and result.params == {"x": 0.002}
    assert [trial.metrics["loss"] for trial in result.trials] == [0.002, 0.005, 0.008, 0.011]
    assert any("seeds the trials, but not Climbing" in warning for warning in result.warnings)
    with pytest.raises(InputError, match="What differs: sampler"):
        start(fail_at=5)


def test_a_grid_is_halved_and_opens_in_optuna_and_pandas(backend):
    def train(model, depth=0):
        for step in (1, 2, 3):
            if depth == 9:
                raise MemoryError
            tuneline.report(step=step, loss=depth + 1 / step, size=10 - depth)

    began = time.time()
    result = tuneline.tune(
        train,
        {"model": Choice(["tree", "line"]), "depth": tuneline.Int(1, 9, when={"model": "tree"})},
        algorithm=optuna.samplers.GridSampler({"model": ["tree"], "depth": [2, 5, 9]}),
        initial={"model": "line"},
        minimize="loss",
        constraints=["size <= 8"],
        trial_steps=3,
        max_total_steps=100,
        max_concurrent=1,
        engine="embedded",
    )
    assert (result.status.message, result.params["depth"]) == ("GridSampler has nothing left to try.", 2)

    result.to_optuna("sqlite:///studies.db")
    study = optuna.load_study(study_name=result.id, storage="sqlite:///studies.db")
    best = study.best_trial
    assert (best.params, best.value, study.metric_names) == (result.params, 2 + 1 / 3, ["loss"])
    assert (best.intermediate_values, best.user_attrs["size"]) == ({n: 2 + 1 / n for n in (1, 2, 3)}, 8)
    assert began - 60 < best.datetime_start.timestamp() < best.datetime_complete.timestamp()
    assert {each.params.get("depth"): each.state.name for each in study.trials}[9] == "FAIL"
    assert optuna.visualization.plot_intermediate_values(study).data

    frame = result.to_dataframe()
    assert frame["trial"].tolist() == [trial.name for trial in result.trials]
    assert frame["depth"].isna().tolist() == [True, False, False, False] and not frame["feasible"][0]
    assert frame[frame["best"]]["loss"].item() == result.objective.value
