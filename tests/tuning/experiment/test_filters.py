import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lint_cases import collector, experiment

from tuneline.tuning.experiment.collector import katib_collector
from tuneline.tuning.experiment.filters import ANY_NUMBER, misread_numbers
from tuneline.tuning.experiment.lint import check, normalise
from tuneline.tuning.experiment.load import as_experiment
from tuneline.tuning.experiment.yaml_reader import Document


@pytest.mark.parametrize(
    ("pattern", "number", "read"),
    [
        (r"(\w+)=([0-9.]+)", "1e-05", "1"),
        (r"(\w+)=([0-9.]+)", "-0.25", None),
        (r"(\w+)=(\d+)", "0.25", "0"),
        (r"(\w+)=(0\.\d+)", "12.5", None),
        (r"(\w+)=([-0-9.e]+)", "1.5e+03", "1.5e"),
        (r"(\w+)=(\d+|\d+\.\d+)", "0.25", "0"),
        (r"(\w+)=(\S+?)", "12.5", "1"),
        (r"(?<name>\w+)=(?<value>-?[[:digit:].]+)", "2.5e-05", "2.5"),
        (r"(?:val|test) ([(\w)]+) \(((-?\d+)(\.\d+)?)\)", "1e-05", None),
        (r"(loss)\D+" + ANY_NUMBER, "-0.25", "0.25"),
        (r"(loss).*" + ANY_NUMBER, "0.25", "5"),
    ],
)
def test_a_filter_that_gets_a_number_wrong_is_found(pattern, number, read):
    assert misread_numbers(pattern)[number] == read


@pytest.mark.parametrize(
    "pattern",
    [
        rf"(\w+): {ANY_NUMBER}",
        r"([\w|-]+)\s*=\s*([+-]?\d*(\.\d+)?([Ee][+-]?\d+)?)",
        r"(?i)(loss).*?([-+]?[\d.]+(E[-+]\d+)?)",
        r"(\w+) is (.+?),",
        r"(\w+)=(\S+)\z",
        r"([\w-]+)=(Genotype.*)",
        r"(\pL+)=(\pN+)",
    ],
)
def test_a_filter_that_reads_whole_numbers_or_none_is_left_alone(pattern):
    assert misread_numbers(pattern) == {}


@given(st.lists(st.sampled_from([*"()[]^*+?|.a\\", "(a)", r"(\d+)", "(?:", "(?<n>", "[:digit:]", "(?i)"])))
def test_no_filter_makes_lint_crash(pieces):
    findings = check(normalise(Document(experiment(collector("StdOut", ["(a)(1)" + "".join(pieces)])))))
    assert all(finding.path.endswith("metricsFormat[0]") for finding in findings)


def test_the_embedded_engine_reads_gos_spellings():
    written = experiment(collector("StdOut", [r"(?<name>[[:alpha:]]+): ([-+[:digit:].e]+)\z"]))
    (pattern,) = katib_collector(as_experiment(written)).filters
    assert re.findall(pattern, "loss: 1e-05") == [("loss", "1e-05")]
