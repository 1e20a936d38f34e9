"""The chart of a search with several objectives, or with constraints."""

from tuneline.records import RunStatus, State, TaskStatus
from tuneline.reports.styling import BEST, COLOURS, Figure, figure, hover, value_axis

_BOUND = {"type": "line", "line": {"color": COLOURS[State.FAILED], "width": 1, "dash": "dash"}}
_UPRIGHT, _LEVEL = {"yref": "paper", "y0": 0, "y1": 1}, {"xref": "paper", "x0": 0, "x1": 1}


def judged_metrics(status: RunStatus) -> list[str]:
    """The objectives, and then the constrained metrics."""
    names = [each.name for each in status.objectives] + [each.name for each in status.constraints]
    return list(dict.fromkeys(names))


def front_chart(status: RunStatus) -> Figure | None:
    """The first objective against the next metric that trials are judged by."""
    if len(names := judged_metrics(status)) < 2:
        return None
    up, across = names[:2]
    known = [t for t in status.tasks if t.eligible and None not in map(t.metrics.get, (up, across))]
    if not known:
        return None
    front, contenders = status.front, {status.tasks[place].index for place in status.contenders()}
    beaten = contenders - {task.index for task in front}
    out = [task for task in known if task.index not in contenders]

    def values(tasks: list[TaskStatus], name: str) -> list[float]:
        return [task.metrics[name] or 0.0 for task in tasks]

    def marks(name: str, tasks: list[TaskStatus], colour: str, symbol: str = "circle") -> Figure:
        return {
            "name": name,
            "mode": "markers",
            "x": values(tasks, across),
            "y": values(tasks, up),
            "text": [hover(status, task) for task in tasks],
            "hoverinfo": "text+x+y",
            "marker": {"color": colour, "size": 8, "symbol": symbol},
        }

    # With two objectives, the steps enclose all that the front beats.
    steps = {"mode": "lines+markers", "line": {"shape": "vh", "width": 2}}
    traces = [
        marks("stopped early", [t for t in out if not status.excess(t)], COLOURS[State.EARLY_STOPPED]),
        marks("not feasible", [t for t in out if status.excess(t)], COLOURS[State.CANCELLED], "circle-open"),
        marks("beaten", [t for t in known if t.index in beaten], COLOURS[State.SUCCEEDED]),
        marks("front", front, BEST) | (steps if len(status.objectives) == 2 else {}),
    ]
    bounds = [
        _BOUND | line | {f"{axis}0": each.bound, f"{axis}1": each.bound}
        for axis, name, line in (("x", across, _UPRIGHT), ("y", up, _LEVEL))
        for each in status.constraints
        if each.name == name
    ]
    axes = (value_axis(name, values(known, name)) for name in (across, up))
    return figure([trace for trace in traces if trace["x"]], *axes, shapes=bounds)
