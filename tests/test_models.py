"""The registry: what is promoted, what is kept, and what survives rivals and crashes."""

import json
import math
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from helpers import cli, cli_json

from tuneline.errors import InputError, NotFound
from tuneline.models import ModelRegistry, current_path


@pytest.fixture
def registry():
    return ModelRegistry()


def add(registry, score, **fields):
    folder = Path(f"model-{score}")
    folder.mkdir(exist_ok=True)
    (folder / "weights").write_text(str(score))
    return registry.add("m", folder, metrics={"score": score}, **fields).number


def offer(registry, score, **rule):
    return registry.promote("m", add(registry, score), metric="score", **rule)


def weights():
    return (current_path("m") / "weights").read_text()


@pytest.mark.parametrize(
    ("old", "new", "rule", "outcome"),
    [
        (0.2, 0.3, {}, "promoted"),
        (0.2, 0.2, {}, "kept"),
        (0.2, 0.1, {}, "kept"),
        (0.2, 0.3, {"margin": 0.1}, "promoted"),
        (0.2, 0.29, {"margin": 0.1}, "kept"),
        (0.2, 0.1, {"direction": "minimize"}, "promoted"),
        (0.2, 0.3, {"direction": "minimize"}, "kept"),
        (0.2, math.nan, {}, "kept"),
        (0.2, math.inf, {}, "kept"),
    ],
)
def test_only_a_model_that_is_better_by_the_margin_becomes_current(registry, old, new, rule, outcome):
    offer(registry, old)
    assert offer(registry, new, **rule).outcome == outcome
    assert weights() == str(new if outcome == "promoted" else old)
    assert len(registry.versions("m")) == 2


def test_the_current_model_is_measured_anew_when_a_way_is_given(registry):
    offer(registry, 0.9)
    assert offer(registry, 0.5, score_current=lambda old: {"score": 0.4}).outcome == "promoted"


def test_a_run_that_loses_the_race_is_compared_with_the_winner(registry):
    offer(registry, 1)
    compared = []

    def measure(current):
        compared.append(current.number)
        if len(compared) == 1:
            offer(registry, 9)
        return current.metrics

    assert offer(registry, 5, score_current=measure).outcome == "kept"
    assert (compared, weights()) == ([1, 3], "9")


def test_of_many_runs_at_once_the_best_ends_up_current_and_none_is_lost():
    scores = [3, 11, 7, 1, 12, 5, 9, 2, 8, 4, 10, 6]
    with ThreadPoolExecutor(len(scores)) as pool:
        list(pool.map(lambda score: offer(ModelRegistry(), score), scores))
    registry = ModelRegistry()
    assert weights() == "12"
    assert sorted(version.metrics["score"] for version in registry.versions("m")) == sorted(scores)
    assert sorted(decision.candidate for decision in registry.decisions("m")) == list(range(1, 13))


PROMOTE_AND_DIE = """
import os, signal, sys
from tuneline.models import ModelRegistry

writes = int(sys.argv[1])

def die_before_a_write(frame, event, argument):
    global writes
    if frame.f_code.co_qualname in ("Store.put", "Store.create") and (writes := writes - 1) < 0:
        os.kill(os.getpid(), signal.SIGKILL)

registry = ModelRegistry()
sys.settrace(die_before_a_write)
version = registry.add("m", "better", metrics={"score": 2}, key="step")
registry.promote("m", version.number, metric="score", recipe="new")
"""


def test_kill_9_before_any_write_of_a_promotion_loses_nothing_and_a_retry_completes_it(registry):
    offer(registry, 1, recipe="old")
    Path("better").mkdir()
    for name in ("weights", "vocabulary"):
        Path("better", name).write_text("2")

    writes = 0
    while (code := subprocess.run([sys.executable, "-c", PROMOTE_AND_DIE, str(writes)]).returncode) == -9:
        assert (weights(), registry.last_decision("m").recipe) == ("1", "old")
        writes += 1
    assert (code, writes) == (0, 4)
    assert (weights(), (current_path("m") / "vocabulary").read_text()) == ("2", "2")
    assert [version.number for version in registry.versions("m")] == [1, 2]


def test_repeating_a_promotion_does_not_undo_a_rollback(registry):
    offer(registry, 1)
    first = offer(registry, 2, recipe="r")
    assert registry.rollback("m").recipe == "r"
    assert registry.promote("m", 2, metric="score") == first
    assert weights() == "1"


def test_the_command_line_lists_and_rolls_back_past_versions_that_were_never_current(registry):
    params = {"lr": 2.0, "units": 3, "note": "007"}
    registry.promote("m", add(registry, 1, params=params, data_fingerprint="abc", run_id="run-1"))
    for score in (0, 2, 3):
        offer(registry, score)
    (model,) = cli_json("models list")["models"]
    first = model["versions"][0]
    assert (model["current"], first["data_fingerprint"], first["run_id"]) == (4, "abc", "run-1")
    assert json.dumps(first["params"]) == json.dumps(params)

    assert cli_json("models rollback", "m")["current"] == 3
    assert registry.rollback("m").current == 1
    assert "--to" in cli("models", "rollback", "m", code=2).stderr
    assert registry.rollback("m", to=2).current == 2
    assert [line.split()[1] for line in cli("models", "list").stdout.splitlines()[1:]] == [
        "1",
        "2*",
        "3",
        "4",
    ]


def test_mistakes_are_named_and_change_nothing(registry):
    offer(registry, 1)
    Path("empty").mkdir()
    with pytest.raises(InputError, match="holds no file"):
        registry.add("m", "empty")
    with pytest.raises(InputError, match="Did you mean 'score'"):
        registry.promote("m", add(registry, 2), metric="scor")
    with pytest.raises(InputError, match="margin"):
        offer(registry, 3, margin=-1)
    with pytest.raises(NotFound, match="no version 9"):
        registry.rollback("m", to=9)
    with pytest.raises(NotFound, match="No model 'other'"):
        current_path("other")
    with pytest.raises(InputError, match="not a valid model name"):
        current_path("../m")
    assert weights() == "1"
