"""`tuneline report`."""

import os
import sys
from typing import Any

import click

import tuneline
from tuneline.cli.common import json_option, print_json, settings_options


@click.command("report")
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@settings_options
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="Export the trials as CSV instead.")
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    help="Where to write; - is standard output.  [default: ID.html, or comparison.html]",
)
def report_command(
    ids: tuple[str, ...], as_csv: bool, output: str | None, as_json: bool, **settings: Any
) -> None:
    """Write a run's report as one HTML file, and print its path. Several searches are compared."""
    from tuneline.reports import write_comparison, write_csv, write_report

    if output == "-" and (as_json or not as_csv):
        raise click.UsageError("Only --csv, without --json, can go to standard output.")
    if as_csv and len(ids) > 1:
        raise click.UsageError("--csv takes one run. Export each by itself.")
    handle, *others = (tuneline.attach(each, **settings) for each in ids)
    if others:
        page = write_comparison([handle, *others], output or "comparison.html")
        names = [each.id for each in (handle, *others)]
        print_json({"ids": names, "path": str(page)}) if as_json else click.echo(page)
        return
    if output == "-":
        write_csv(handle, sys.stdout)
        return
    path = os.path.abspath(output or f"{handle.id}.{'csv' if as_csv else 'html'}")
    (write_csv if as_csv else write_report)(handle, path)
    print_json({"id": handle.id, "path": path}) if as_json else click.echo(path)
