"""What a search takes from a model's earlier versions, and how much of its budget it then gets."""

from dataclasses import replace
from pathlib import Path

import tasks
from line_model import WIDE

import tuneline
from tuneline.kubeflow.compile.search_inputs import SearchInputs
from tuneline.kubeflow.steps.earlier_versions import with_earlier_versions
from tuneline.models import ModelRegistry
from tuneline.settings import load_settings

SEARCH = WIDE.replace("slope", "x").replace("error", "loss")
WITH_UNITS = SEARCH + "    - {name: units, parameterType: int, feasibleSpace: {min: 1, max: 4}}\n"


def test_the_budget_is_cut_only_where_something_is_learnt(backend, capsys):
    fixed = {"units": 2, "kind": "a"}
    found = tuneline.tune(tasks.bowl, {"x": tuneline.Float(0, 1)}, fixed=fixed, minimize="loss", max_trials=1)
    Path("model").write_text("weights")
    for search in (found.id, "deleted", ""):
        ModelRegistry().add("bowl", "model", experiment_id=search)
    usual = SearchInputs(SEARCH, "tasks:bowl", model_name="bowl", trial_steps=10, max_total_steps=300)

    def plan(**changes):
        asked, settings = replace(usual, **changes), load_settings()
        search = asked.read(settings)
        asked = with_earlier_versions(asked, search, asked.settings(settings, {}))
        return asked.options({}).get("warm_start"), asked.applied_to(search).max_trials, asked.max_total_steps

    assert plan() == ([found.id], 6, 99)
    assert plan(max_trials=9, max_total_steps=30) == ([found.id], 5, 20)
    assert plan(trial_steps=0) == ([found.id], 6, 300)
    assert plan(warm_start="mine", warm_budget=0.5) == (["mine", found.id], 9, 150)
    for whole in ({"warm_budget": 1}, {"algorithm": "tpe"}, {"experiment": WITH_UNITS}):
        assert plan(**whole) == ([found.id], 18, 300)
    for cold in ({"warm_versions": 0}, {"warm_versions": 2}, {"experiment": WIDE}, {"engine": "katib"}):
        assert plan(**cold) == (None, 18, 300)
    log = capsys.readouterr().out
    for note in ("has tried units", "No run 'deleted'", "no parameter of this space", "Katib cannot learn"):
        assert note in log
