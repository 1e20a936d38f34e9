"""Following a run from the command line, and printing how it stands."""

from typing import TYPE_CHECKING

import click

from tuneline.cli.common import include_option, options, print_json, print_table, timeout_option

if TYPE_CHECKING:
    from tuneline.jobs.handles import Handle
    from tuneline.records import RunStatus

_MOST_ROWS = 40

detach_option = click.option("--detach", is_flag=True, help="Print the id and return; the work goes on.")
launch_options = options(
    click.option(
        "--score", type=click.Choice(["best", "last", "mean"]), help="Which of the objective's values counts."
    ),
    click.option("--metric-pattern", metavar="REGEX", help="Find the objective in printed lines with this."),
    include_option,
    click.option("--task-timeout", metavar="T", help="Fail an attempt that runs longer than T."),
    click.option(
        "--env-file", metavar="FILE", help="NAME=value lines for local tasks, which are not stored."
    ),
    timeout_option,
    detach_option,
    click.option("--dry-run", is_flag=True, help="Check and show what would run, and start nothing."),
)


def check_timeout(timeout: str | None) -> None:
    """Refuse a bad `--timeout` before the work starts."""
    from tuneline.jobs.handles import wait_limit

    wait_limit(timeout)


def follow(handle: "Handle", timeout: str | None, as_json: bool, detach: bool = False) -> int:
    """Wait with progress, print the outcome, and return the exit code."""
    from tuneline.errors import WaitTimeout
    from tuneline.jobs.progress import Progress

    if detach:
        print_json(handle.status().to_json()) if as_json else click.echo(handle.id)
        return 0
    try:
        with handle.cancel_on_interrupt(), Progress() as progress:
            status = handle.follow(timeout, progress)
    except WaitTimeout as error:
        if as_json:
            print_json(handle.status().to_json() | {"error": {"reason": error.reason, "message": str(error)}})
        click.echo(f"tuneline: {error}", err=True)
        return error.exit_code
    print_status(status, as_json)
    return 0 if status.state == "SUCCEEDED" else 1


def print_status(status: "RunStatus", as_json: bool) -> None:
    import json

    from tuneline.jobs.progress import (
        describe_best,
        describe_counts,
        describe_failures,
        describe_front,
        describe_values,
        task_values,
    )

    if as_json:
        print_json(status.to_json())
        return
    experiment = status.kind == "experiment"
    if status.tasks:
        rows = [
            [
                task.index,
                "PAUSED" if task.paused else task.state + " (not feasible)" * bool(status.excess(task)),
                describe_values(task_values(status, task))[:100],
                describe_values(task.metrics)[:100],
            ]
            for task in status.tasks[:_MOST_ROWS]
        ]
        header = ["TRIAL", "STATE", "PARAMETERS"] if experiment else ["TASK", "STATE", "ARGUMENTS"]
        print_table([*header, "METRICS"], rows)
        hidden = len(status.tasks) - _MOST_ROWS
        click.echo(f"and {hidden} more; --json has them all\n" if hidden > 0 else "")
    lines = [
        f"{status.id} {status.state}: {describe_counts(status)}",
        status.message,
        describe_failures(status),
    ]
    lines += [
        f"task {task.index}: {event.message}"
        + ("" if event.steps_lost is None else f" (steps lost: {event.steps_lost})")
        for task in status.tasks
        for event in task.events
    ]
    if status.accelerator_hours or status.cost:
        cost = "" if status.cost is None else f", cost {status.cost:.2f}"
        lines.append(f"{status.accelerator_hours:.3g} accelerator-hours on {status.accelerator}{cost}")
    lines += [status.url or "", describe_front(status), describe_best(status)]
    if experiment and status.best_task:
        lines.append(f"params {json.dumps(status.best_task.params, ensure_ascii=False)}")
    click.echo("\n".join(filter(None, lines)))
