"""The types of an Experiment's parameters."""

import pytest
from lint_cases import experiment

from tuneline import Experiment, InputError, SetupError
from tuneline.params.space import ANNOTATION


def typed(kind, space, text):
    parameter = {"name": "--x", "parameterType": kind, "feasibleSpace": space}
    return Experiment(experiment({"spec.parameters": [parameter]})).typed({"--x": text})["x"]


@pytest.mark.parametrize(
    ("kind", "space", "text", "expected"),
    [
        ("int", {"min": "1", "max": "9"}, "3.0", 3),
        ("int", {"min": "1", "max": str(2**60)}, str(2**53 + 1), 2**53 + 1),
        ("double", {"min": "1", "max": "9"}, "3", 3.0),
        ("double", {"min": "0.1", "max": "0.5", "step": "0.1"}, "0.30000000000000004", 0.3),
        ("double", {"min": "0.1", "max": "0.5", "step": "0.1"}, "0.24", 0.24),
        ("discrete", {"list": ["1", "2"]}, "2", 2),
        ("discrete", {"list": ["1", "2.5"]}, "1", 1.0),
        ("discrete", {"list": ["1", "1.0", "2"]}, "1.0", 1.0),
        ("discrete", {"list": ["1", "2"]}, "8", 8),  # Hyperband's resource.
        ("categorical", {"list": ["32", "-1"]}, "-1", -1),
        ("categorical", {"list": ["0", "1e-5", "0.5"]}, "0", 0.0),
        ("categorical", {"list": ["True", "false"]}, "false", False),
        ("categorical", {"list": ["007", "8"]}, "8", "8"),
        ("categorical", {"list": ["3.9", "3.10"]}, "3.9", "3.9"),
        ("categorical", {"list": ["1", "1.0"]}, "1", "1"),
        ("categorical", {"list": ["1", "true"]}, "1", "1"),
        ("categorical", {"list": ["nan", "inf"]}, "nan", "nan"),
        ("categorical", {"list": ["yes", "no"]}, "no", "no"),
    ],
)
def test_the_declared_space_gives_the_type(kind, space, text, expected):
    assert repr(typed(kind, space, text)) == repr(expected)


@pytest.mark.parametrize(("kind", "text"), [("int", "3.5"), ("int", ""), ("double", "nan"), ("double", "x")])
def test_a_value_that_does_not_fit_its_type_is_an_error(kind, text):
    with pytest.raises(InputError, match="The parameter --x is declared as"):
        typed(kind, {"min": "1", "max": "9"}, text)


def test_a_newer_annotation_asks_for_an_upgrade():
    newer = Experiment(experiment({"metadata.annotations": {ANNOTATION: '{"version": 2}'}}))
    with pytest.raises(SetupError, match="Upgrade tuneline"):
        newer.typed({})
