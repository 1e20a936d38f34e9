"""Arguments are checked by their annotations, and arrive as they were given."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import pytest

from tuneline.arguments import type_checked
from tuneline.durations import Duration
from tuneline.errors import InputError


@type_checked
def call(
    path: str | os.PathLike[str] = "",
    *,
    wait: Duration | None = None,
    rates: Mapping[str, float] | None = None,
    mode: Literal["a", "b"] = "a",
    **rest: int,
):
    return path, wait


def test_what_fits_arrives_unchanged():
    assert call(Path("a"), wait="1", rates={"a": 1}, other="unchecked") == (Path("a"), "1")


def test_every_wrong_type_is_named_with_what_would_fit():
    with pytest.raises(InputError) as error:
        call(b"secret", wait=True, rates={"a": "1"}, mode="c")
    assert str(error.value).splitlines() == [
        "path is of type bytes. Give text or a path.",
        "wait is of type bool. Give a number or text or a timedelta.",
        "rates['a'] is of type str. Give a number.",
        "mode is of type str. Give 'a' or 'b'.",
    ]
