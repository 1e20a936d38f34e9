"""`tuneline gc`."""

import sys
from typing import TYPE_CHECKING, Any

import click

from tuneline.cli.common import json_option, print_json, print_table, settings_options

if TYPE_CHECKING:
    from tuneline.cleanup import Garbage


@click.command("gc")
@click.option("--older-than", default="30d", show_default=True, metavar="T", help="Keep all that is newer.")
@click.option("--keep-versions", type=click.IntRange(1), metavar="N", help="Of each model.  [default: all]")
@click.option("--dry-run", is_flag=True, help="List what would go, and remove nothing.")
@click.option("--yes", is_flag=True, help="Do not ask.")
@settings_options
@json_option
def gc_command(
    older_than: str, keep_versions: int | None, dry_run: bool, yes: bool, as_json: bool, **settings: Any
) -> None:
    """Remove old runs and model versions, and the code, data and environments that nothing needs."""
    from tuneline.cleanup import Cleanup
    from tuneline.errors import InputError

    cleanup = Cleanup(older_than, keep_versions, **settings)
    garbage = cleanup.garbage
    if not as_json:
        _show(garbage, each=dry_run)
    for note in cleanup.notes:
        click.echo(note, err=True)
    if garbage and not (dry_run or yes):
        if as_json or not sys.stdin.isatty():
            raise InputError("Nothing is removed, since gc cannot ask here. Add --yes, or --dry-run.")
        dry_run = not click.confirm(f"Remove {_size(garbage)}?", err=True)
    if not dry_run:
        garbage = cleanup.remove()
    if as_json:
        items = [{"kind": each.kind, "key": each.key, "bytes": each.size} for each in garbage]
        total = sum(each.size for each in garbage)
        print_json({"removed": not dry_run, "bytes": total, "items": items, "warnings": cleanup.notes})
    elif garbage:
        click.echo(
            f"Nothing is removed. {_size(garbage)} can go." if dry_run else f"Removed {_size(garbage)}."
        )


def _show(garbage: "list[Garbage]", *, each: bool) -> None:
    kinds: dict[str, list[Garbage]] = {}
    for item in garbage:
        kinds.setdefault(item.kind, []).append(item)
    if not garbage:
        click.echo("There is nothing to remove.")
    elif each:
        print_table(["WHAT", "KEY", "SIZE"], [[item.kind, item.key, _size([item])] for item in garbage])
    else:
        print_table(["WHAT", "COUNT", "SIZE"], [[kind, len(own), _size(own)] for kind, own in kinds.items()])


def _size(garbage: "list[Garbage]") -> str:
    from rich.filesize import decimal

    return decimal(sum(each.size for each in garbage))
