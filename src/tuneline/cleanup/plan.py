"""Finding what can go, and removing it while others submit."""

import re
import time
from datetime import timedelta
from typing import Unpack

from tuneline.arguments import type_checked
from tuneline.cleanup import old_models, old_runs, shared_content, standing
from tuneline.cleanup.base import Garbage, Survey
from tuneline.durations import Duration, seconds
from tuneline.errors import InputError
from tuneline.holds import held, sweeping
from tuneline.options import SettingsOptions, parse
from tuneline.settings import Settings, load_settings
from tuneline.store import Store


class Cleanup:
    """What can go from a store. Making one removes nothing. With no `keep_versions`, all models stay."""

    @type_checked
    def __init__(
        self,
        older_than: Duration = "30d",
        keep_versions: int | None = None,
        **settings: Unpack[SettingsOptions],
    ) -> None:
        if keep_versions is not None and keep_versions < 1:
            raise InputError(f"keep_versions is {keep_versions}. Keep at least 1.")
        self._settings, self._keep = load_settings(**parse(SettingsOptions, settings)), keep_versions
        self._older_than = _age(older_than)
        self._store, self._now = Store.open(self._settings), time.time()
        found = self._survey()
        self.garbage: list[Garbage] = found.garbage
        self.notes: list[str] = found.notes
        """Why some things are kept."""

    def remove(self) -> list[Garbage]:
        """Remove what was found, less what has come into use since, and return that."""
        if not self.garbage:
            return []
        planned = {each.key for each in self.garbage}
        with sweeping(self._store, {each.name for each in self.garbage}) as check:
            # In the order of the survey, so that nothing outlives what it refers to.
            gone = [each for each in self._survey().garbage if each.key in planned]
            for each in gone:
                check()
                each.remove()
        return gone

    def _survey(self) -> Survey:
        # The holds come first: one is released only when a record refers to what it held.
        homes = [self._store] if self._store.folder else [self._store, Store(Settings().store)]
        survey = Survey(self._store, self._now, self._older_than, held(self._store))
        survey.needed.update(*map(held, homes[1:]))
        standing.survey_server(survey, self._settings)
        standing.survey_templates(survey)
        standing.survey_schedules(survey)
        for model in (models := old_models.models_in(survey)):
            old_models.keep_searches(survey, model)
        old_runs.survey_runs(survey)
        for home in homes:
            old_runs.survey_pipeline_runs(survey, home)
        for model in models:
            old_models.survey_versions(survey, model, self._keep)
        if not survey.blind:
            shared_content.survey_content(survey)
            shared_content.survey_environments(survey)
        shared_content.survey_strays(survey)
        return survey


def _age(older_than: Duration) -> float:
    if older_than in (0, timedelta()) or re.fullmatch("0[wdhms]?", str(older_than)):
        return 0
    if isinstance(older_than, str) and re.fullmatch(r"[0-9.]+", text := older_than.strip()):
        # Elsewhere that means seconds. Here whoever meant days would lose all.
        raise InputError(f"older_than is {older_than!r}, with no unit. Give one, such as {text}d for days.")
    return seconds(older_than, "older_than")
