"""What the report's charts have in common: colours, axes, and labels that stay text."""

from html import escape
from typing import Any

from tuneline.jobs.progress import describe_values, task_values
from tuneline.records import RunStatus, State, TaskStatus
from tuneline.reports.analysis import wants_log_scale

Figure = dict[str, Any]

BEST = "#e8590c"
COLOURS = {
    State.SUCCEEDED: "#3b6fd4",
    State.EARLY_STOPPED: "#c99700",
    State.FAILED: "#c92a2a",
    State.RUNNING: "#2b9348",
    State.PENDING: "#7048e8",
    State.CANCELLED: "#8a94a3",
}
_GRID = "#edf0f4"


def figure(traces: list[Figure], x: Figure, y: Figure, **more: Any) -> Figure:
    layout = {
        "xaxis": x,
        "yaxis": y,
        "font": {"family": "Inter, system-ui, sans-serif", "size": 12, "color": "#394251"},
        "margin": {"l": 56, "r": 12, "t": 28, "b": 44},
        "legend": {"orientation": "h", "x": 1, "xanchor": "right", "y": 1, "yanchor": "bottom"},
        "showlegend": True,
        "hovermode": "closest",
    }
    return {"data": traces, "layout": layout | more}


def titled(title: str, **more: Any) -> Figure:
    return {
        "title": {"text": label_of(title)},
        "gridcolor": _GRID,
        "zeroline": False,
        "automargin": True,
    } | more


def value_axis(name: str, values: list[float]) -> Figure:
    return titled(name, type="log", dtick=1, exponentformat="e") if wants_log_scale(values) else titled(name)


def label_of(text: str, most: int = 28) -> str:
    """Plotly reads a few HTML tags in any text, so users' text is escaped for it too."""
    return escape(text if len(text) <= most else f"{text[: most - 1]}…", quote=False)


def hover(status: RunStatus, task: TaskStatus) -> str:
    return f"#{task.index} {label_of(describe_values(task_values(status, task)), 120)}"


def word(state: State) -> str:
    return "paused" if state is State.PENDING else state.lower().replace("_", " ")
