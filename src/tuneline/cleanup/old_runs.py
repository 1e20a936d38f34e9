"""Jobs, batches, searches and pipeline runs that ended long ago."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace

from tuneline.cleanup.base import DAY, Survey
from tuneline.errors import TunelineError
from tuneline.files import PARTIAL
from tuneline.holds import ENVIRONMENTS, hashes_in
from tuneline.layout import RunFolder
from tuneline.records import Run
from tuneline.runs import stored_status
from tuneline.store import Entry, Store, is_safe_name
from tuneline.tuning.engines.choice import open_tracker
from tuneline.tuning.lookup import run_in
from tuneline.tuning.search_run import SearchRun

# A store may share its folder or bucket, and others call theirs `runs` and `pipelines` too.
_IN_A_RUN = re.compile(
    r"(run|claim|summary|cancel|lease|inputs)\.json(#\d+)?|(inputs|function|script)\.pkl|driver\.lock"
    r"|(pages|tasks|units|reopenings|retired|cache|told|tensorboard|katib)(/.*)?",
    re.DOTALL,
)
_LOCAL_PIPELINE_RUN = re.compile(r".*-\d{8}-\d{6}-[0-9a-f]{6}")
_IN_A_SERVERS_RUN = re.compile(r"cancel\.json|decisions(/.*)?")


@dataclass(frozen=True)
class _Found:
    folder: RunFolder
    entries: list[Entry]
    run: Run | None = None  # None if its submission or its removal was cut short.
    ended: bool = True
    text: str = ""
    fault: str = ""


def survey_runs(survey: Survey) -> None:
    names = filter(is_safe_name, survey.store.children("runs"))
    with ThreadPoolExecutor(16) as pool:
        found = list(pool.map(lambda name: _look(survey, RunFolder(survey.store, name)), names))
    for each in found:
        if each.fault:
            survey.lose_sight(f"{each.fault} Mend it, or: tuneline delete {each.folder.id}.")
        elif each.run and not each.ended:
            survey.need_all_in(each.text)
            survey.needed |= {ENVIRONMENTS} if each.run.settings.backend != "local" else set()
    for each in found:
        if _is_spent(survey, each):
            _offer(survey, each)
        else:
            survey.needed |= hashes_in(each.text)  # For `resume`, `retry_failed` and `rerun`.
    if stale := [
        each.folder.id for each in found if each.run and not each.ended and survey.is_old(each.entries, DAY)
    ]:
        survey.notes.append(
            f"These runs are kept, since they have not ended: {', '.join(stale[:10])}. "
            "End one with: tuneline cancel ID"
        )


def survey_pipeline_runs(survey: Survey, home: Store) -> None:
    """`home` holds their folders. Beside a bucket, those of local runs are on this machine."""
    there = replace(survey, store=home)  # It adds to the same lists.
    for name in home.children("pipelines"):
        entries = home.entries(prefix := f"pipelines/{name}")
        ours = _LOCAL_PIPELINE_RUN.fullmatch(name) or _holds_only(_IN_A_SERVERS_RUN, prefix, entries)
        if ours and survey.is_old(entries):
            there.offer("pipeline runs", prefix, name, entries)


def _is_spent(survey: Survey, found: _Found) -> bool:
    prefix, entries = found.folder.prefix, found.entries
    if not found.ended or found.folder.id in survey.needed:
        return False
    if found.run:
        return survey.is_old(entries)
    # An Experiment from the Katib UI has no record here, so only its trials' silence tells of its end.
    may_run = any(each.key.startswith(f"{prefix}/katib/indexes/") for each in entries)
    return _holds_only(_IN_A_RUN, prefix, entries) and survey.is_old(entries, DAY if may_run else 0)


def _holds_only(known: re.Pattern[str], prefix: str, entries: list[Entry]) -> bool:
    names = (each.key.removeprefix(f"{prefix}/") for each in entries)
    return all(name.endswith(PARTIAL) or known.fullmatch(name) for name in names)


def _look(survey: Survey, folder: RunFolder) -> _Found:
    entries = folder.store.entries(folder.prefix)
    if not folder.store.exists(folder.run_key):
        return _Found(folder, entries)
    try:
        run = run_in(folder)
    except TunelineError as error:
        gone = not folder.store.exists(folder.run_key)
        return _Found(folder, entries, ended=False, fault="" if gone else str(error))
    ended = stored_status(run, folder).state.final
    if not ended and isinstance(run, SearchRun) and run.engine == "katib" and survey.is_old(entries):
        with suppress(TunelineError):  # With no client waiting, only Katib knows. This stores its end.
            ended = open_tracker(run, folder).status().state.final
    return _Found(folder, entries, run, ended, survey.text_of(folder.run_key, folder.inputs_key))


def _offer(survey: Survey, found: _Found) -> None:
    folder, run = found.folder, found.run
    first = [folder.run_key, folder.claim_key]
    survey.offer("runs" if run else "leftovers", folder.prefix, folder.id, found.entries, first=first)
    if isinstance(run, SearchRun) and run.engine == "katib" and not run.adopted:
        plain = survey.garbage.pop()

        def with_its_experiment() -> None:
            open_tracker(run, folder).clean()
            plain.remove()

        survey.garbage.append(replace(plain, remove=with_its_experiment))
