"""Promoted models: every version is kept, and one pointer says which is current.

Below `models/NAME/` are `files/`, `versions/` and `pointer/`. The pointer is the highest of numbered records
that are created if absent, so a move is one atomic write, and of two movers only one succeeds.
"""

import json
import math
import os
import secrets
import shutil
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal, TypeVar

from tuneline.errors import InputError, NotFound, did_you_mean
from tuneline.records import Objective, Record
from tuneline.settings import load_settings
from tuneline.store import Store, safe_name

__all__ = ["Decision", "ModelRegistry", "Version", "current_path"]

Scores = Mapping[str, float | None]
Folder = str | os.PathLike[str]
_CACHE = ".tuneline/downloads"


class Version(Record):
    """One trained model, whether or not it was promoted."""

    number: int
    created: float
    files: str  # A key prefix.
    params: dict[str, Any]
    metrics: dict[str, float | None]
    data_fingerprint: str = ""
    run_id: str = ""
    key: str = ""  # Whoever adds the same key again gets this version.


class Decision(Record):
    """One state of the pointer, and what led to it."""

    number: int
    time: float
    outcome: Literal["promoted", "kept", "rolled back"]
    message: str
    history: list[int]  # The current version last; a rollback takes it off.
    candidate: int | None = None
    recipe: str = ""  # A hash of the data, code and settings that were judged last.

    @property
    def current(self) -> int:
        return self.history[-1]


_Numbered = TypeVar("_Numbered", Version, Decision)


@dataclass(frozen=True)
class _Rule:
    objective: Objective
    margin: float

    def score(self, scores: Scores, number: int) -> float | None:
        name = self.objective.name
        if name not in scores:
            raise InputError(
                f"Version {number} has no metric {name!r}.{did_you_mean(name, scores)} "
                f"It has: {', '.join(scores) or 'none'}."
            )
        value = scores[name]
        return value if value is not None and math.isfinite(value) else None

    def beats(self, new: float, old: float) -> bool:
        gain = Decimal(str(new)) - Decimal(str(old))  # As written: in binary, 0.3 - 0.2 is less than 0.1.
        gain = gain if self.objective.direction == "maximize" else -gain
        return gain > 0 and gain >= Decimal(str(self.margin))


class ModelRegistry:
    """The models in a store. It takes a `profile` and any setting, such as `store`."""

    def __init__(self, profile: str | None = None, **settings: Any) -> None:
        self._store = Store.open(load_settings(profile, **settings))

    def names(self) -> list[str]:
        """The models that have a current version."""
        return [name for name in self._store.children("models") if self._keys(name, "pointer")]

    def versions(self, name: str) -> list[Version]:
        """Every version of a model, oldest first."""
        return self._read(Version, self._keys(name, "versions"))

    def decisions(self, name: str) -> list[Decision]:
        """Every promotion, refusal and rollback, oldest first."""
        return self._read(Decision, self._keys(name, "pointer"))

    def last_decision(self, name: str) -> Decision | None:
        return next(iter(self._read(Decision, self._keys(name, "pointer")[-1:])), None)

    def version(self, name: str, number: int | None = None) -> Version:
        """The version with that number, or the current one. Raises `NotFound`."""
        number = self._pointer(name).current if number is None else number
        if found := Version.read(self._store, _key(name, "versions", number)):
            return found
        raise NotFound(
            f"The model {name!r} has no version {number}. See them with: tuneline models list {name}"
        )

    def describe(self, name: str) -> dict[str, Any]:
        """A model's current number, versions and decisions, as `tuneline models list --json` prints them."""
        current = self._pointer(name).current
        versions = [
            version.model_dump(exclude={"format", "files", "key"}) | {"uri": self.uri(version)}
            for version in self.versions(name)
        ]
        decisions = [each.model_dump(include={"time", "outcome", "message"}) for each in self.decisions(name)]
        return {"name": name, "current": current, "versions": versions, "decisions": decisions}

    def uri(self, version: Version) -> str:
        """Where a version's files are in the store."""
        return self._store.uri(version.files)

    def path(self, name: str, number: int | None = None, cache: Folder = _CACHE) -> Path:
        """A local folder, not to be changed, with a version's files; by default the current one's.

        From a bucket, each version is downloaded once into `cache`.
        """
        files = self.version(name, number).files
        if self._store.folder:
            return self._store.folder / files
        target = Path(cache, files).absolute()
        if not target.is_dir():
            target.parent.mkdir(parents=True, exist_ok=True)
            partial = Path(tempfile.mkdtemp(dir=target.parent))
            try:
                self._store.download_tree(files, partial)
                partial.rename(target)
            except OSError:
                if not target.is_dir():  # Otherwise another process was quicker.
                    raise
            finally:
                shutil.rmtree(partial, ignore_errors=True)
        return target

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
    ) -> Version:
        """Keep a file or a folder as a version that is not current yet. `key` makes it safe to repeat."""
        source, files = Path(path), f"models/{safe_name(name, 'model name')}/files/{secrets.token_hex(8)}"
        if not (source.is_file() or any(each.is_file() for each in source.rglob("*"))):
            raise InputError(
                f"{source} holds no file to keep. A trainer saves its model in TUNELINE_OUTPUT_DIR."
            )
        finite = {k: v if v is not None and math.isfinite(v) else None for k, v in (metrics or {}).items()}
        version = Version(
            number=0, created=time.time(), files=files, params=dict(params or {}), metrics=finite
        )
        version.data_fingerprint, version.run_id, version.key = data_fingerprint, run_id, key
        try:
            json.dumps(version.params)
        except (TypeError, ValueError) as error:
            raise InputError(f"A model's params must be JSON values: {error}.") from None
        if source.is_file():
            self._store.put(f"{files}/{source.name}", source)
        else:
            self._store.upload_tree(source, files)
        while True:
            known = self.versions(name)
            if same := next((each for each in known if key and each.key == key), None):
                self._store.delete_tree(files)
                return same
            version.number = known[-1].number + 1 if known else 1
            if version.create(self._store, _key(name, "versions", version.number)):
                return version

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
        moves the pointer meanwhile, the version is compared with that run's. A version is judged only once.
        """
        check_rule(direction, margin)
        objective = metric and Objective.model_validate({"name": metric, "direction": direction})
        rule, candidate = _Rule(objective, margin) if objective else None, self.version(name, number)
        while True:
            decisions = self.decisions(name)
            if judged := next((each for each in decisions if each.candidate == number), None):
                return judged
            last = decisions[-1] if decisions else None
            current = self.version(name, last.current) if last else None
            wins, message = _judge(candidate, current, rule, score_current or (lambda old: old.metrics))
            decision = Decision(
                number=last.number + 1 if last else 1,
                time=time.time(),
                outcome="promoted" if wins else "kept",
                message=message,
                history=[*(last.history if last else []), *([number] if wins else [])],
                candidate=number,
                recipe=recipe,
            )
            if decision.create(self._store, _key(name, "pointer", decision.number)):
                return decision

    def rollback(self, name: str, to: int | None = None) -> Decision:
        """Make the version before the current one current again, or version `to`."""
        last = self._pointer(name)
        if to is None and len(last.history) < 2:
            raise InputError(
                f"No version of {name!r} was current before version {last.current}. Name one with --to."
            )
        target = last.history[-2] if to is None else self.version(name, to).number
        while last.current != target:
            earlier = last.history[: last.history.index(target)] if target in last.history else last.history
            decision = Decision(
                number=last.number + 1,
                time=time.time(),
                outcome="rolled back",
                message=f"Version {target} is current, in place of version {last.current}.",
                history=[*earlier, target],
                recipe=last.recipe,  # So that the next scheduled run does not undo the rollback.
            )
            if decision.create(self._store, _key(name, "pointer", decision.number)):
                return decision
            last = self._pointer(name)
        return last

    def _pointer(self, name: str) -> Decision:
        if last := self.last_decision(name):
            return last
        raise NotFound(
            f"No model {name!r} has been promoted in {self._store.url}.{did_you_mean(name, self.names())} "
            "See what is there with: tuneline models list"
        )

    def _keys(self, name: str, kind: str) -> list[str]:
        keys = self._store.list(f"models/{safe_name(name, 'model name')}/{kind}")
        return [key for key in keys if key.endswith(".json")]

    def _read(self, kind: type[_Numbered], keys: list[str]) -> list[_Numbered]:
        return [record for key in keys if (record := kind.read(self._store, key))]


def current_path(name: str, *, cache: Folder = _CACHE, **settings: Any) -> Path:
    """A local folder with the files of a model's current version."""
    return ModelRegistry(**settings).path(name, cache=cache)


def check_rule(direction: str = "maximize", margin: float = 0.0) -> None:
    if direction not in ("maximize", "minimize"):
        raise InputError(f"direction is {direction!r}. Give maximize or minimize.")
    if not 0 <= margin < math.inf:
        raise InputError(f"margin is {margin!r}. Give 0 or more, in the metric's own unit.")


def _key(name: str, kind: str, number: int) -> str:
    return f"models/{safe_name(name, 'model name')}/{kind}/{number:06}.json"


def _judge(
    new: Version, old: Version | None, rule: _Rule | None, measure: Callable[[Version], Scores]
) -> tuple[bool, str]:
    promoted = f"Version {new.number} is promoted"
    if rule is None:
        return True, f"{promoted}."
    metric, ours = rule.objective.name, rule.score(new.metrics, new.number)
    if old is None:
        if ours is None:
            raise InputError(f"Version {new.number} is not promoted: its {metric} is not a finite number.")
        return True, f"{promoted} as the first, with {metric} {ours:.6g}."
    kept = f"Version {old.number} stays current"
    if ours is None:
        return False, f"{kept}: version {new.number}'s {metric} is not a finite number."
    theirs = rule.score(measure(old), old.number)
    if theirs is None:
        return True, f"{promoted}: version {old.number}'s {metric} is not a finite number."
    if rule.beats(ours, theirs):
        return True, f"{promoted}: {metric} {ours:.6g}, against {theirs:.6g} for version {old.number}."
    comparison = f"{metric} {theirs:.6g}, against {ours:.6g} for version {new.number}"
    return False, f"{kept}: {comparison}; the margin is {rule.margin:g}."
