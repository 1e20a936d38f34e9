"""Keeping the credentials among a submission's values out of its records."""

from collections.abc import Iterator
from typing import Any

from tuneline.credentials import holds_credential, without_credentials
from tuneline.errors import InputError
from tuneline.records import Command, Function, Run, TaskInput

_WAY_OUT = (
    "Let the task read it from a variable: export it or name it in env_file, or on a cluster put it in a "
    "Secret and name that in secrets=[...]."
)


def hide_credentials(run: Run, inputs: list[TaskInput]) -> Run:
    """Mask those that are only shown, `inputs` in place, and refuse those that a task reads from a record."""
    if place := next(
        (place for place, value in _read_by_tasks(run, inputs) if holds_credential(value)), None
    ):
        raise InputError(
            f"{place} holds what looks like a credential, which would be stored. {_WAY_OUT}",
            reason="Credential",
        )
    if not isinstance(run.work, Function):
        return run
    shown = [run.work.params, *(each.args for each in inputs)]
    fixed, *arguments = hidden = [without_credentials(each) for each in shown]
    if hidden == shown:
        return run
    for each, args in zip(inputs, arguments, strict=True):
        each.args = args
    warning = (
        "An argument looks like a credential. Records and reports mask it, but the pickled arguments in the "
        f"store hold it. {_WAY_OUT}"
    )
    work = run.work.model_copy(update={"params": fixed})
    return run.model_copy(update={"work": work, "warnings": [*run.warnings, warning]})


def _read_by_tasks(run: Run, inputs: list[TaskInput]) -> Iterator[tuple[str, Any]]:
    rows = [each.params for each in inputs]
    if isinstance(run.work, Command):
        yield "The command", run.work.command
        rows.append(run.work.params)
    if spec := run.model_dump(include={"spec"}).get("spec"):
        rows += [{name: each.get("values")} for name, each in spec["space"].items()] + spec["initial"]
    for row in rows:
        yield from ((f"The value of {name}", {name: value}) for name, value in row.items())
    yield "The Experiment", run.experiment
