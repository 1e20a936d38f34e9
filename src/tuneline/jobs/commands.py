"""`tuneline.map`: one command, run for each set of values."""

import builtins
import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any, Unpack

from tuneline.errors import InputError
from tuneline.jobs.batches import BatchHandle
from tuneline.jobs.driver.driver_tracker import DriverTracker
from tuneline.jobs.parcel import Parcel, check_count
from tuneline.jobs.request import Request, new_id, objective_of, scoring
from tuneline.jobs.submission import Submission
from tuneline.jobs.trainers import CommandLine, split_command
from tuneline.options import MapOptions, listing, parse
from tuneline.params.placeholders import check_placeholders, fill_command, takes_file
from tuneline.records import Run

Values = Mapping[str, Any] | Iterable[Mapping[str, Any]] | None


@listing(MapOptions)
def map(command: CommandLine, args: Values = None, **options: Unpack[MapOptions]) -> BatchHandle:
    """Start `command` for each set of values: a dict of lists gives their product, a list of dicts each dict.

    A value replaces its `{name}` within one argument, and never reaches a shell. `{*}` stands for all
    the others, as flags, and `{*.json}` or `{*.yaml}` for a file of them all. The command runs in a snapshot
    of `code_dir`, by default this folder.
    """
    return _prepare(command, args, parse(MapOptions, options)).start(BatchHandle)


def preview(
    command: CommandLine, args: Values, **options: Unpack[MapOptions]
) -> tuple[list[list[str]], list[dict[str, Any]]]:
    """The commands that `map` would run, and the objects that it would send to a cluster."""
    submission = _prepare(command, args, parse(MapOptions, options), dry=True)
    commands = [fill_command(split_command(command), task.args) for task in submission.parcel.inputs]
    return commands, submission.preview()


def _prepare(command: CommandLine, args: Values, options: MapOptions, *, dry: bool = False) -> Submission:
    words, rows, scored = split_command(command), _rows(args), scoring(objective_of(options), options)
    for row in rows if takes_file(words) else rows[:1]:
        check_placeholders(words, row)
    request = Request(options)
    parcel = Parcel(request, dry=dry)
    parcel.add_rows(rows)
    run = request.run(
        Run,
        new_id("batch"),
        kind="batch",
        name=options.get("name"),
        work=parcel.pack(words, {}),
        count=len(rows),
        max_concurrent=options.get("max_concurrent") or request.concurrency(),
        fail_fast=options.get("fail_fast", False),
        canary=options.get("canary", True),
        **scored,
    )
    return Submission(request, parcel, run, DriverTracker)


def _rows(args: Values) -> list[dict[str, Any]]:
    if args is None:
        return [{}]
    if isinstance(args, Mapping):
        columns = [
            list(values)
            if isinstance(values, Iterable) and not isinstance(values, str | Mapping)
            else [values]
            for values in args.values()
        ]
        check_count(math.prod(builtins.map(len, columns)))
        return [dict(zip(args, row, strict=True)) for row in itertools.product(*columns)]
    if isinstance(args, str) or not isinstance(args, Iterable):
        raise InputError(
            f'args is {args!r}. Give a dict of lists, such as {{"lr": [0.1, 0.01]}}, or a list of dicts.'
        )
    rows = list(args)
    check_count(len(rows))
    for index, row in enumerate(rows):
        if not isinstance(row, Mapping) or row.keys() != rows[0].keys():
            raise InputError(f"args[{index}] is {row!r}. Give dicts that all have the same names.")
    return [dict(row) for row in rows]
