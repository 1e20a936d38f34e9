"""Float, Int and Choice."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuneline import Choice, Float, InputError, Int
from tuneline.params import grid_points


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Float(1, 0), "Swap them"),
        (lambda: Float(0, 1, log=True), "cannot reach zero"),
        (lambda: Float(0, math.inf), "finite"),
        (lambda: Float("0", 1), "finite number"),
        (lambda: Float(0, 1, 0.1), "step=0.1"),
        (lambda: Int(0.5, 2), "Use Float"),
        (lambda: Int(1, 2, step=0), "above 0"),
        (lambda: Choice([]), "at least one"),
        (lambda: Choice("adam"), "takes a list"),
        (lambda: Choice([math.sin]), "JSON values"),
        (lambda: Choice([{1: 2}]), "JSON values"),
    ],
)
def test_a_bad_dimension_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()


@given(st.integers(-999, 999), st.integers(1, 99), st.integers(0, 20), st.integers(0, 9))
def test_a_grid_has_exactly_the_decimal_points(low, step, count, places):
    points = [float(f"{low + n * step}e-{places}") for n in range(count + 1)]
    assert grid_points(Float(points[0], points[-1], step=float(f"{step}e-{places}"))) == points
