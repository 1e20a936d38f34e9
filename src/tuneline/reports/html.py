"""One HTML file that shows a run."""

import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

from tuneline.jobs.progress import describe_counts
from tuneline.layout import RunFolder
from tuneline.records import Attempt, RunStatus, Series, TaskStatus
from tuneline.reports import analysis, charts
from tuneline.reports.front_chart import front_chart, judged_metrics
from tuneline.reports.page import write_page
from tuneline.reports.pauses import Attempts, savings
from tuneline.reports.subject import Subject, handle_of, output_path
from tuneline.reports.table import named_values, names

MAX_CURVES = 200


def write_report(handle: Subject, path: str | os.PathLike[str]) -> Path:
    """Write the report of a run, finished or not, and return its absolute path."""
    target, handle = output_path(path), handle_of(handle)
    status = handle.status()
    axes = analysis.parameter_axes(status)
    metrics = Counter(name for task in status.tasks for name in task.metrics)
    metric = status.objective.name if status.objective else next((n for n, _ in metrics.most_common(1)), "")
    judged = judged_metrics(status)
    attempts = _attempts(handle.folder, status)
    halving = savings(handle.run, status, attempts)
    figures = {
        "objective": charts.objective_over_time(status),
        "front": front_chart(status),
        "importance": charts.importance_bars(analysis.importance(status, axes)),
        "parallel": charts.parallel_coordinates(status, axes),
        "curves": charts.learning_curves(status, metric, _curves(handle.folder, status, metric), halving),
        "timeline": charts.timeline(status, attempts),
    }
    values = [named_values(status, task) for task in status.tasks]
    return write_page(
        "report.html.j2",
        target,
        figures,
        status=status,
        noun="trial" if status.kind == "experiment" else "task",
        created=datetime.fromtimestamp(status.created, UTC),
        counts=describe_counts(status),
        halving=halving,
        values=values,
        value_names=names(values),
        metric_names=[name for name in dict.fromkeys([*judged, metric, *metrics]) if name in metrics][:8],
        judged=judged,
        max_curves=MAX_CURVES,
    )


def _attempts(folder: RunFolder, status: RunStatus) -> Attempts:
    """Those of the tasks that have had several, or may have paused."""

    def read(task: TaskStatus) -> list[Attempt]:
        return [each for number in range(task.attempts) if (each := folder.attempt(task.name, number + 1))]

    tasks = [task for task in status.tasks if task.attempts > 1 or status.trial_steps]
    with ThreadPoolExecutor(16) as pool:
        return {task.index: own for task, own in zip(tasks, pool.map(read, tasks), strict=True)}


def _curves(folder: RunFolder, status: RunStatus, metric: str) -> list[tuple[TaskStatus, Series]]:
    """The best task's curve, and those of an even sample of the others."""
    others = [task for task in status.tasks if metric in task.metrics and task is not status.best_task]
    tasks = [*others[:: len(others) // MAX_CURVES + 1], *filter(None, [status.best_task])]
    with ThreadPoolExecutor(16) as pool:
        pairs = zip(
            tasks, pool.map(lambda task: folder.measurements(task.name, task.attempts), tasks), strict=True
        )
        return [(task, each.metrics[metric]) for task, each in pairs if metric in each.metrics]
