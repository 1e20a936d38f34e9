"""`:::` arguments."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuneline.errors import InputError
from tuneline.jobs.sweeps import parse_sweep
from tuneline.params.placeholders import fill_command


@given(st.lists(st.text(min_size=1).filter(lambda value: not value.endswith("\\")), min_size=1, max_size=4))
def test_sweep_values_round_trip(values):
    word = "x=" + ",".join(value.replace(",", "\\,") for value in values)
    assert parse_sweep(["echo", "{x}", ":::", word]) == (["echo", "{x}"], {"x": values})
    assert fill_command(["{x}", "-{y}-"], {"x": values[0], "y": "{x}"}) == [values[0], "-{x}-"]


@given(st.lists(st.just(":::") | st.text("ax=,\\ {}:"), max_size=5))
def test_any_sweep_is_read_or_refused(words):
    try:
        command, values = parse_sweep(words)
    except InputError:
        assert ":::" in words
    else:
        assert ":::" not in command and all(values.values())


@pytest.mark.parametrize(
    ("command", "numbers"),
    [("{*}", ["8", "1e-3", "-.5", "3.10"]), ("--config={*.yaml}", [8, 0.001, -0.5, 3.1])],
)
def test_values_that_the_command_does_not_name_have_types(command, numbers):
    listed = r'8,1e-3,-.5,3.10,true,False,null,[1,[2,3]],{"a":1,"b":2},"none","3.10",007,a\,b'
    others = [True, False, None, [1, [2, 3]], {"a": 1, "b": 2}, "none", "3.10", "007", "a,b"]
    assert repr(parse_sweep([command, ":::", f"x={listed}"])[1]) == repr({"x": numbers + others})


def test_a_named_value_stays_text():
    assert parse_sweep(["{x}", "{*}", ":::", "x=true,[1,2]"])[1] == {"x": ["true", "[1", "2]"]}


def test_a_list_that_is_not_json_is_refused():
    with pytest.raises(InputError, match=r"x has '\[a,b\]', which starts as JSON"):
        parse_sweep(["{*}", ":::", "x=[a,b]"])
