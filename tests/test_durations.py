"""Durations, as people write them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuneline.durations import seconds
from tuneline.errors import InputError


@pytest.mark.parametrize(
    ("text", "total"), [("90", 90), ("1h30m", 5400), (" 1H 5s ", 3605), ("250ms", 0.25), (".5d", 43200)]
)
def test_durations(text, total):
    assert seconds(text) == total


@pytest.mark.parametrize(
    "value", ["", "0", "-5", "1h30", "soon", "nan", "1,5h", float("inf"), True, None, "1.2.3s"]
)
def test_bad_durations(value):
    with pytest.raises(InputError, match="such as 90"):
        seconds(value)


@given(st.text("0123456789.hmsdw -e٣") | st.text())
def test_any_duration_is_positive_or_refused(text):
    try:
        assert 0 < seconds(text) < float("inf")
    except InputError as error:
        assert repr(text) in str(error)
