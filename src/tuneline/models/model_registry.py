"""Keeping, promoting and fetching the models in a store."""

import json
import os
import secrets
import shutil
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Unpack

from tuneline.arguments import type_checked
from tuneline.credentials import without_credentials
from tuneline.damage import despite_damage
from tuneline.errors import InputError, NotFound, SetupError, did_you_mean
from tuneline.files import broken_link, files_below, warn
from tuneline.holds import hold, holding
from tuneline.models.model_export import export_files
from tuneline.models.model_folder import Decision, ModelFolder, Version
from tuneline.models.model_history import ModelEvent, events
from tuneline.models.promotion_rule import Rule, Scores, check_rule, finite
from tuneline.options import ProfileKeys, SettingsOptions
from tuneline.settings import load_settings
from tuneline.store import Store, is_safe_name
from tuneline.webhooks import post

Folder = str | os.PathLike[str]
_CACHE = ".tuneline/downloads"


class ModelRegistry:
    """The models in a store. It takes a `profile` and any setting, such as `store`.

    A call that lists things warns of a damaged record and returns the rest.
    """

    def __init__(self, profile: str | None = None, **settings: Unpack[ProfileKeys]) -> None:
        resolved = load_settings(profile, **settings)
        self._store, self._webhook = Store.open(resolved), resolved.notify

    def names(self) -> list[str]:
        """The models that have a current version."""
        names = []
        for name in self._store.children("models"):
            with despite_damage(self._store):
                if is_safe_name(name) and self._folder(name).decisions.numbers():
                    names.append(name)
                elif not is_safe_name(name) and not name.startswith("."):
                    warn(f"{self._store.uri('models')}/{name} is left out: no model can have that name.")
        return names

    def versions(self, name: str) -> list[Version]:
        """Every version of a model, oldest first."""
        series = self._folder(name).versions
        return series.readable(series.numbers())

    def decisions(self, name: str) -> list[Decision]:
        """Every promotion, refusal and rollback, oldest first."""
        series = self._folder(name).decisions
        return series.readable(series.numbers())

    def last_decision(self, name: str) -> Decision | None:
        return self._folder(name).last_decision()

    @type_checked
    def version(self, name: str, number: int | None = None) -> Version:
        """The version with that number, or the current one. Raises `NotFound`."""
        number = self._pointer(name).current if number is None else number
        if found := self._folder(name).versions.read(number):
            return found
        why = ", since gc has removed it" if self._folder(name).removed.read(number) else ""
        raise NotFound(
            f"The model {name!r} has no version {number}{why}. See them with: tuneline models list {name}"
        )

    def describe(self, name: str) -> dict[str, Any]:
        """A model's current number, versions and decisions, as `tuneline models list --json` prints them.

        `warnings` names each damaged record. If the pointer is one of them, `current` is None.
        """
        folder, warnings = self._folder(name), list[str]()
        if not (numbers := folder.decisions.numbers()):
            raise self._no_model(name)
        decisions, versions = folder.decisions.readable(numbers, warnings.append), []
        with despite_damage(self._store, warnings.append):
            versions = folder.versions.readable(folder.versions.numbers(), warnings.append)
        hidden = {"format", "files", "key", "after_decision"}
        return {
            "name": name,
            "current": next((each.current for each in decisions if each.number == numbers[-1]), None),
            "versions": [each.model_dump(exclude=hidden) | {"uri": self.uri(each)} for each in versions],
            "decisions": [each.model_dump(include={"time", "outcome", "message"}) for each in decisions],
            "warnings": warnings,
        }

    @type_checked
    def history(self, name: str) -> list[ModelEvent]:
        """Each training, promotion, rejection and rollback, oldest first. Raises `NotFound`."""
        removed = self._folder(name).removed
        if not (
            told := events(removed.readable(removed.numbers()) + self.versions(name), self.decisions(name))
        ):
            raise self._no_model(name)
        return told

    @type_checked
    def export(self, name: str, target: Folder, number: int | None = None, *, overwrite: bool = False) -> str:
        """Copy a version's files, by default the current one's, to a folder or a bucket URL, and return that.

        It arrives whole or not at all. With `overwrite`, it replaces all that the target holds.
        """
        self._require_files(name, version := self.version(name, number))
        return export_files(
            self._store, lambda into: self._fetch(name, version, into), os.fspath(target), overwrite
        )

    @type_checked
    def uri(self, version: Version) -> str:
        """Where a version's files are in the store."""
        return self._store.uri(version.files)

    @type_checked
    def path(self, name: str, number: int | None = None, cache: Folder = _CACHE) -> Path:
        """A local folder, not to be changed, with a version's files; by default the current one's.

        From a bucket, each version is downloaded once into `cache`.
        """
        version = self.version(name, number)
        target = Path(self._store.folder or cache, version.files).absolute()
        if self._store.folder or not os.path.isdir(target):
            self._require_files(name, version)
        if not os.path.isdir(target):
            try:
                self._download(name, version, target)
            except (OSError, ValueError) as error:
                raise SetupError(f"Cannot download into {cache}: {error}. Give another cache.") from None
        return target

    @type_checked
    @holding()
    def add(
        self,
        name: str,
        path: Folder,
        *,
        params: Mapping[str, Any] | None = None,
        metrics: Scores | None = None,
        data_fingerprint: str = "",
        run_id: str = "",
        key: str = "",
        experiment_id: str = "",
    ) -> Version:
        """Keep a file or a folder as a version that is not current yet. `key` makes it safe to repeat.

        What a link leads to is copied, so the version does not change when that does.
        """
        folder, source = self._folder(name), _source(path)
        try:
            json.dumps(dict(params or {}))
        except (TypeError, ValueError) as error:
            raise InputError(f"A model's params must be JSON values: {error}.") from None
        version = Version(
            number=0,
            created=time.time(),
            files=f"{folder.prefix}/files/{secrets.token_hex(8)}",
            params=without_credentials(params or {}),
            metrics=finite(metrics or {}, "metrics"),
            data_fingerprint=data_fingerprint,
            run_id=run_id,
            key=key,
            experiment_id=experiment_id,
        )
        hold(self._store, version.files_name)
        if source.is_file():
            self._store.put(f"{version.files}/{source.name}", source)
        else:
            self._store.upload_tree(source, version.files, warn)
        self._store.sync(version.files)
        if (added := folder.add(version)).files != version.files:
            self._store.delete_tree(version.files)
        return added

    @type_checked
    @holding()
    def promote(
        self,
        name: str,
        number: int,
        *,
        metric: str | None = None,
        direction: str = "maximize",
        margin: float = 0.0,
        score_current: Callable[[Version], Scores] | None = None,
        recipe: str = "",
    ) -> Decision:
        """Make a version current if its `metric` is better by at least `margin`; with no metric, in any case.

        `score_current` measures the current version anew; otherwise its stored metrics count. If another run
        moves the pointer meanwhile, the version is compared with that run's. A version is judged only once,
        so a repeat undoes no rollback: it answers `kept`, and says why.
        """
        check_rule(direction, margin)
        decisions, candidate = self._folder(name).decisions, self._held(name, number)
        self._require_files(name, candidate)
        while True:
            numbers = decisions.numbers()
            last = decisions.read(numbers[-1]) if numbers else None
            for earlier in decisions.readable([n for n in numbers if n > candidate.after_decision]):
                if last and earlier.candidate == number and (metric or last.current == number):
                    return _as_it_stands(name, earlier, decisions.sync(last))
            wins, message = True, f"Version {number} is promoted."
            if metric:
                current = self.version(name, last.current) if last else None
                wins, message = Rule(metric, direction, margin, score_current).judge(candidate, current)
            decision = Decision(
                number=last.number + 1 if last else 1,
                time=time.time(),
                outcome="promoted" if wins else "kept",
                message=message,
                history=[*(last.history if last else []), *([candidate.number] if wins else [])],
                candidate=candidate.number,
                recipe=recipe,
            )
            if decisions.create(decision):
                return self._announced(name, decision, candidate)

    @type_checked
    @holding()
    def rollback(self, name: str, to: int | None = None) -> Decision:
        """Make the version before the current one current again, or version `to`.

        With `to`, it also replaces a pointer that is damaged.
        """
        folder = self._folder(name)
        if to is None:
            if len(history := self._pointer(name).history) < 2:
                raise InputError(
                    f"No version of {name!r} was current before version {history[-1]}. Name one with --to."
                )
            to = history[-2]
        elif not folder.decisions.numbers():
            raise self._no_model(name)
        target = self._held(name, to)
        self._require_files(name, target)
        while True:
            highest, last = folder.decisions.highest(), folder.last_sound_decision()
            history, replaced = last.history if last else [], "a damaged pointer"
            if last and last.number >= highest:
                if last.current == to:
                    return folder.decisions.sync(last)
                highest, replaced = last.number, f"version {last.current}"
            decision = Decision(
                number=highest + 1,
                time=time.time(),
                outcome="rolled back",
                message=f"Version {to} is current, in place of {replaced}.",
                history=[*(history[: history.index(to)] if to in history else history), target.number],
                recipe=last.recipe if last else "",  # So that the next scheduled run does not undo this.
            )
            if folder.decisions.create(decision):
                return self._announced(name, decision, target)

    def _held(self, name: str, number: int) -> Version:
        hold(self._store, self._folder(name).version_name(number))
        return self.version(name, number)

    def _announced(self, name: str, decision: Decision, version: Version) -> Decision:
        facts = version.model_dump(include={"metrics", "data_fingerprint", "run_id"})
        facts |= {"model": name, "version": version.number, "current": decision.current}
        post(
            self._webhook,
            f"model.{decision.verdict.replace(' ', '_')}",
            f"{name}: {decision.message}",
            **facts,
        )
        return decision

    def _folder(self, name: str) -> ModelFolder:
        return ModelFolder(self._store, name)

    def _pointer(self, name: str) -> Decision:
        if last := self.last_decision(name):
            return last
        raise self._no_model(name)

    def _no_model(self, name: str) -> NotFound:
        return NotFound(
            f"No model {name!r} has been promoted in {self._store.url}.{did_you_mean(name, self.names())} "
            "See what is there with: tuneline models list"
        )

    def _require_files(self, name: str, version: Version) -> None:
        if not self._store.list(version.files):
            raise SetupError(
                f"The files of version {version.number} are gone from {self.uri(version)}. Restore them, or "
                f"make another version current with: tuneline models rollback {name} --to N",
                reason="DamagedRecord",
            )

    def _fetch(self, name: str, version: Version, into: Path) -> None:
        try:
            self._store.download_tree(version.files, into)
        finally:  # `gc` takes the record first, so while that is there no file was missing.
            self.version(name, version.number)

    def _download(self, name: str, version: Version, target: Path) -> None:
        cache = Store(os.fspath(target.parent))  # For its sync, and so that git ignores it.
        cache.make_folders(cache.local_path(""))
        partial = Path(tempfile.mkdtemp(dir=target.parent))
        try:
            self._fetch(name, version, partial)
            cache.sync(partial.name)  # Else a power cut could leave empty files that count as downloaded.
            partial.rename(target)
        except OSError:
            if not target.is_dir():  # Otherwise another process was quicker.
                raise
        finally:
            shutil.rmtree(partial, ignore_errors=True)


def current_path(name: str, *, cache: Folder = _CACHE, **settings: Unpack[SettingsOptions]) -> Path:
    """A local folder with the files of a model's current version."""
    return ModelRegistry(**settings).path(name, cache=cache)


def _as_it_stands(name: str, earlier: Decision, last: Decision) -> Decision:
    """An earlier decision, for one who asks again. It is not stored."""
    if earlier.current == last.current:
        return earlier
    number, outcome = earlier.candidate, "promoted" if earlier.candidate == last.current else "kept"
    message = f"Version {number} was {earlier.verdict} earlier, and version {last.current} is current now."
    if outcome == "kept":
        message += f" To make it current all the same: tuneline models rollback {name} --to {number}"
    return last.model_copy(update={"outcome": outcome, "candidate": number, "message": message})


def _source(path: Folder) -> Path:
    if not os.fspath(path) or "\0" in os.fspath(path):
        raise InputError(f"{path!r} cannot be the name of a file.")
    source, left_out = Path(path), list[str]()
    if os.path.isfile(source) or files_below(source, left_out.append):
        return source
    if link := broken_link(source):
        left_out.append(f"{link} links to {os.readlink(link)}, which is not there.")
    why = " ".join(left_out) or "A trainer saves its model in TUNELINE_OUTPUT_DIR."
    raise InputError(f"{source} holds no file to keep. {why}")
