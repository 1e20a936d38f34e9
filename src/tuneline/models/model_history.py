"""A model's versions and decisions as one story."""

from collections.abc import Sequence
from typing import Literal

from tuneline.models.model_folder import Decision, Version
from tuneline.records import Model


class ModelEvent(Model):
    """Something that happened to a version, with that version's scores and origin."""

    time: float
    event: Literal["trained", "promoted", "rejected", "rolled back"]
    version: int  # Of a rollback, the one that it made current.
    message: str = ""
    metrics: dict[str, float | None] = {}
    data_fingerprint: str = ""
    run_id: str = ""


def events(versions: Sequence[Version], decisions: Sequence[Decision]) -> list[ModelEvent]:
    """Oldest first, by the records' own order, since machines' clocks may differ."""
    facts = {
        each.number: each.model_dump(include={"metrics", "data_fingerprint", "run_id"}) for each in versions
    }
    told = {
        (each.after_decision, each.number): ModelEvent(
            time=each.created, event="trained", version=each.number, **facts[each.number]
        )
        for each in versions
    }
    for each in decisions:
        number = each.candidate or each.current
        told[each.number, 0] = ModelEvent(
            time=each.time, event=each.verdict, version=number, message=each.message, **facts.get(number, {})
        )
    return [told[place] for place in sorted(told)]
