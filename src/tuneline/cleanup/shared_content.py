"""Snapshots, data and environments, which runs share. They are surveyed last, when all uses are known."""

import re

from tuneline.cleanup.base import DAY, Survey
from tuneline.environments.layers import PREFIX as LAYERS
from tuneline.files import PARTIAL
from tuneline.holds import ENVIRONMENTS, HOLDS, SWEEPS

_HASH = "[0-9a-f]{32}"
_INTENT = re.compile(rf"\w+/\.?[0-9a-f]{{16}}(\.json(#\d+)?|{re.escape(PARTIAL)})")
_IDLE_ENVIRONMENT_SECONDS = 400 * DAY  # Longer than any schedule's period.


def survey_content(survey: Survey) -> None:
    store = survey.store
    for entry in store.entries("code"):
        if (snapshot := re.fullmatch(rf"code/({_HASH})\.zip", entry.key)) and survey.is_old([entry]):
            survey.offer("snapshots", entry.key, snapshot[1], [entry])
    for name in store.children("data"):
        if re.fullmatch(_HASH, name) and survey.is_old(entries := store.entries(prefix := f"data/{name}")):
            survey.offer("data", prefix, name, entries, first=[f"{prefix}.json"])


def survey_environments(survey: Survey) -> None:
    store, in_use = survey.store, ENVIRONMENTS in survey.needed
    for name in store.children(LAYERS):
        entries = store.entries(prefix := f"{LAYERS}/{name}")
        if survey.is_old(entries, _IDLE_ENVIRONMENT_SECONDS if in_use else 0):
            survey.offer(
                "environments",
                prefix,
                prefix if in_use else ENVIRONMENTS,
                entries,
                first=[f"{prefix}/layer.json"],
            )
    for entry in store.entries("environments/tuneline"):
        if survey.is_old([entry]):
            survey.offer("environments", entry.key, ENVIRONMENTS, [entry])


def survey_strays(survey: Survey) -> None:
    """What killed processes leave. A living one's is never a day old."""
    store = survey.store
    partial = [each for each in store.entries("code") if each.key.endswith(PARTIAL)]
    intents = [each for each in store.entries(HOLDS) + store.entries(SWEEPS) if _INTENT.fullmatch(each.key)]
    for entry in partial + intents:
        if survey.is_old([entry], DAY):
            survey.offer("leftovers", entry.key, entry.key, [entry])
