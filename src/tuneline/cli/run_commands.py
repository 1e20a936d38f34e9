"""`list`, `status`, `wait`, `logs`, `cancel` and `delete`, for runs of any kind; and a search's `resume`."""

import time
from typing import Any

import click

import tuneline
from tuneline.cli.common import (
    json_option,
    options,
    print_json,
    print_table,
    settings_options,
    timeout_option,
)
from tuneline.cli.following import check_timeout, detach_option, follow, print_status

run_options = options(click.argument("run_id", metavar="ID"), settings_options, json_option)


@click.command("list")
@settings_options
@json_option
def list_command(as_json: bool, **settings: Any) -> None:
    """List the runs in the store, newest first."""
    from tuneline.jobs.progress import describe_counts, describe_values

    runs = tuneline.list_runs(**settings)
    if as_json:
        brief = [{k: v for k, v in run.to_json().items() if k not in ("tasks", "trials")} for run in runs]
        print_json({"runs": brief})
        return
    rows = [
        [
            run.id,
            run.kind,
            "UNKNOWN" if run.reason == "Unreadable" else run.state,
            time.strftime("%Y-%m-%d %H:%M", time.localtime(run.created)),
            describe_values({run.objective.name: run.best_value}) if run.objective and run.best_task else "-",
            describe_counts(run),
        ]
        for run in runs
    ]
    print_table(["ID", "KIND", "STATE", "CREATED", "BEST", "PROGRESS"], rows)


@click.command("status")
@run_options
def status_command(run_id: str, as_json: bool, **settings: Any) -> None:
    """Show how a run stands, and why if it is stuck."""
    handle = tuneline.attach(run_id, **settings)
    handle.warn(status := handle.status())
    print_status(status, as_json)


@click.command("wait")
@run_options
@timeout_option
def wait_command(run_id: str, timeout: str | None, as_json: bool, **settings: Any) -> int:
    """Wait for a run to end, restarting its driver if that has died."""
    return follow(tuneline.attach(run_id, **settings), timeout, as_json)


@click.command("resume")
@run_options
@click.option("--max-trials", type=int, metavar="N", help="The new total of trials.")
@click.option("--max-total-steps", type=int, metavar="N", help="The new total of steps.")
@click.option("--max-duration", metavar="T", help="The new total of time, less any that it stood still.")
@timeout_option
@detach_option
def resume_command(run_id: str, timeout: str | None, detach: bool, as_json: bool, **options: Any) -> int:
    """Go on with a search that has ended, and wait for it."""
    check_timeout(timeout)
    totals = {name: options.pop(name) for name in ("max_trials", "max_total_steps", "max_duration")}
    handle = tuneline.attach(run_id, **options)
    if not isinstance(handle, tuneline.ExperimentHandle):
        fix = "Call its retry_failed()." if handle.run.kind == "batch" else "Submit it again."
        raise tuneline.InputError(f"{handle.id} is a {handle.run.kind}, and only a search is resumed. {fix}")
    return follow(handle.resume(**totals), timeout, as_json, detach)


@click.command("logs")
@run_options
@click.option("--task", "--trial", help="Only this task or trial, by index or name.")
@click.option("-f", "--follow", "following", is_flag=True, help="Keep printing until the run ends.")
def logs_command(run_id: str, task: str | None, following: bool, as_json: bool, **settings: Any) -> None:
    """Print a run's logs."""
    handle = tuneline.attach(run_id, **settings)
    pieces = handle.iter_logs(task, following)
    if as_json:
        print_json({"id": handle.id, "logs": "".join(pieces)})
        return
    for piece in pieces:
        click.echo(piece.encode(), nl=False)


@click.command("cancel")
@run_options
def cancel_command(run_id: str, as_json: bool, **settings: Any) -> None:
    """Stop a run, and keep what it has finished."""
    print_status(tuneline.attach(run_id, **settings).cancel(), as_json)


@click.command("delete")
@run_options
def delete_command(run_id: str, as_json: bool, **settings: Any) -> None:
    """Stop a run, and remove its records, logs and outputs."""
    from tuneline.options import SettingsOptions, parse
    from tuneline.runs import delete_remains

    kind = None
    if not delete_remains(run_id, parse(SettingsOptions, settings)):
        handle = tuneline.attach(run_id, **settings)
        handle.delete()
        run_id, kind = handle.id, handle.run.kind
    if as_json:
        print_json({"id": run_id, "kind": kind, "deleted": True})
    else:
        click.echo(f"Deleted {run_id}")
