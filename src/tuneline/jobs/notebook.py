"""How handles and results look in a notebook."""

from html import escape

from tuneline.jobs.progress import describe_best, describe_counts, describe_values, task_values
from tuneline.records import RunStatus

_ROWS = 20


def status_html(status: RunStatus) -> str:
    """A headline and a table of tasks, the best first."""
    headline = [f"{status.state}", describe_counts(status), describe_best(status), status.message]
    best = status.best_task
    tasks = sorted(status.tasks, key=lambda task: task is not best)
    rows = [
        [
            task.name,
            task.state,
            describe_values(task_values(status, task)),
            describe_values(task.metrics),
            task.message,
        ]
        for task in tasks[:_ROWS]
    ]
    header = (
        ["trial", "state", "parameters"] if status.kind == "experiment" else ["task", "state", "arguments"]
    )
    table = _row("th", [*header, "metrics", "message"]) + "".join(_row("td", row) for row in rows)
    more = f"<p>and {len(tasks) - _ROWS} more</p>" if len(tasks) > _ROWS else ""
    summary = escape(" · ".join(filter(None, headline)))
    warnings = "".join(f"<p><b>Warning:</b> {escape(warning)}</p>" for warning in status.warnings)
    return f"<p><b>{escape(status.id)}</b> {summary}</p>{warnings}<table>{table}</table>{more}"


def _row(tag: str, cells: list[str]) -> str:
    return (
        "<tr>" + "".join(f'<{tag} style="text-align:left">{escape(cell)}</{tag}>' for cell in cells) + "</tr>"
    )
