"""`tuneline report`."""

import os
import sys
from typing import Any

import click

import tuneline
from tuneline.cli.common import print_json
from tuneline.cli.run_commands import run_options


@click.command("report")
@run_options
@click.option("--csv", "as_csv", is_flag=True, help="Export the trials as CSV instead.")
@click.option(
    "-o", "--output", metavar="FILE", help="Where to write; - is standard output.  [default: ID.html]"
)
def report_command(run_id: str, as_csv: bool, output: str | None, as_json: bool, **settings: Any) -> None:
    """Write a run's report as one HTML file, and print its path."""
    from tuneline.reports import write_csv, write_report

    if output == "-" and (as_json or not as_csv):
        raise click.UsageError("Only --csv, without --json, can go to standard output.")
    handle = tuneline.attach(run_id, **settings)
    if output == "-":
        write_csv(handle, sys.stdout)
        return
    path = os.path.abspath(output or f"{handle.id}.{'csv' if as_csv else 'html'}")
    (write_csv if as_csv else write_report)(handle, path)
    print_json({"id": handle.id, "path": path}) if as_json else click.echo(path)
