"""Searches that go on after their end, and tasks that run again here, on every backend."""

import os
import re
import sys
from pathlib import Path

import pytest
import stepping
from helpers import cli_json, eventually, write_files

import tuneline
from tuneline import Float

LEVEL = {"level": Float(0, 10)}
SEARCH = {"minimize": "loss", "engine": "embedded", "algorithm": "random", "max_concurrent": 1}
MODEL = """
import os, sys
import tuneline

SCALE = 1

def train(level, data, offset):
    tuneline.report(step=1, loss=level)
    open(os.environ["TUNELINE_OUTPUT_DIR"] + "/model", "w").close()
    if level > 5:
        raise ValueError("too high")
    return {"loss": SCALE * level + offset + float(open(data).read()), "pid": os.getpid()}
"""


def steps_run(search, trial):
    return [int(step) for step in re.findall(r"ran (\d+)", search.logs(trial))]


def test_a_paused_trial_goes_on_from_its_checkpoint_when_the_budget_is_raised(backend, gone):
    """With five trials, two places are free at the rung, and the second goes to the one that was paused."""
    initial = [{"level": level} for level in (0, 1, 7, 8, 9)]
    halving = {"trial_steps": 8, "min_trial_steps": 2, "initial": initial}
    search = tuneline.tune_async(stepping.train, LEVEL, max_trials=2, **halving, **SEARCH)
    assert [(each.state, each.steps) for each in search.wait().trials] == [
        ("SUCCEEDED", 8),
        ("EARLY_STOPPED", 2),
    ]

    shown = cli_json("resume", search.id, "--max-trials", 5)
    gone(search.id)
    assert (shown["reason"], shown["total"], shown["resumes"]) == ("MaxTrialsReached", 5, 1)
    assert [each.steps for each in search.result().trials] == [8, 8, 2, 2, 2]
    assert [steps_run(search, trial) for trial in (0, 1)] == [list(range(1, 9))] * 2


def test_a_trial_that_a_cancel_cut_off_goes_on_and_counts_once(backend, gone):
    search = tuneline.tune_async(stepping.hangs_once, LEVEL, max_trials=2, **SEARCH)
    eventually(lambda: "hangs" in search.logs())
    with pytest.raises(tuneline.InputError, match=r"still .* cancel it"):
        search.resume()
    [cut] = search.cancel().tasks

    assert search.resume() is search
    assert [trial.name for trial in search.result().trials[:1]] == [cut.name]
    first, second = search.wait().trials
    gone(search.id)
    assert (cut.state, first.state, second.state) == ("CANCELLED", "SUCCEEDED", "SUCCEEDED")
    assert (first.params, first.attempts, steps_run(search, 0)) == (cut.params, 2, list(range(1, 9)))


def test_a_trial_runs_again_in_this_process_and_leaves_no_trace(backend, workspace, monkeypatch, caplog):
    write_files({"rerun_model.py": MODEL, "rows.txt": "100"})
    monkeypatch.syspath_prepend(workspace)
    monkeypatch.delitem(sys.modules, "rerun_model", raising=False)
    import rerun_model

    rerun_model.SCALE = 2
    fixed, initial = {"data": tuneline.Data("rows.txt"), "offset": 10}, [{"level": 1}, {"level": 6}]
    search = tuneline.tune_async(
        rerun_model.train, LEVEL, fixed=fixed, initial=initial, max_trials=2, **SEARCH
    )
    good, bad = search.wait().trials
    store, rerun_model.SCALE = search.folder.store, 3
    Path("rows.txt").write_text("0")

    def surroundings():
        stored = {key: store.get(key) for key in store.list("") if not key.endswith(".lock")}
        modules = sys.modules["__main__"], sys.modules["rerun_model"], rerun_model.SCALE
        return stored, modules, dict(os.environ), os.getcwd(), list(sys.argv), list(sys.path)

    before = surroundings()
    assert good.metrics["loss"] == 112 and before[0]
    assert search.rerun(good) == {"loss": 112, "pid": os.getpid()}
    assert "Changed since" not in caplog.text

    stops = []
    monkeypatch.setattr(sys, "breakpointhook", lambda: stops.append(sys._getframe(1).f_locals["level"]))
    Path("rerun_model.py").write_text(MODEL.replace("    if level", "    breakpoint()\n    if level"))
    with pytest.raises(ValueError, match="too high") as caught:
        search.rerun(bad.name)
    assert (stops, caught.traceback[-1].path) == ([6], workspace / "rerun_model.py")
    assert "was submitted: rerun_model.py." in caplog.text
    assert surroundings() == before
