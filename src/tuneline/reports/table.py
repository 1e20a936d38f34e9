"""A run's tasks as columns, and as a CSV file."""

import csv
import json
import os
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, TextIO, cast

from tuneline.jobs.progress import task_values
from tuneline.own_files import mark_own
from tuneline.records import RunStatus, TaskStatus
from tuneline.reports.subject import Subject, handle_of, output_path
from tuneline.text import NUMBER


def named_values(status: RunStatus, task: TaskStatus) -> dict[str, Any]:
    values = task_values(status, task)
    return values if isinstance(values, dict) else {"args": values}


def names(rows: Iterable[dict[str, Any]]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def is_number(value: Any) -> bool:
    """True of numbers, and of the text of one, as a command's values are."""
    return bool(NUMBER.fullmatch(value)) if isinstance(value, str) else type(value) in (int, float)


def write_csv(handle: Subject, target: str | os.PathLike[str] | TextIO) -> None:
    """Write a row for each trial or task. Text that a spreadsheet would run gets a leading apostrophe."""
    status = handle_of(handle).status()
    if not hasattr(target, "write"):
        with open(
            path := output_path(target), "w", encoding="utf-8", errors="backslashreplace", newline=""
        ) as file:
            _write(status, file)
        mark_own(path)
    else:
        _write(status, cast(TextIO, target))


def _write(status: RunStatus, file: TextIO) -> None:
    params = names(named_values(status, task) for task in status.tasks)
    metrics = names(task.metrics for task in status.tasks)
    header = ["index", "name", "state", *(f"param.{name}" for name in params)]
    header += [*(f"metric.{name}" for name in metrics), "attempts", "started", "seconds", "reason", "message"]
    front, judged = {task.index for task in status.front}, bool(status.other_objectives or status.constraints)
    header += ["feasible", "front"] * judged
    # All text is quoted, so that a program that splits on ";" cannot find a formula inside a cell either.
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(header)
    for task in status.tasks:
        values = named_values(status, task)
        started = task.started and datetime.fromtimestamp(task.started, UTC).isoformat(timespec="seconds")
        row = [
            task.index,
            task.name,
            task.state.value,
            *map(values.get, params),
            *map(task.metrics.get, metrics),
        ]
        row += [task.attempts, started, round(task.seconds, 3), task.reason, task.message]
        if judged:
            row += [None if (excess := status.excess(task)) is None else not excess, task.index in front]
        writer.writerow(map(_cell, row))


def _cell(value: Any) -> Any:
    if value is None or is_number(value):
        return value
    text = as_text(value)
    return (
        f"'{text}"
        if text.startswith(("\t", "\r")) or text.lstrip().startswith(("=", "+", "-", "@"))
        else text
    )
