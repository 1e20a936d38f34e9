"""What must hold of a run after any fault."""

import re
from collections import Counter

from tuneline.jobs.job import task_value
from tuneline.records import Assignment, Attempt, Inputs, Marker, Record, Run, RunStatus

_RECORDS = {"run": Run, "summary": RunStatus, "inputs": Inputs, "result": Attempt, "cancel": Marker}


def results_so_far(folder):
    keys = [key for key in folder.store.list(f"{folder.prefix}/tasks") if key.endswith("/result.json")]
    return {key: folder.store.get(key) for key in keys}


def check_run(handle, count, seen):
    """Every record opens; no result in `seen` is lost; each task counts once, and has its own value."""
    folder, status = handle.folder, handle.follow(600)
    for key in folder.store.list(folder.prefix):
        if match := re.search(r"(\w+)\.json$", key):
            assert _RECORDS.get(match[1], Assignment if match[1].isdigit() else Record).read(
                folder.store, key
            )

    results = results_so_far(folder)
    assert seen.items() <= results.items()
    successes = Counter(key.split("/")[-3] for key, data in results.items() if b'"state":"SUCCEEDED"' in data)
    assert (status.state, [task.index for task in status.tasks]) == ("SUCCEEDED", list(range(count)))
    assert successes == {task.name: 1 for task in status.tasks}
    assert len(results) == sum(task.attempts for task in status.tasks)
    values = [(task.params or task.args)["x"] for task in status.tasks]
    assert [task_value(folder, task) for task in status.tasks] == values
    assert len(set(values)) == count
    return status
