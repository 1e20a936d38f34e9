"""`:::` arguments."""

from hypothesis import given
from hypothesis import strategies as st

from tuneline.errors import InputError
from tuneline.jobs.commands import parse_sweep
from tuneline.runtime.launcher import fill_command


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
