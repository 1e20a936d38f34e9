"""Telling whether a submission repeats an earlier one under the same id, and if not, what differs."""

import dataclasses
import hashlib
import inspect
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from tuneline.credentials import without_credentials
from tuneline.errors import InputError
from tuneline.jobs.digests import Digests
from tuneline.jobs.parcel import Parcel
from tuneline.records import Record, Run, TaskInput

# What differs between two processes that submit the same.
_INCIDENTAL: Any = {
    **dict.fromkeys(["format", "created", "host", "settings", "environment", "warnings"], True),
    **dict.fromkeys(
        ["fingerprint", "argv", "digests", "max_concurrent", "announces", "tracker_variables"], True
    ),
    "work": {"cwd", "origin", "sys_path", "preload"},
    "spec": {"warm_start": {"__all__": {"shared", "rows", "best"}}, "sampler": {"pickled", "versions"}},
}
_SPOKEN = {"code": "the project's files", "params": "the fixed values", "count": "the number of tasks"}
_FUNCTION = "the function"
_MOST_FIELDS = 50  # Of a configuration, that are named one by one.
_MOST_NAMED = 8

Choices = dict[str, Any]


class Claim(Record):
    """The first record of a submission. With it, one that was killed half-way still holds its id."""

    digests: dict[str, str]  # Of each choice.
    spans: str  # A digest of where each task's arguments are, since a repeat may pickle them otherwise.

    @classmethod
    def of(cls, chosen: Choices, inputs: list[TaskInput]) -> "Claim":
        digests = {name: digest_of(value) for name, value in chosen.items()}
        return cls(digests=digests, spans=digest_of([each.span for each in inputs]))


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def value_digests(parcel: Parcel) -> dict[str, str]:
    """A digest of each value that the tasks get, under the name that a message would give it."""
    digest = Digests(parcel.identify)
    found: dict[str, Any] = defaultdict(hashlib.sha256)
    for index, (name, value) in _named_values(parcel):
        found[name].update(index.to_bytes(4) + digest(value))
    if callable(parcel.trainer):
        found[_FUNCTION].update(digest(parcel.trainer))
    reached = {name: each.hex() for name, each in digest.reached.items()}
    reached |= {name: digest(value).hex() for name, value in parcel.surroundings.items()}
    return {name: each.hexdigest()[:32] for name, each in found.items()} | reached


def choices(run: Run, inputs: list[TaskInput], *, like: Run | None = None) -> Choices:
    """What the user chose, by name, as JSON; only what a record `like` another can tell."""
    fields = run.model_dump(exclude=_INCIDENTAL)
    for group in ("options", "work", "spec"):
        fields |= fields.pop(group, {})
    if run.settings.backend == "kubernetes":
        fields["image"] = run.settings.image
    if run.settings.requirements:
        fields["requirements"] = run.settings.requirements
    if (like or run).digests is None:
        fields["inputs"] = without_credentials([each.model_dump(exclude={"span"}) for each in inputs])
    elif run.work.kind != "pod":
        # As they are shown, values may hold an address, or a set in any order.
        fields = {name: value for name, value in fields.items() if name not in ("params", "data")}
        fields |= {f" {name}": digest for name, digest in (run.digests or {}).items()}
    if (like or run).format == 1:
        fields |= _as_in_format_1(run, fields)
    return dict(json.loads(json.dumps(fields)))


def check_same(run_id: str, earlier: Choices, chosen: Choices, *, whole: bool = True) -> None:
    """Refuse other choices. Unless the earlier submission is `whole`, both are digests."""
    differing = [name for name in earlier | chosen if earlier.get(name) != chosen.get(name)]
    # Name the field and not its whole too, and the global and not the function that uses it.
    differing = [name for name in differing if not any(each.startswith(f"{name}.") for each in differing)]
    if any(name.startswith((" global", " closure", " the command")) for name in differing):
        differing = [name for name in differing if name != f" {_FUNCTION}"]
    if not differing:
        return
    said = [_said(name, earlier.get(name), chosen.get(name), shown=whole) for name in differing]
    more = f", and {len(said) - _MOST_NAMED} more" if len(said) > _MOST_NAMED else ""
    raise InputError(
        f"{run_id} already exists{'' if whole else ' in part'}, with other inputs. What differs: "
        f"{', '.join(said[:_MOST_NAMED])}{more}. Choose another id or name, or remove it with: "
        f"tuneline delete {run_id}",
        reason="AlreadyExists",
    )


def _as_in_format_1(run: Run, fields: Choices) -> Choices:
    """It held every search as an Experiment, took no snapshot for one's own trial, and began with TPE."""
    return {
        "experiment" if run.has_trainer else "code": None,
        "strategies": run.objective and run.strategy(run.objective.name),
        "algorithm": "tpe" if fields.get("algorithm") == "auto" else fields.get("algorithm"),
    }


def _said(name: str, then: Any, now: Any, *, shown: bool) -> str:
    if name.startswith(" ") or name in _SPOKEN or not shown:  # A space marks a digest.
        return _SPOKEN.get(name, name.strip())
    if isinstance(then, dict) and isinstance(now, dict):
        return f"{name} ({', '.join(key for key in then | now if then.get(key) != now.get(key))})"
    values = f"was {without_credentials(then)!r}, now {without_credentials(now)!r}"
    return f"{name} ({values})" if len(values) < 100 else name


def _named_values(parcel: Parcel) -> Iterator[tuple[int, tuple[str, Any]]]:
    positional: list[str] = []
    if callable(parcel.trainer):
        try:
            parameters = inspect.signature(getattr(parcel.trainer, "local", parcel.trainer)).parameters
            positional = [name for name, each in parameters.items() if each.kind < each.VAR_POSITIONAL]
        except (TypeError, ValueError):
            positional = []
    for index, (args, kwargs) in enumerate(parcel.calls):
        names = [*positional[: len(args)], *range(len(positional) + 1, len(args) + 1)]
        for name, value in [*zip(names, args, strict=True), *kwargs.items()]:
            whole = len(parcel.calls) > 1  # Else the names would grow with the batch.
            yield from ((index, each) for each in _fields(f"argument {name}", value, whole=whole))
    for name, value in parcel.fixed.items():
        yield from ((0, each) for each in _fields(f"fixed {name}", value))


def _fields(name: str, value: Any, *, whole: bool = False) -> Iterator[tuple[str, Any]]:
    """A value, and the fields of one that is a configuration."""
    yield name, value
    fields = getattr(value, "__dict__", None) if dataclasses.is_dataclass(value) else value
    if not whole and isinstance(fields, Mapping) and len(fields) <= _MOST_FIELDS:
        yield from ((f"{name}.{key}", each) for key, each in fields.items() if isinstance(key, str))
