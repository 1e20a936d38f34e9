"""Mistakes on the command line are refused with their cause."""

import os
from pathlib import Path

import pytest
from helpers import cli, cli_json


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["map", "--accelerator", "gpu-l5", "--", "true"], "gpu-l4"),
        (["map", "--", "echo", "{rate}", ":::", "rat=1"], "Did you mean 'rate'"),
        (["map", "--", "echo", "{x}", ":::", "1,2"], "NAME=V1,V2"),
        (["map", "--timeout", "soon", "--", "true"], "timeout is 'soon'"),
        (["map", "--max-concurrent", "0", "--", "true"], "max_concurrent is 0"),
        (["map", "--minimize", "a", "--maximize", "b", "--", "true"], "not both"),
        (
            ["map", "--", "{a}{b}{c}", *(w for n in "abc" for w in (":::", f"{n}={','.join('x' * 99)}"))],
            "100,000",
        ),
        (["map", "--store", "/proc/nowhere", "--", "true"], "Cannot write"),
        (["map", "--bogus"], "--bogus"),
        (["status", "nothing"], "tuneline list"),
        (["tune", "missing.yaml"], "missing.yaml"),
    ],
)
def test_bad_commands_start_nothing(args, words):
    assert words in cli_json(*args, code=2)["error"]["message"]
    assert not Path(".tuneline/runs").exists()


def test_a_dry_run_stores_nothing():
    assert cli("map", "--dry-run", "--", "echo", "{x}", ":::", "x=1,a b").stdout == "echo 1\necho 'a b'\n"
    assert "kind: Experiment" in cli("tune", "random", "--dry-run").stdout
    assert os.listdir() == []


def test_a_missing_program_is_named():
    assert "Cannot run no-such-program" in cli("map", "--", "no-such-program", code=1).stdout


def test_text_that_the_locale_cannot_spell_is_explained():
    env = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    Path("values.yaml").write_text("{parameters: {a: [é]}, command: echo loss=1}", encoding="utf-8")
    (trial,) = cli_json("tune", "grid", "--values", "values.yaml", code=1, env=env)["trials"]
    assert "PYTHONUTF8=1" in trial["message"] and "Traceback" not in trial["message"]

    Path("tuneline.toml").write_text('store = "données"\n', encoding="utf-8")
    said = cli("list", code=2, env=env).stderr
    assert r"donn\xe9es" in said and "PYTHONUTF8=1" in said
