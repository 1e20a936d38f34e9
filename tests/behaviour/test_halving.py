"""Trials that pause and resume, on every backend."""

import re
import shutil

import pytest
import stepping

import tuneline
from tuneline import Choice

LEVELS = {"level": Choice([0.0, 1.0, 2.0, 3.0])}
HALVING = {
    "minimize": "loss",
    "algorithm": "grid",
    "engine": "embedded",
    "trial_steps": 8,
    "min_trial_steps": 2,
}


@pytest.mark.parametrize("kind", ["function", "command"])
def test_the_best_trial_resumes_and_no_step_runs_twice(backend, gone, kind):
    shutil.copy(stepping.__file__, "stepping.py")
    trainer = stepping.train if kind == "function" else "python3 stepping.py {level}"
    search = tuneline.tune_async(trainer, LEVELS, max_concurrent=1, **HALVING)
    result = search.wait()
    gone(search.id)

    winner, *others = result.trials
    assert (result.params, result.objective.value, result.warnings) == ({"level": 0.0}, 1 / 8, [])
    assert (winner.state, winner.attempts, winner.steps) == ("SUCCEEDED", 2, 8)
    assert winner.curves["loss"] == [(step, 1 / step) for step in range(1, 9)]
    assert [(trial.state, trial.step, trial.steps) for trial in others] == [("EARLY_STOPPED", 2, 2)] * 3
    ran = re.findall(r"ran (\d) on (\S+)", search.logs(0))
    assert [int(step) for step, _ in ran] == list(range(1, 9))
    assert (ran[1][1] != ran[2][1]) == (backend == "kubernetes"), "it resumes in a new pod"
    assert sorted(path.name for path in result.download().iterdir()) == [f"{n}.txt" for n in range(1, 9)]
    kept = [bool(search.folder.store.list(search.folder.checkpoint_prefix(each.name))) for each in others]
    assert kept == [True, True, False], "the next two in line are spared, for a resume"
