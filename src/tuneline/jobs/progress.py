"""A run's status in words: live on a terminal, and as plain lines in a pipe or a pod's log."""

import json
import sys
import textwrap
import time
from typing import TYPE_CHECKING, Any, Self

from tuneline.durations import spell
from tuneline.records import RunStatus, State, TaskStatus

if TYPE_CHECKING:
    from rich.live import Live

_METRICS_SECONDS = 10  # Between the lines about running tasks, in a pipe or a log.


def describe_values(values: Any) -> str:
    """Parameters or arguments on one line. Floats are rounded; `--json` has them whole."""
    if isinstance(values, dict):
        return " ".join(f"{name}={_value(value)}" for name, value in values.items())
    return _value(values)


def _value(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    return value if isinstance(value, str) and value.isprintable() and " " not in value else json.dumps(value)


def task_values(status: RunStatus, task: TaskStatus) -> Any:
    return task.params if status.kind == "experiment" else task.args


def describe_counts(status: RunStatus) -> str:
    counts = status.counts
    done = counts[State.SUCCEEDED] + counts[State.EARLY_STOPPED] + counts[State.FAILED]
    parts = [f"{done}/{status.total} done" if status.total else f"{done} done"]
    for state in (State.RUNNING, State.FAILED, State.EARLY_STOPPED, State.CANCELLED, State.SKIPPED):
        if counts[state] or (state in (State.RUNNING, State.FAILED) and not status.state.final):
            parts.append(f"{counts[state]} {state.lower().replace('_', ' ')}")
    if paused := sum(task.paused for task in status.tasks):
        parts.append(f"{paused} paused")
    if status.trial_steps:
        parts.append(f"{sum(task.steps for task in status.tasks)} steps")
    return ", ".join(parts)


def describe_running(status: RunStatus, most: int = 8) -> list[str]:
    """A line for each running task that has shown a metric."""
    running = [task for task in status.tasks if task.state is State.RUNNING and task.metrics]
    return [f"{task.name}: {describe_values(task.metrics)[:100]}" for task in running[:most]]


def describe_best(status: RunStatus) -> str:
    return f"best {_scored(status, status.best_task)}" if status.best_task and status.objective else ""


def describe_front(status: RunStatus, most: int = 20) -> str:
    """What the winner had to keep to, and with several objectives, the trials that nothing beats."""
    lines = []
    if status.constraints:
        broken = sum(bool(status.excess(task)) for task in status.tasks if task.eligible)
        lines.append(f"constraints {', '.join(map(str, status.constraints))} (broken by {broken})")
    if status.other_objectives and (front := status.front):
        lines.append(f"front of {len(front)}, which no other trial beats on every objective:")
        lines += [f"  trial {task.index}: {_scored(status, task)}" for task in front[:most]]
        lines += [f"  and {len(front) - most} more; --json has them all"] * (len(front) > most)
    return "\n".join(lines)


def _scored(status: RunStatus, task: TaskStatus) -> str:
    scores = describe_values({each.name: task.metrics[each.name] for each in status.objectives})
    return f"{scores} ({describe_values(task_values(status, task))})"


def describe_failures(status: RunStatus, most: int = 5) -> str:
    """Failures by cause, each with a count, an example and the end of its log."""
    noun = "trial" if status.kind == "experiment" else "task"
    groups = status.failure_groups()
    lines = []
    for group in groups[:most]:
        example = group.example
        lines.append(f"{group.count} x {group.reason}: {group.message}")
        lines.append(f"  such as {noun} {example.name}: {describe_values(task_values(status, example))}")
        if example.log_tail:
            lines.append(textwrap.indent(example.log_tail, "  | "))
    if len(groups) > most:
        lines.append(f"and {len(groups) - most} more causes; see: tuneline status {status.id} --json")
    return "\n".join(lines)


class Progress:
    """Call it with each status. It writes to standard error."""

    def __init__(self) -> None:
        self._live: Live | None = None
        self._said: dict[str, str] = {}
        self._next_line, self._next_metrics = 0.0, time.monotonic() + _METRICS_SECONDS

    def __enter__(self) -> Self:
        if sys.stderr.isatty():
            from rich.console import Console
            from rich.live import Live

            self._live = Live(console=Console(stderr=True), transient=True, redirect_stdout=False)
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    def __call__(self, status: RunStatus) -> None:
        self._say("url", status.url or "")
        self._say(
            "stall", f"{status.id}: {status.message}" if status.reason and not status.state.final else ""
        )
        for task in status.tasks if status.kind == "job" else ():
            self._say("event", "".join(f"{status.id}: {event.message}" for event in task.events[-1:]))
        line = "; ".join(filter(None, [describe_counts(status), describe_best(status)]))
        if self._live:
            self._draw(self._live, status, line)
        elif status.state.final or time.monotonic() >= self._next_line:
            self._next_line = time.monotonic() + 1
            self._say("line", f"{status.id}: {line}")
        if not self._live and time.monotonic() >= self._next_metrics:
            self._next_metrics = time.monotonic() + _METRICS_SECONDS
            self._say("metrics", "\n".join(describe_running(status)))

    def _say(self, topic: str, text: str) -> None:
        if text and text != self._said.get(topic):
            print(text, file=sys.stderr, flush=True)
        self._said[topic] = text

    def _draw(self, live: "Live", status: RunStatus, line: str) -> None:
        from rich.console import Group
        from rich.progress_bar import ProgressBar
        from rich.text import Text

        done = sum(task.state.final for task in status.tasks)
        title = Text.assemble(
            (status.id, "bold"), (f"  {spell(max(time.time() - status.created, 0))}", "dim")
        )
        live.update(
            Group(
                title,
                ProgressBar(status.total, done, width=48),
                Text(),
                Text("\n".join([line, *describe_running(status)])),
            )
        )
