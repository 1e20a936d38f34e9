"""Options are checked at the door, and a type checker sees them."""

import inspect
import re
from pathlib import Path

import pytest

import tuneline
from tuneline import Float, InputError, options
from tuneline.records import TaskOptions
from tuneline.settings import Settings

SPACE = {"x": Float(0, 1)}
CALLS = {
    options.TuneOptions: lambda **given: tuneline.tune(
        abs, SPACE, **{"minimize": "loss", "max_trials": 1} | given
    ),
    options.MapOptions: lambda **given: tuneline.map(["true"], **given),
    options.BatchOptions: lambda **given: tuneline.run(abs).run_async_map([1], **given),
    options.RunOptions: lambda **given: tuneline.run(**given),
    options.SubmitOptions: lambda **given: tuneline.KatibController().submit("random", **given),
    options.SettingsOptions: lambda **given: tuneline.list_runs(**given),
}


@pytest.mark.parametrize("wrong", [object(), [[1]], {1: 2}, b"\xff\0"], ids=type)
@pytest.mark.parametrize("kind", CALLS, ids=lambda kind: kind.__name__)
def test_a_wrong_type_is_refused_by_name_before_anything_is_stored(kind, wrong, workspace):
    for name in kind.__annotations__.keys() - {"experiment"}:
        with pytest.raises(InputError, match=f"^{name} is .* Give "):
            CALLS[kind](**{name: wrong})
    assert list(workspace.iterdir()) == []


def test_every_fault_is_told_at_once():
    with pytest.raises(InputError) as refusal:
        tuneline.tune(abs, SPACE, minimise="l", max_trials="ten", score="worst")
    assert str(refusal.value).split("\n") == [
        "Unknown option 'minimise'. Did you mean 'minimize'?",
        "max_trials is 'ten'. Give a whole number from 1.",
        "score is 'worst'. Give 'best', 'last' or 'mean'.",
    ]


def test_a_search_that_is_refused_late_has_stored_nothing(workspace):
    Path("data.txt").write_text("payload")
    with pytest.raises(InputError, match="does not cover one training"):
        fixed = {"data": tuneline.Data("data.txt")}
        tuneline.tune(
            lambda x, data: x, SPACE, minimize="loss", fixed=fixed, trial_steps=9, max_total_steps=3
        )
    assert [path.name for path in workspace.iterdir()] == ["data.txt"]


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"trial_steps": 9}, "Katib cannot pause"),
        ({"objectives": {"loss": "minimize", "size": "minimize"}}, "Katib cannot search for several"),
        ({"constraints": ["size < 1"]}, "Katib cannot apply constraints"),
        ({"algorithm": "auto"}, "Katib cannot run the algorithm auto"),
        ({"algorithm": "bayesianoptimization"}, "The parameter x: Katib's bayesianoptimization"),
        ({"algorithm": "cmaes"}, "The algorithm cmaes: Katib's cmaes needs two"),
    ],
)
def test_what_katib_cannot_do_is_refused_in_pythons_terms(given, words):
    with pytest.raises(InputError, match=f'(?s)^{words}.*engine="embedded"') as refusal:
        tuneline.tune("module:train", SPACE, minimize="loss", max_trials=4, engine="katib", **given)
    assert "spec." not in str(refusal.value)


def test_every_stored_field_is_an_option_and_every_option_is_described():
    assert {*Settings.model_fields, "profile"} == options.SettingsOptions.__annotations__.keys()
    assert TaskOptions.model_fields.keys() <= options.RunOptions.__annotations__.keys()
    described = re.findall(
        r'^    (\w+): (?:.|\n(?=        |    \]))*\n    """', inspect.getsource(options), re.M
    )
    assert set(described) == {*options.TuneOptions.__annotations__, *options.MapOptions.__annotations__}
