"""Values reach argparse, Click and config files as they were given."""

import argparse
import json
from pathlib import Path

import click
import pytest
import yaml

from tuneline.errors import InputError
from tuneline.params.placeholders import check_placeholders, fill_command

VALUES = {"fast": True, "norm": False, "seed": None, "shift": -1e-5, "box": [-1e-5, 2.0], "tag": "-x {*} $a"}


def test_the_rest_as_flags():
    values = {"lr": 0.1, "batch_size": 8, "fast": True, "norm": False, "seed": None, "layers": [4, 2], "n": 0}
    assert fill_command(["train", "-l", "{lr}", "{*}", "last"], values) == (
        ["train", "-l", "0.1", "--batch_size=8", "--fast", "--layers", "4", "2", "--n=0", "last"]
    )


@pytest.mark.parametrize("command", [["{*}"], ["--shift", "{shift}", "{*}"]])
def test_argparse_reads_them_back(command):
    parser = argparse.ArgumentParser()
    parser.add_argument("--fast", action="store_true")
    parser.add_argument("--norm", type=bool, default=False)
    parser.add_argument("--seed", type=int)
    parser.add_argument("--shift", type=float)
    parser.add_argument("--box", type=float, nargs="+")
    parser.add_argument("--tag")
    assert vars(parser.parse_args(fill_command(command, VALUES))) == VALUES


def test_click_reads_them_back():
    options = [
        click.Option(["--fast"], is_flag=True),
        click.Option(["--norm/--no-norm"]),
        click.Option(["--seed"], type=int),
        click.Option(["--shift"], type=float),
        click.Option(["--box"], type=float, nargs=2),
        click.Option(["--tag"]),
    ]
    context = click.Command("train", params=options).make_context("train", fill_command(["{*}"], VALUES))
    assert context.params == VALUES | {"box": tuple(VALUES["box"])}


@pytest.mark.parametrize(("kind", "load"), [("json", json.loads), ("yaml", yaml.safe_load)])
def test_a_file_holds_them_all_with_dotted_names_nested(kind, load, tmp_path):
    base, texts = {"kernel": "rbf", "C": 1}, ["no", "1e-3", "007", "é: #\n", "\U0001f600"]
    values = VALUES | {"model.C": 1e-6, "model": base, "data.split.texts": texts}
    flag, shift = fill_command([f"--config={{*.{kind}}}", "s={shift}"], values, tmp_path)
    assert load(Path(flag.removeprefix("--config=")).read_text(encoding="ascii")) == VALUES | {
        "model": {"kernel": "rbf", "C": 1e-6},
        "data": {"split": {"texts": texts}},
    }
    assert (shift, base["C"]) == ("s=-1e-05", 1)


def test_a_name_that_is_both_a_value_and_a_section_is_refused():
    with pytest.raises(InputError, match=r"model\.C cannot be nested within model, which is 'svm'"):
        check_placeholders(["{*.json}"], {"model.C": 1}, fixed={"model": "svm"})


def test_other_braces_are_left_alone():
    command = ["sh", "-c", "echo ${*} {other} {*.json,*.txt}", "{a}"]
    assert fill_command(command, {"a": "{b}", "b": 1}) == [*command[:3], "{b}"]


@pytest.mark.parametrize(
    ("word", "advice"),
    [("x", "or {*} for all"), ("{rates}", "rates"), ("train {*}", "of its own"), ("{*.yml}", "{*.yaml}")],
)
def test_a_value_that_nothing_takes_is_refused(word, advice):
    with pytest.raises(InputError, match=r"no \{rate\}") as error:
        check_placeholders(["run", word], {"rate": 1})
    assert advice in str(error.value)
