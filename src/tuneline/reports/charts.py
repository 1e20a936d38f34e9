"""The report's charts, as Plotly figures. All are SVG, so they need no GPU in the browser."""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence

from tuneline.records import Attempt, RunStatus, Series, State, TaskStatus
from tuneline.reports.analysis import Axis, axis_of, scored
from tuneline.reports.pauses import Attempts, Savings
from tuneline.reports.styling import BEST, COLOURS, Figure, figure, hover, label_of, titled, value_axis, word

_SHADES = ("#cfd8e6", "#a9bde0", "#7c9ddb", "#3b6fd4", "#173f91")  # From the worst fifth to the best.


def objective_over_time(status: RunStatus) -> Figure | None:
    points = sorted(scored(status), key=lambda pair: pair[0].finished or 0)
    if not points or not status.objective:
        return None
    clock = _Clock(status)
    traces: list[Figure] = [
        {
            "name": word(state),
            "mode": "markers",
            "x": [clock(task.finished) for task, _ in own],
            "y": [value for _, value in own],
            "text": [hover(status, task) for task, _ in own],
            "hoverinfo": "text+y",
            "marker": {"color": COLOURS[state], "size": 8 if len(points) < 200 else 5, "opacity": 0.7},
        }
        for state in COLOURS
        if (own := [pair for pair in points if pair[0].state is state])
    ]
    values = [value for _, value in points]
    feasible = [(task, value) for task, value in points if status.excess(task) == 0]
    better = min if status.objective.direction == "minimize" else max
    record = list(itertools.accumulate((value for _, value in feasible), better))
    line = {"color": BEST, "shape": "hv", "width": 2}
    times = [clock(task.finished) for task, _ in feasible]
    traces.append(
        {"name": "best so far", "mode": "lines", "x": times, "y": record, "line": line, "hoverinfo": "y"}
    )
    return figure(traces, titled(clock.unit, rangemode="tozero"), value_axis(status.objective.name, values))


def parallel_coordinates(status: RunStatus, axes: list[Axis]) -> Figure | None:
    points = scored(status)
    if not points or not axes or not status.objective:
        return None
    axes = [*axes, axis_of(status.objective.name, [value for _, value in points])]
    worst_first = sorted(
        range(len(points)), key=lambda row: points[row][1], reverse=status.objective.direction == "minimize"
    )
    best = [row for row, (task, _) in enumerate(points) if task is status.best_task]

    def lines(rows: list[int], colour: str, width: float) -> Figure:
        x = [place for _ in rows for place in [*range(len(axes)), None]]
        y = [place for row in rows for place in [*(round(axis.positions[row], 4) for axis in axes), None]]
        return {
            "mode": "lines",
            "x": x,
            "y": y,
            "line": {"color": colour, "width": width},
            "hoverinfo": "skip",
        }

    count, width = len(points), 1.3 if len(points) < 200 else 0.4
    traces = [
        lines(worst_first[count * fifth // 5 : count * (fifth + 1) // 5], shade, width)
        for fifth, shade in enumerate(_SHADES)
    ]
    names = [label_of(axis.name) for axis in axes]
    label = {
        "showarrow": False,
        "xanchor": "left",
        "xshift": 3,
        "bgcolor": "rgba(255,255,255,.85)",
        "font": {"size": 11},
    }
    return figure(
        [*traces, lines(best, BEST, 3)],
        {"tickvals": list(range(len(axes))), "ticktext": names, "side": "top"}
        | {"gridcolor": "#5b6676", "zeroline": False, "range": [-0.15, len(axes) - 0.7], "automargin": True},
        {"visible": False, "range": [min(min(axis.positions) for axis in axes) - 0.05, 1.05]},
        showlegend=False,
        margin={"l": 16, "r": 16, "t": 30, "b": 8},
        annotations=[
            label | {"x": x, "y": y, "text": label_of(text)}
            for x, axis in enumerate(axes)
            for y, text in axis.ticks
        ],
    )


def importance_bars(shares: Mapping[str, float]) -> Figure | None:
    if not shares:
        return None
    bars = {"type": "bar", "orientation": "h", "x": list(shares.values()), "y": list(range(len(shares)))}
    style = {
        "marker": {"color": COLOURS[State.SUCCEEDED]},
        "texttemplate": "%{x:.0%}",
        "hoverinfo": "skip",
        "width": 0.5,
    }
    names = {"tickvals": list(range(len(shares))), "ticktext": [f"{label_of(name)}  " for name in shares]}
    rows = {
        "range": [max(len(shares), 3) - 0.5, -0.5],
        "automargin": True,
        "showgrid": False,
        "zeroline": False,
    }
    return figure(
        [bars | style], titled("share", tickformat=".0%", range=[0, 1]), names | rows, showlegend=False
    )


def learning_curves(
    status: RunStatus, metric: str, curves: list[tuple[TaskStatus, Series]], halving: Savings | None
) -> Figure | None:
    if not any(len(series.curve) > 1 for _, series in curves):
        return None
    traces: list[Figure] = []
    named: set[str] = set()
    for task, series in sorted(
        curves, key=lambda pair: (pair[0] is status.best_task, pair[0].state is State.EARLY_STOPPED)
    ):
        best, stopped = task is status.best_task, task.state is State.EARLY_STOPPED
        name = "best" if best else word(task.state)
        traces.append(
            {
                "name": name,
                "legendgroup": name,
                "showlegend": name not in named,
                "mode": "lines+markers" if stopped else "lines",
                "x": [step for step, _ in series.curve],
                "y": [value for _, value in series.curve],
                "hovertext": hover(status, task),
                "hoverinfo": "text+y",
                "opacity": 1 if best else 0.7 if len(curves) < 50 else 0.35,
                "line": {"color": BEST if best else COLOURS.get(task.state), "width": 3 if best else 1.2},
                "marker": {"symbol": "x-thin", "size": [0] * (len(series.curve) - 1) + [8]}
                | {"line": {"width": [0] * (len(series.curve) - 1) + [2], "color": "#8a6800"}},
            }
        )
        named.add(name)
    values = [value for _, series in curves for _, value in series.curve if value is not None]
    short = max(series.curve[-1][0] for _, series in curves if series.curve) < 8
    shapes = [_rung_line(rung.step) for rung in halving.rungs[:-1]] if halving else []
    traces += _resumptions(curves, halving) if halving else []
    return figure(
        traces, titled("step", dtick=1 if short else None), value_axis(metric, values), shapes=shapes
    )


def _rung_line(step: int) -> Figure:
    line = {"color": "#8a94a3", "width": 1, "dash": "dot"}
    return {"type": "line", "x0": step, "x1": step, "yref": "paper", "y0": 0, "y1": 1, "line": line}


def _resumptions(curves: list[tuple[TaskStatus, Series]], halving: Savings) -> list[Figure]:
    """A ring wherever a trial paused and later went on."""
    points = [
        (step, value)
        for task, series in curves
        for step, value in series.curve[:-1]
        if step in halving.pauses.get(task.index, ())
    ]
    marker = {"symbol": "circle-open", "size": 8, "color": COLOURS[State.PENDING], "line": {"width": 2}}
    places = {"x": [step for step, _ in points], "y": [value for _, value in points]}
    return (
        [{"name": "resumed", "mode": "markers", "marker": marker, "hoverinfo": "skip"} | places]
        if points
        else []
    )


def timeline(status: RunStatus, attempts: Attempts) -> Figure | None:
    """A bar for each attempt, on the first lane that was free, so that the lanes show what ran at once."""
    clock, busy = _Clock(status), list[tuple[float, int]]()
    bars: dict[State, list[tuple[TaskStatus, int, float, float]]] = defaultdict(list)
    spans = [(task, span) for task in status.tasks for span in _spans(task, attempts.get(task.index, ()))]
    for task, (started, finished) in sorted(spans, key=lambda pair: pair[1][0]):
        start, end = clock(started), clock(finished)
        lane = heapq.heappop(busy)[1] if busy and busy[0][0] <= start else len(busy) + 1
        heapq.heappush(busy, (end, lane))
        bars[task.state].append((task, lane, start, end))
    if not busy:
        return None
    traces = [
        {
            "name": word(state),
            "type": "bar",
            "orientation": "h",
            "y": [lane for _, lane, _, _ in own],
            "base": [start for _, _, start, _ in own],
            "x": [end - start for _, _, start, end in own],
            "hovertext": [hover(status, task) for task, *_ in own],
            "hoverinfo": "text",
            "width": 0.7,
            "marker": {
                "color": COLOURS.get(state),
                "line": {"color": "#fff", "width": int(len(status.tasks) < 200)},
            },
        }
        for state, own in bars.items()
    ]
    ticks = list(range(1, len(busy) + 1, 1 + len(busy) // 12))
    spare = max(3 - len(busy), 0) / 2  # So that one or two lanes do not fill the chart.
    lanes = titled("slot", range=[len(busy) + 0.5 + spare, 0.5 - spare], showgrid=False, tickvals=ticks)
    return figure(traces, titled(clock.unit, rangemode="tozero"), lanes, barmode="overlay")


def _spans(task: TaskStatus, attempts: Sequence[Attempt]) -> list[tuple[float, float | None]]:
    spans: list[tuple[float, float | None]] = [(each.started, each.finished) for each in attempts]
    return spans or ([(task.started, task.finished)] if task.started else [])


class _Clock:
    """Time since submission, in a unit that suits the run's length. None is the last moment known."""

    def __init__(self, status: RunStatus) -> None:
        self._start = status.created
        self._last = max(
            (task.finished or task.started or 0 for task in status.tasks), default=status.created
        )
        length = self._last - self._start
        self._size, self.unit = (
            (3600, "hours") if length > 3 * 3600 else (60, "minutes") if length > 180 else (1, "seconds")
        )

    def __call__(self, moment: float | None) -> float:
        return round(((moment or self._last) - self._start) / self._size, 4)
