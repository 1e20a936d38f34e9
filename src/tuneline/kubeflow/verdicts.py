"""What a run decided about each model. Its steps store that, since KFP's API gives no outputs."""

from typing import Literal

from pydantic import Field

from tuneline.errors import SetupError
from tuneline.files import warn_once
from tuneline.records import Model, Record
from tuneline.store import Store


class Verdict(Model):
    """`version` is the new one, if any was trained, and `metrics` are its scores, or else `current`'s."""

    model: str
    outcome: Literal["unchanged", "promoted", "rejected"]
    version: int | None = None
    current: int
    metrics: dict[str, float | None] = Field(default_factory=dict)
    message: str

    def __str__(self) -> str:
        return f"{self.model}: {self.outcome}. {self.message}"


class _Stored(Record):
    verdict: Verdict


def write_verdict(store: Store, run_id: str, verdict: Verdict) -> None:
    _Stored(verdict=verdict).write(store, f"{_prefix(run_id)}/{verdict.model}.json")


def read_verdicts(store: Store, run_id: str) -> list[Verdict]:
    try:
        found = [_Stored.read(store, key) for key in store.list(_prefix(run_id))]
    except SetupError as error:
        warn_once(f"What the run decided cannot be read. {error}")
        return []
    return [each.verdict for each in found if each]


def _prefix(run_id: str) -> str:
    return f"pipelines/{run_id}/decisions"
