"""What must hold of a run after any fault."""

import re
from collections import Counter

from tuneline.jobs.job import task_value
from tuneline.records import Answer, Assignment, Attempt, Inputs, Marker, Record, Run, RunStatus

_RECORDS = {"run": Run, "summary": RunStatus, "inputs": Inputs, "result": Attempt, "cancel": Marker}


def results_so_far(folder):
    keys = [key for key in folder.store.list(f"{folder.prefix}/tasks") if key.endswith("/result.json")]
    return {key: folder.store.get(key) for key in keys}


def check_records(handle, seen):
    """Every record opens, and no result in `seen` is lost."""
    folder = handle.folder
    for key in folder.store.list(folder.prefix):
        if match := re.search(r"(\w+)\.json$", key):
            kind = (
                Assignment
                if "/units/" in key
                else Answer
                if "/answers/" in key
                else _RECORDS.get(match[1], Record)
            )
            assert kind.read(folder.store, key)
    results = results_so_far(folder)
    assert seen.items() <= results.items()
    return results


def check_halving(handle, count, seen):
    """No trial is lost, each has one curve, the best is trained to the end, and no pause is undone."""
    result = handle.wait(600)
    results = check_records(handle, seen)
    assert [trial.index for trial in result.trials] == list(range(count))
    assert len(results) == sum(trial.attempts for trial in result.trials)
    assert result.params["level"] == min(trial.params["level"] for trial in result.trials)
    assert result.status.best_task.state == "SUCCEEDED"
    for trial in result.trials:
        assert trial.state in ("SUCCEEDED", "EARLY_STOPPED")
        curve = trial.curves["loss"]
        assert curve == [(step, trial.params["level"] + 1 / step) for step in sorted(dict(curve))]
        ran = [int(step) for step in re.findall(r"ran (\d+)", handle.logs(trial.index))]
        assert ran == sorted(ran), "it went back behind its checkpoint"
        assert len(ran) - len(set(ran)) < trial.attempts


def check_run(handle, count, seen):
    """Each task counts once, and has its own value."""
    folder, status = handle.folder, handle.follow(600)
    results = check_records(handle, seen)
    successes = Counter(key.split("/")[-3] for key, data in results.items() if b'"state":"SUCCEEDED"' in data)
    assert (status.state, [task.index for task in status.tasks]) == ("SUCCEEDED", list(range(count)))
    assert successes == {task.name: 1 for task in status.tasks}
    assert len(results) == sum(task.attempts for task in status.tasks)
    values = [(task.params or task.args)["x"] for task in status.tasks]
    assert [task_value(folder, task) for task in status.tasks] == values
    assert len(set(values)) == count
    return status
