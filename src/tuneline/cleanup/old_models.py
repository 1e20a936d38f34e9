"""Model versions beyond those that are kept. Their records stay aside, for the history."""

import re
from functools import partial

from tuneline.cleanup.base import Garbage, Survey
from tuneline.errors import TunelineError
from tuneline.models.model_folder import ModelFolder, Version
from tuneline.store import is_safe_name

_WARM_VERSIONS = 3  # As `retrain` learns from.
_JUDGING_SECONDS = 3600


def models_in(survey: Survey) -> list[ModelFolder]:
    return [ModelFolder(survey.store, name) for name in survey.store.children("models") if is_safe_name(name)]


def keep_searches(survey: Survey, folder: ModelFolder) -> None:
    latest = folder.versions.readable(folder.versions.numbers()[-_WARM_VERSIONS:], lambda _: None)
    survey.needed |= {each.experiment_id for each in latest}


def survey_versions(survey: Survey, folder: ModelFolder, keep: int | None) -> None:
    store = survey.store
    uploads = store.children(f"{folder.prefix}/files")  # First, since a record comes after its files.
    try:
        versions = list(filter(None, map(folder.versions.read, folder.versions.numbers())))
        last = folder.last_decision()
    except TunelineError as error:
        survey.notes.append(f"{error} Until then, all of its model is kept.")
        return
    for version in versions[:-keep] if keep else []:
        key = folder.version_name(version.number)
        in_use = (last and version.number in last.history[-2:]) or survey.needed & {key, version.files_name}
        if not (in_use or _awaits_judgement(survey, folder, version)):
            size = sum(each.size for each in store.entries(version.files))
            survey.garbage.append(Garbage("model versions", key, size, key, partial(folder.remove, version)))
    for name in set(uploads) - {each.files_name for each in versions}:
        entries = store.entries(prefix := f"{folder.prefix}/files/{name}")
        if re.fullmatch("[0-9a-f]{16}", name) and survey.is_old(entries):
            survey.offer("leftovers", prefix, name, entries)


def _awaits_judgement(survey: Survey, folder: ModelFolder, version: Version) -> bool:
    if version.created < survey.now - _JUDGING_SECONDS:
        return False
    later = [number for number in folder.decisions.numbers() if number > version.after_decision]
    return all(each.candidate != version.number for each in folder.decisions.readable(later))
