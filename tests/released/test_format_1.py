"""A store that the first release wrote opens whole. `write_store.py` says how its runs came about.

`store_format_1.json` holds what that release printed. Keys and columns may be added, and none changed.
"""

import csv
import json
import shutil
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from helpers import cli, cli_json

import tuneline
from tuneline import kubeflow
from tuneline.cli.main import root
from tuneline.models import ModelRegistry
from tuneline.reports import write_report

HERE = Path(__file__).parent
HOME = "/tmp/example"  # The project's folder, on the machine that wrote the store.
PRINTED = json.loads((HERE / "store_format_1.json").read_text())
UNFINISHED = ["unfinished", "tpe", "function", "hyperband", "by-hand-ac21d861"]

same_python = pytest.mark.skipif(
    sys.version_info[:2] != (3, 11), reason="a pickled function runs only on the Python that sent it, 3.11"
)


@pytest.fixture(autouse=True)
def store(workspace):
    return shutil.copytree(HERE / "store_format_1", workspace / ".tuneline")


def move_home(record):
    """For a record that needs the project's folder to exist: it is now the test's."""
    record.write_text(record.read_text().replace(HOME, str(Path.cwd())))


def narrowed(now, then):
    """A JSON value without the keys that have been added since. The user's own values are left whole."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {
            key: now[key] if key in ("params", "metrics", "args") else narrowed(now[key], then[key])
            for key in now.keys() & then.keys()
        }
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(narrowed, now, then))
    return now


def ends(tasks):
    return [(task.state, task.attempts) for task in tasks]


def stored_trials(run_id):
    return json.loads((HERE / "store_format_1/runs" / run_id / "summary.json").read_text())["tasks"]


def finish(run_id):
    """Wait for a search. The trials that it had begun keep their names and values, to the type."""
    result = tuneline.attach(run_id).wait()
    before = [(trial["name"], repr(trial["params"])) for trial in stored_trials(run_id)]
    assert [(trial.name, repr(trial.params)) for trial in result.trials[: len(before)]] == before
    return result


@pytest.mark.parametrize("command", PRINTED)
def test_the_command_line_prints_what_it_did(command):
    done = CliRunner().invoke(root, command.split(), catch_exceptions=False)
    now, then = done.stdout_bytes.decode().replace(str(Path.cwd()), HOME), PRINTED[command]
    if "--json" in command:
        now = narrowed(json.loads(now), then)
    elif "--csv" in command:
        now, then = (list(csv.DictReader(text.splitlines())) for text in (now, then))
        now = narrowed(now, then)
    assert (now, done.stderr) == (then, "")


def test_every_run_is_listed():
    ended = {each["id"]: each["state"] for command, each in PRINTED.items() if command.startswith("status")}
    assert {run.id: run.state for run in tuneline.list_runs()} == ended | dict.fromkeys(UNFINISHED, "RUNNING")


def test_results_and_files_are_read():
    assert tuneline.attach("job").result() == 32
    assert tuneline.attach_batch("of-main").jobs[0].result() == 8
    with pytest.raises(tuneline.BatchError, match="ValueError: not yet"):
        tuneline.attach_batch("of-main").results()
    search = tuneline.attach("search").wait()
    assert (search.params, search.objective.value) == ({"lr": 0.25, "units": 2}, 0.25)
    assert (search.download() / "model.txt").read_text() == "0.25\n"


@pytest.mark.parametrize(("run_id", "words"), [("search", "search-1"), ("tpe", "tpe-1"), ("batch", "code 3")])
def test_a_report_is_written(run_id, words):
    html = write_report(tuneline.attach(run_id), "report.html").read_text()
    assert words in html and (run_id == "batch" or "Best parameters" in html)


def test_a_batch_of_commands_is_retried():
    batch = tuneline.attach_batch("batch").retry_failed()
    assert ends(batch.wait().tasks) == [("SUCCEEDED", 1), ("FAILED", 2)]
    assert batch.logs(1) == "loss=3\n[tuneline] attempt 2\nloss=3\n"


@same_python
@pytest.mark.parametrize(
    ("run_id", "results"), [("of-a-module", [(4, "stored"), (9, "stored")]), ("of-main", [8, 27])]
)
def test_a_batch_of_calls_is_retried(run_id, results):
    batch = tuneline.attach_batch(run_id).retry_failed()
    assert batch.results() == results
    assert ends(batch.statuses()) == [("SUCCEEDED", 1), ("SUCCEEDED", 2)]


def test_an_unfinished_batch_goes_on():
    assert ends(tuneline.attach("unfinished").wait().tasks) == [("SUCCEEDED", n) for n in (1, 2, 1)]


def test_a_search_of_a_command_goes_on_with_its_checkpoint_and_its_early_stopping():
    assert cli_json("wait", "tpe")["best_trial"] == "tpe-11"
    trials = finish("tpe").trials
    done, stopped = ("SUCCEEDED", 1), ("EARLY_STOPPED", 1)
    assert ends(trials) == [done, done, stopped, ("SUCCEEDED", 2), stopped, *[done] * 7]
    assert [trials[index].metrics for index in (0, 3, 11)] == [{"loss": x} for x in (20.1, 17.1, 9.1)]
    assert "from the checkpoint" in cli("logs", "tpe", "--trial", "3").stdout
    assert len({trial.params["lr"] for trial in trials}) == 12
    for trial in trials:
        lr, units, act = (trial.params[name] for name in ("lr", "units", "act"))
        assert 1e-4 <= lr <= 1 and units in range(8, 65, 8) and act in ("relu", "tanh")
        assert f"got {lr} {units} {act}\n" in tuneline.attach("tpe").logs(trial.name)


@same_python
def test_a_search_of_a_function_goes_on():
    result = finish("function")
    assert ends(result.trials) == [("SUCCEEDED", n) for n in (1, 2, 1)]
    assert [trial.metrics for trial in result.trials] == [{"loss": x, "layers": 2} for x in (1.5, 0.5, 4.5)]
    assert result.params == {"x": 2.0, "shape": {"layers": [8, None]}}


def test_a_hyperband_search_goes_on_within_its_rung():
    trials, budgets = finish("hyperband").trials, {}
    for trial in trials:
        budgets.setdefault(trial.params["x"], []).append(trial.params["epochs"])
    assert sorted(budgets.values()) == [[1], [1], [1, 2], [1, 2, 4], [2], [2, 4], [2, 4], [4], [4], [4]]
    assert budgets[min(trial.params["x"] for trial in trials[4:7])] == [2, 4]


def test_a_hand_written_experiment_goes_on(store):
    move_home(store / "runs/by-hand-ac21d861/run.json")
    result = finish(tuneline.attach("by-hand").id)
    assert ends(result.trials) == [("SUCCEEDED", n) for n in (1, 2, 1)]
    assert [trial.metrics for trial in result.trials] == [
        {"accuracy": x, "loss": 2} for x in (0.16, 0.64, 0.32)
    ]
    assert result.params == {"batch_size": 64}


def test_a_search_is_resumed_and_a_trial_runs_again(capfd):
    search = tuneline.attach("tpe")
    search.cancel()
    assert ends(search.resume(max_trials=6).wait().trials)[3] == ("SUCCEEDED", 2)
    search.resume(max_trials=8)
    trials = finish("tpe").trials
    assert len({trial.params["lr"] for trial in trials}) == 8
    search.rerun(0)
    assert f"got {trials[0].params['lr']} " in capfd.readouterr().out


def test_a_model_is_served_rolled_back_and_replaced():
    registry = ModelRegistry()
    assert (registry.path("history") / "score").read_text() == "0.7"
    registry.rollback("history")
    assert (registry.path("history") / "score").read_text() == "0.5"

    Path("score").write_text("0.9")
    version = registry.add("history", "score", metrics={"accuracy": 0.9})
    registry.promote("history", version.number, metric="accuracy")
    assert (version.number, (registry.path("history") / "score").read_text()) == (5, "0.9")


@pytest.mark.slow
def test_a_schedule_ticks_and_retrains_on_new_data(store):
    assert [(each.name, each.when) for each in kubeflow.list_schedules()] == [
        ("often", "every 6h"),
        ("retrain", "every 1s"),
    ]
    kubeflow.pause_schedule("often")
    move_home(store / "schedules/retrain/schedule.json")
    Path("data").mkdir()
    Path("data/slope").write_text("3.5")

    assert kubeflow.serve_schedules(once=True), kubeflow.schedule_logs("retrain")

    tick = kubeflow.list_schedules()[1].last_run
    assert (tick.id, tick.state) == ("2", "SUCCEEDED")
    version = ModelRegistry().version("line")
    assert (version.number, version.params) == (2, {"slope": 3.5})


@pytest.mark.parametrize(
    ("text", "words"), [('{"format": 99}', "Upgrade tuneline"), ('{"form', "is damaged")]
)
def test_a_newer_or_damaged_record_gets_a_clear_message(store, text, words):
    (store / "runs/job/summary.json").write_text(text)
    with pytest.raises(tuneline.SetupError, match=words):
        tuneline.attach("job").status()
