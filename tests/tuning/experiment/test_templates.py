"""The shipped templates, given values as people write them."""

from pathlib import Path

import pytest
from helpers import cli, cli_json

from tuneline import Float, InputError, Int
from tuneline.tuning.experiment.load import as_experiment, lint_source, render
from tuneline.tuning.experiment.values import parse_values


def values(text):
    return parse_values(text, "values.yaml")


@pytest.mark.parametrize("key", ["command", "parameters", "metric", "direction"])
@pytest.mark.parametrize("blank", ["", "~", '""', '" "', "[]"])
def test_an_essential_left_empty_is_refused(key, blank):
    with pytest.raises(InputError, match=rf"^random.yaml.j2:\d: cannot render: {key} is empty"):
        render("random", values(f"{key}: {blank}"))


def test_other_values_left_empty_are_as_if_left_out():
    blanks = values("goal:\nseed:\nnamespace:\nmax_trials:\ncpu:\ngpus:\nimage:\nmemory: 1Gi")
    assert render("random", blanks) == render("random", memory="1Gi")


@pytest.mark.parametrize(
    ("text", "severity", "message"),
    [
        ("parameters: {units: [1, 2], lr: [0.1]}", "error", "ignores 'units'"),
        ("metric: val_loss", "warning", "'val_loss' is only a parabola's height"),
        ("image: team/trainer:1", "warning", "nothing of yours in 'team/trainer:1' runs"),
    ],
)
def test_the_toy_trainer_does_not_pass_for_the_users(text, severity, message):
    for findings in (lint_source("tpe", values(text)), lint_source(render("tpe", values(text)).to_yaml())):
        (finding,) = findings
        assert finding.severity == severity and message in finding.message
    assert lint_source("tpe", values(f"{text}\ncommand: python3 train.py")) == []


@pytest.mark.parametrize(
    ("written", "dimension"),
    [
        ('{min: "32", max: "256"}', Int(32, 256)),
        ("{min: 32, max: 256, step: '32'}", Int(32, 256, step=32)),
        ("{min: +32, max: 1_024, step: }", Int(32, 1024)),
        ('{min: "32", max: "256.0"}', Float(32, 256)),
        ('{min: "32", max: "256", type: double}', Float(32, 256)),
        ('{min: 32, max: 256, log: "false"}', Int(32, 256)),
        ("{min: 32, max: 256, log: n}", Int(32, 256)),
        ('{min: 32, max: 256, log: "True"}', Int(32, 256, log=True)),
        ("{min: 32, max: 256, log: 2}", Int(32, 256, log=True)),
    ],
)
def test_a_range_means_the_same_in_quotes(written, dimension):
    given = values(f"command: train\nparameters:\n  units: {written}")
    assert as_experiment(render("random", given)).space == {"units": dimension}


@pytest.mark.parametrize(
    ("written", "guess"),
    [
        ("min: 32.0, max: 256.0", "double"),
        ("min: 1e2, max: 1e4, step: 100", "double"),
        ("min: 0, max: 1", "int"),
        ("min: 0.0, max: 1.0", None),
        ("min: 1, max: 10.0", None),
        ("min: 1.0, max: 3.0, step: 0.5", None),
        ("min: 32.0, max: 256.0, type: int", None),
    ],
)
def test_a_type_that_had_to_be_guessed_gets_a_warning(written, guess, caplog):
    given = values(f"command: train\nparameters:\n  x: {{{written}}}")
    as_experiment(render("random", given))
    assert [f"is taken as {guess}." in each for each in caplog.messages] == ([True] if guess else [])
    assert len(lint_source("random", given)) == len(caplog.messages)


def test_render_shows_a_templates_warning_and_says_when_a_values_file_is_empty():
    Path("values.yaml").touch()
    done = cli("render", "random", "--values", "values.yaml", "--set", "parameters={lr: {min: 0, max: 1}}")
    assert "values.yaml holds no values" in done.stderr and "lr, from 0 to 1, is taken as int" in done.stderr


def test_a_key_that_slipped_out_of_its_parameter_is_refused():
    with pytest.raises(InputError, match="the variable 'log' is unused"):
        render("random", log=True)


def test_an_unclear_log_is_refused():
    with pytest.raises(InputError, match="log of lr is 'linear'"):
        render("random", parameters={"lr": {"min": 0.1, "max": 1, "log": "linear"}})


def test_awkward_values_reach_the_trainer_as_one_word_each():
    prompts = ["it's", "a'; echo RUN; echo '", "$HOME x"]
    seen = Path("seen").absolute()
    Path("show.sh").write_text(f'printf "%s\\n" "$@" >>"{seen}"; echo loss=1')
    Path("values.yaml").write_text(f"command: sh show.sh\nparameters:\n  prompt: {prompts}")

    assert cli_json("lint", "grid", "--values", "values.yaml")["findings"] == []
    trials = cli_json("tune", "grid", "--values", "values.yaml")["trials"]

    assert sorted(trial["params"]["prompt"] for trial in trials) == sorted(prompts)
    assert sorted(seen.read_text().splitlines()) == sorted(f"--prompt={each}" for each in prompts)
