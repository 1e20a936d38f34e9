import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuneline import Choice, Float, InputError, Int
from tuneline.params.conditions import active, settled, space_size
from tuneline.params.dimensions import from_json, to_json
from tuneline.params.placeholders import without
from tuneline.tuning.algorithms.axes import Numbered


@st.composite
def spaces(draw):
    space = {}
    for name in "abcd":
        parent = draw(st.sampled_from([None, *space]))
        values = draw(st.lists(st.integers(0, 2), min_size=1, unique=True))
        space[name] = Int(0, 2, when=parent and {parent: values})
    return settled(dict(draw(st.permutations(list(space.items())))))


@given(spaces())
def test_a_grid_has_each_different_point_once(space):
    every = (dict(zip(space, values, strict=True)) for values in itertools.product(range(3), repeat=4))
    different = {json.dumps(active(space, point)) for point in every}
    assert sorted(json.dumps(Numbered(space)[n]) for n in range(space_size(space))) == sorted(different)
    assert {name: from_json(json.loads(json.dumps(to_json(each)))) for name, each in space.items()} == space


@pytest.mark.parametrize(
    ("parent", "condition", "allowed"),
    [
        (Choice([1, True]), True, [True]),
        (Choice([(64,), (64, 64)]), (64, 64), [[64, 64]]),
        (Choice([None, "l2"]), None, [None]),
        (Int(1, 4), range(3, 5), [3, 4]),
        (Float(0, 1, step=0.1), {0.3, 1}, [0.3, 1.0]),
    ],
)
def test_a_condition_takes_the_parents_own_values(parent, condition, allowed):
    space = settled({"parent": parent, "child": Int(1, 2, when={"parent": condition})})
    assert repr(space["child"].when) == repr({"parent": allowed})


@pytest.mark.parametrize(
    ("a", "b", "said"),
    [
        ({"b": 1}, {"a": 1}, "cycle: . depends on . depends on ."),
        ({"a": 1}, None, "cycle: a depends on a"),
        ({"kynd": "x"}, None, "'kynd', which is not in the space. Did you mean 'kind'"),
        ({"kind": "z"}, None, "Give one of its values"),
        ({"kind": []}, None, "Give one of its values"),
        ({"rate": 0.5}, None, "Give it a step"),
        ({"kind": "x"}, {"kind": "y", "a": 1}, "b could never be active"),
        ("kind == 'x'", None, "Give a dict"),
    ],
)
def test_a_condition_that_cannot_hold_is_refused(a, b, said):
    with pytest.raises(InputError, match=said):
        settled(
            {"kind": Choice(["x", "y"]), "rate": Float(0, 1), "a": Int(0, 1, when=a), "b": Int(0, 1, when=b)}
        )


def test_a_command_loses_the_whole_argument_or_is_refused():
    assert without(["run", "-m", "{m}", "--m={m}", "opt.m={m}", "{lr}"], {"m"}) == ["run", "{lr}"]
    for command in (["run", "{m}"], ["run", "--name=m{m}"], ["sh", "-c", "run --m {m}"]):
        with pytest.raises(InputError, match="cannot be left out"):
            without(command, {"m"})
