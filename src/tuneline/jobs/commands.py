"""`tuneline.map`: one command, run for each set of values."""

import builtins
import itertools
import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tuneline.errors import InputError
from tuneline.jobs.batches import BatchHandle
from tuneline.jobs.driver.driver_tracker import DriverTracker
from tuneline.jobs.packaging import Command, check_places, command_values, shown, split_command
from tuneline.jobs.request import concurrency, objective_of
from tuneline.jobs.submission import Submission, check_count
from tuneline.records import TaskInput
from tuneline.runtime.launcher import fill_command

Values = Mapping[str, Iterable[Any]] | Iterable[Mapping[str, Any]] | None
SEPARATOR = ":::"
_NAME = re.compile(r"[^\W\d][\w.-]*")


def map(
    command: Command,
    args: Values = None,
    *,
    code_dir: str | os.PathLike[str] | None = None,
    max_concurrent: int | None = None,
    fail_fast: bool = False,
    canary: bool = True,
    minimize: str | None = None,
    maximize: str | None = None,
    name: str | None = None,
    **options: Any,
) -> BatchHandle:
    """Start `command` for each set of values: a dict of lists gives their product, a list of dicts each dict.

    A value replaces its `{name}` within one argument, and never reaches a shell. The command runs in a
    snapshot of `code_dir`, by default this folder. The other options are those of `tuneline.run`.
    """
    fields: dict[str, Any] = {"name": name, "fail_fast": fail_fast, "canary": canary}
    fields |= {"objective": objective_of(minimize, maximize)}
    submission = _prepare(command, args, max_concurrent, options | {"code_dir": code_dir}, **fields)
    return submission.start(BatchHandle, DriverTracker)


def preview(command: Command, args: Values, **options: Any) -> tuple[list[list[str]], list[dict[str, Any]]]:
    """The commands that `map` would run, and the objects that it would send to a cluster."""
    submission = _prepare(command, args, options.pop("max_concurrent", None), options, dry=True)
    commands = [fill_command(split_command(command), task.args) for task in submission.inputs]
    return commands, DriverTracker(submission.run, submission.folder).preview()


def _prepare(
    command: Command, args: Values, limit: int | None, options: dict[str, Any], **fields: Any
) -> Submission:
    words, rows = split_command(command), _rows(args)
    check_places(words, rows[0])
    submission = Submission("batch", options, kind="batch", **fields)
    run = submission.run
    run.max_concurrent = concurrency(limit, run.settings, run.options)
    inputs = []
    for row in rows:
        params, data = submission.uploads.split(row)
        inputs.append(TaskInput(args=shown(row, whole=True), params=command_values(params), data=data))
    submission.set_inputs(inputs)
    submission.set_work(words, {})
    return submission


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
    rows = list(args)
    check_count(len(rows))
    for index, row in enumerate(rows):
        if not isinstance(row, Mapping) or row.keys() != rows[0].keys():
            raise InputError(f"args[{index}] is {row!r}. Give dicts that all have the same names.")
    return [dict(row) for row in rows]


def parse_sweep(words: Sequence[str]) -> tuple[list[str], dict[str, list[str]]]:
    """Part `COMMAND... ::: NAME=V1,V2 ::: ...` into the command and its values. `\\,` is a comma."""
    split = words.index(SEPARATOR) if SEPARATOR in words else len(words)
    values: dict[str, list[str]] = {}
    for word in words[split:]:
        if word == SEPARATOR:
            continue
        name, equals, listed = word.partition("=")
        if not equals or not _NAME.fullmatch(name) or not listed:
            raise InputError(f"After :::, {word!r} is not NAME=V1,V2. Quote a list that holds spaces.")
        if name in values:
            raise InputError(f"{name} is given twice after :::. Join its values with commas.")
        values[name] = [value.replace("\\,", ",") for value in re.split(r"(?<!\\),", listed)]
    if split < len(words) and not values:
        raise InputError("Nothing follows :::. Give values, as in ::: lr=0.01,0.001")
    return list(words[:split]), values
