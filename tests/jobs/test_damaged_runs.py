"""One damaged record is reported, hides no other run, and stops no driver for good."""

from pathlib import Path

import pytest
from helpers import cli, cli_json, eventually, kill, processes_of

import tuneline

RUNS = Path(".tuneline/runs")


def batch(run_id):
    handle = tuneline.map("echo loss={n}", {"n": [1, 2]}, id=run_id, name=f"{run_id}-name", max_concurrent=1)
    handle.wait()
    eventually(lambda: not processes_of(run_id))
    return handle


def test_a_damaged_run_or_summary_hides_no_other_run():
    for run_id in ("whole", "no-run", "no-summary"):
        batch(run_id)
    (RUNS / "no-run/run.json").write_text("")
    (RUNS / "no-summary/summary.json").write_text('{"format": 2, "id')

    listed = cli("list")
    rows = {line.split()[0]: line.split()[2] for line in listed.stdout.splitlines()[1:]}
    assert rows == {"whole": "SUCCEEDED", "no-summary": "UNKNOWN"}
    assert "no-run/run.json is damaged" in listed.stderr and "no-summary is not known" in listed.stderr
    assert tuneline.attach("whole-name").id == "whole"

    with pytest.raises(tuneline.SetupError, match=r"summary.json is damaged.*tuneline wait no-summary"):
        tuneline.attach("no-summary").status()
    status = tuneline.attach("no-summary").wait()
    assert [(task.attempts, task.metrics) for task in status.tasks] == [(1, {"loss": 1}), (1, {"loss": 2})]


def test_a_task_whose_result_is_damaged_runs_again():
    handle = batch("result")
    for name in ("summary.json", "tasks/0/1/result.json", "lease.json", "units/u0/000001.json"):
        (RUNS / "result" / name).write_bytes(b"\0" * 10)
    status = tuneline.attach(handle.id).wait()
    assert [(task.attempts, task.metrics) for task in status.tasks] == [(2, {"loss": 1}), (1, {"loss": 2})]
    assert any("tasks/0/1/result.json is damaged" in warning for warning in status.warnings)


@pytest.mark.parametrize(("lost", "kept"), [("000000.json", 2), ("000002.json", 3)])
def test_a_trial_whose_values_are_lost_lends_its_result_to_no_other(lost, kept):
    options = {"minimize": "loss", "algorithm": "random", "max_trials": 3, "max_concurrent": 1}
    tuneline.tune("echo loss={x}", {"x": tuneline.Float(0, 1)}, id="values", **options)
    eventually(lambda: not processes_of("values"))
    (RUNS / "values/summary.json").unlink()
    (RUNS / "values/units/u0" / lost).write_text("")
    result = tuneline.attach("values").wait()
    usable = [trial for trial in result.trials if trial.state == "SUCCEEDED"]
    assert len(usable) == kept and all(trial.metrics["loss"] == trial.params["x"] for trial in usable)
    assert len(result.trials) == 3 and any(f"{lost} is damaged" in warning for warning in result.warnings)


def test_a_driver_goes_on_past_a_damaged_interim_record_and_obeys_a_damaged_request_to_cancel():
    handle = tuneline.map(["sh", "-c", "echo loss=1; sleep 600"], id="interim")
    interim = RUNS / "interim/tasks/0/1/interim.json"
    eventually(interim.exists)
    kill(handle.id, "driver")
    interim.write_text("{")

    def reported():
        cli_json("wait", handle.id, "--timeout", "1", code=3)
        return any("interim.json is damaged" in warning for warning in handle.status().warnings)

    eventually(reported)
    (RUNS / "interim/cancel.json").write_text("")
    assert handle.wait().state == "CANCELLED"
