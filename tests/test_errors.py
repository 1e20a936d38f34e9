"""Mistakes in Python calls are refused with their cause."""

import threading
from pathlib import Path

import pytest
import tasks

import tuneline


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: tuneline.run(acelerator="cpu"), "Did you mean 'accelerator'"),
        (lambda: tuneline.run("gpu-l4"), "Name each option"),
        (lambda: tuneline.run(retries=-1), "retries is -1"),
        (lambda: tasks.span.run_async(speed=1), "does not fit span"),
        (lambda: tasks.echo.run_async_map([]), "1 to 100,000"),
        (lambda: tasks.echo.run_async(threading.Lock()), "cannot be sent"),
        (lambda: tuneline.Data("absent"), "does not exist"),
        (lambda: tuneline.map("train > out.txt"), "no shell runs it"),
        (
            lambda: tuneline.tune(tasks.bowl, {"y": tuneline.Int(1, 2)}, minimize="l", max_trials=1),
            "takes no 'y'",
        ),
        (lambda: tuneline.tune(tasks.bowl, {"x": tuneline.Int(1, 2)}, max_trials=1), "Name the objective"),
        (lambda: tuneline.report(loss="low"), "single number"),
    ],
)
def test_bad_calls_start_nothing(mistake, words):
    with pytest.raises(tuneline.InputError, match=words):
        mistake()
    assert not Path(".tuneline/runs").exists()
