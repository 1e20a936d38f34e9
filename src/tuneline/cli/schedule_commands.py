"""`tuneline schedule`."""

import signal
from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

from tuneline.cli.common import print_json, print_table, settings_options
from tuneline.cli.pipeline_commands import (
    kfp_host_option,
    parameter_options,
    parameter_values,
    server_options,
    version_option,
)

if TYPE_CHECKING:
    from tuneline.kubeflow import Schedule, Verdict

_LATE_SECONDS = 60


@click.group("schedule")
def schedule_command() -> None:
    """Run a pipeline on a schedule.

    With kfp_host set, schedules are the server's recurring runs. Without, they are kept in the store, and
    `tuneline schedule serve` runs them.
    """


@schedule_command.command("create")
@click.argument("name")
@click.argument("pipeline")
@click.option("--cron", metavar="FIELDS", help='Five cron fields, such as "0 2 * * 1" for Mondays at 02:00.')
@click.option("--every", metavar="T", help="An interval, such as 6h.")
@click.option("--timezone", metavar="ZONE", help="The zone that --cron is read in.  [default: UTC]")
@version_option
@parameter_options
@server_options
def create_command(
    name: str,
    pipeline: str,
    assignments: tuple[str, ...],
    values_file: str | None,
    as_json: bool,
    **rest: Any,
) -> None:
    """Create a schedule, or replace the one of that name."""
    from tuneline.kubeflow import create_schedule

    schedule = create_schedule(name, pipeline, parameter_values(assignments, values_file), **rest)
    _show(schedule, as_json)
    if not _on_server(rest):
        click.echo("It runs while this does: tuneline schedule serve", err=True)
    elif schedule.url:
        click.echo(schedule.url, err=True)


@schedule_command.command("list")
@server_options
def list_command(as_json: bool, **settings: Any) -> None:
    """Show each schedule's next time and last run."""
    from tuneline.kubeflow import list_schedules

    schedules = list_schedules(**settings)
    if as_json:
        print_json({"schedules": [schedule.model_dump() for schedule in schedules]})
        return
    rows = (
        (
            each.name,
            _pipeline(each),
            each.when,
            "paused" if each.paused else _time(each.next_runs[0], each),
            each.last_run.state if each.last_run else "-",
            ",".join(decision.outcome for decision in _decisions(each)) or "-",
        )
        for each in schedules
    )
    print_table(("NAME", "PIPELINE", "WHEN", "NEXT", "LAST RUN", "DECISION"), rows)
    for schedule in schedules:
        for decision in _decisions(schedule):
            click.echo(f"{schedule.name}: {decision.message}", err=True)
        if note := _trouble(schedule, _on_server(settings)):
            click.echo(f"{schedule.name}: {note}", err=True)


@schedule_command.command("pause")
@click.argument("name")
@server_options
def pause_command(name: str, as_json: bool, **settings: Any) -> None:
    """Start no more runs. One that is in progress goes on."""
    from tuneline.kubeflow import pause_schedule

    _show(pause_schedule(name, **settings), as_json)


@schedule_command.command("resume")
@click.argument("name")
@server_options
def resume_command(name: str, as_json: bool, **settings: Any) -> None:
    """Start runs again. One run makes up for all the times that were missed."""
    from tuneline.kubeflow import resume_schedule

    _show(resume_schedule(name, **settings), as_json)


@schedule_command.command("delete")
@click.argument("name")
@server_options
def delete_command(name: str, as_json: bool, **settings: Any) -> None:
    """Remove a schedule. Promoted models stay."""
    from tuneline.kubeflow import delete_schedule

    delete_schedule(name, **settings)
    if as_json:
        print_json({"deleted": name})
    else:
        click.echo(f"Deleted {name}.")


@schedule_command.command("logs")
@click.argument("name")
@settings_options
@kfp_host_option
def logs_command(name: str, **settings: Any) -> None:
    """Print the log of a schedule's last run."""
    from tuneline.kubeflow import schedule_logs

    click.echo(schedule_logs(name, **settings), nl=False)


@schedule_command.command("serve")
@click.option("--once", is_flag=True, help="Run what is due now, and exit: 1 if any of it failed.")
@settings_options
def serve_command(**settings: Any) -> int:
    """Run the schedules in the store, until stopped."""
    from tuneline.kubeflow import serve_schedules

    def say(line: str) -> None:
        click.echo(f"{datetime.now().astimezone():%Y-%m-%d %H:%M:%S %Z}  {line}", err=True)

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    return 0 if serve_schedules(say=say, **settings) else 1


def _show(schedule: "Schedule", as_json: bool) -> None:
    if as_json:
        print_json(schedule.model_dump())
        return
    then = "Paused." if schedule.paused else "Next runs:"
    click.echo(f"{schedule.name}: {_pipeline(schedule)}, {schedule.when}. {then}")
    for moment in schedule.next_runs:
        click.echo(f"  {_time(moment, schedule)}")


def _decisions(schedule: "Schedule") -> "list[Verdict]":
    return schedule.last_run.decisions if schedule.last_run else []


def _pipeline(schedule: "Schedule") -> str:
    return f"{schedule.pipeline}@{schedule.version}" if schedule.version else schedule.pipeline


def _on_server(given: dict[str, Any]) -> bool:
    from tuneline.settings import load_settings

    return bool(load_settings(given["profile"], kfp_host=given["kfp_host"]).kfp_host)


def _time(moment: str, schedule: "Schedule") -> str:
    time = datetime.fromisoformat(moment)
    return f"{time:%a %Y-%m-%d %H:%M}{f':{time:%S}' if time.second else ''} {schedule.timezone}"


def _trouble(schedule: "Schedule", on_server: bool) -> str:
    last, now = schedule.last_run, datetime.now().timestamp()
    if last and not last.state.final:
        return last.message
    troubles = []
    if schedule.next_runs and now - datetime.fromisoformat(schedule.next_runs[0]).timestamp() > _LATE_SECONDS:
        runner = "KFP's ml-pipeline-scheduledworkflow" if on_server else "`tuneline schedule serve`"
        troubles.append(f"A run is overdue. Is {runner} running?")
    if last and last.message:
        more = f"tuneline pipeline wait {last.id}" if on_server else f"tuneline schedule logs {schedule.name}"
        troubles.append(f"{last.message.splitlines()[0]} See: {more}")
    return " ".join(troubles)
