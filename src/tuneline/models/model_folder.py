"""The records of one model, below `models/NAME/`. Each is on the disk before its write returns.

Versions and decisions are numbered records that are created if absent. The highest decision is the pointer,
so a move is one atomic write, and of two movers only one succeeds.
"""

import hashlib
import itertools
import re
from collections.abc import Callable
from typing import Any, Generic, Literal, TypeVar

from pydantic import Field

from tuneline.damage import despite_damage, is_damage
from tuneline.errors import SetupError
from tuneline.files import warn
from tuneline.records import Record
from tuneline.store import Store, safe_name


class Version(Record):
    """One trained model, whether or not it was promoted."""

    number: int
    created: float
    files: str  # A key prefix.
    params: dict[str, Any]
    metrics: dict[str, float | None]
    data_fingerprint: str = ""
    run_id: str = ""
    experiment_id: str = ""  # The search that found its parameters.
    key: str = ""  # Whoever adds the same key again gets this version.
    after_decision: int = 0  # No decision up to this number is about it.

    @property
    def files_name(self) -> str:
        return self.files.rpartition("/")[2]


class Decision(Record):
    """One state of the pointer, and what led to it."""

    number: int
    time: float
    outcome: Literal["promoted", "kept", "rolled back"]
    message: str
    history: list[int] = Field(min_length=1)  # The current version last; a rollback takes it off.
    candidate: int | None = None
    recipe: str = ""  # A hash of the data, code and settings that were judged last.

    @property
    def current(self) -> int:
        return self.history[-1]

    @property
    def verdict(self) -> Literal["promoted", "rejected", "rolled back"]:
        """The outcome, as it is for the candidate."""
        return "rejected" if self.outcome == "kept" else self.outcome


class _Bookmark(Record):
    """Where to start looking for the version that has a key."""

    number: int


Numbered = TypeVar("Numbered", Version, Decision)


class Series(Generic[Numbered]):
    """Numbered records below a prefix. `fix` is what to do about a damaged one."""

    def __init__(self, store: Store, prefix: str, kind: type[Numbered], fix: str) -> None:
        self._store, self._prefix, self._fix = store, prefix, fix
        self._kind: type[Numbered] = kind

    def numbers(self) -> list[int]:
        """In order. It takes one listing, and reads no record."""
        names = (key.removeprefix(f"{self._prefix}/") for key in self._store.list(self._prefix))
        return sorted(int(name[:-5]) for name in names if re.fullmatch(r"[0-9]{6,}\.json", name))

    def highest(self) -> int:
        return max(self.numbers(), default=0)

    def read(self, number: int) -> Numbered | None:
        try:
            record = self._kind.read(self._store, self._key(number))
            if record is None or record.number == number:
                return record
        except SetupError as error:
            if not is_damage(error):
                raise
        raise SetupError(
            f"{self._store.uri(self._key(number))} is damaged. Restore it, or {self._fix}",
            reason="DamagedRecord",
        )

    def readable(self, numbers: list[int], tell: Callable[[str], object] = warn) -> list[Numbered]:
        """Those of these records that can be read. `tell` gets a sentence for each of the others."""
        records: list[Numbered] = []
        for number in numbers:
            with despite_damage(self._store, tell):
                records += filter(None, [self.read(number)])
        return records

    def create(self, record: Numbered) -> bool:
        return record.create(self._store, self._key(record.number), durable=True)

    def sync(self, record: Numbered) -> Numbered:
        """For a record that is found, not written: its writer may have died before the sync."""
        self._store.sync(self._key(record.number))
        return record

    def delete(self, number: int) -> None:
        self._store.delete(self._key(number))
        self._store.sync_name(self._key(number))

    def _key(self, number: int) -> str:
        return f"{self._prefix}/{number:06}.json"


class ModelFolder:
    def __init__(self, store: Store, name: str) -> None:
        self._store, self.prefix = store, f"models/{safe_name(name, 'model name')}"
        fix = f"make a sound version current with: tuneline models rollback {name} --to N"
        self.versions = Series(store, f"{self.prefix}/versions", Version, fix)
        self.removed = Series(store, f"{self.prefix}/removed", Version, "remove it")
        self.decisions = Series(store, f"{self.prefix}/pointer", Decision, fix)

    def version_name(self, number: int) -> str:
        """By which a version is held, and swept."""
        return f"{self.prefix}/versions/{number}"

    def last_decision(self) -> Decision | None:
        """A damaged one is an error: the one before it may name a version that was replaced."""
        return self.decisions.read(self.decisions.highest())

    def last_sound_decision(self) -> Decision | None:
        for number in reversed(self.decisions.numbers()):
            try:
                return self.decisions.read(number)
            except SetupError as error:
                if not is_damage(error):
                    raise
                warn(str(error))
        return None

    def add(self, version: Version) -> Version:
        """Give a version the next number, or return the one that has its key."""
        version.after_decision = self.decisions.highest()
        last = self.last_sound_decision()
        # A number that the pointer names stays taken even if its record is lost.
        first = max([self.versions.highest(), *(last.history if last else [])]) + 1
        # All who add one key start at one number and pass over none, so they cannot miss each other.
        for number in itertools.count(self._start(version.key, first) if version.key else first):
            version.number = number
            if number >= first and self.versions.create(version):
                break
            for other in self.versions.readable([number] if version.key else []):
                if other.key == version.key:
                    return self.versions.sync(other)
        return version

    def remove(self, version: Version) -> None:
        """Its record is set aside before its files go, so that no version is ever without them."""
        self.removed.create(version)
        self.versions.delete(version.number)
        self._store.delete(self._bookmark_key(version.key))
        self._store.delete_tree(version.files)

    def _bookmark_key(self, key: str) -> str:
        return f"{self.prefix}/keys/{hashlib.sha256(key.encode(errors='surrogatepass')).hexdigest()}.json"

    def _start(self, key: str, first: int) -> int:
        whole = f"{self.prefix}/keys/whole.json"
        if not self._store.exists(whole):  # Once, for the versions of a release that kept no bookmarks.
            for old in self.versions.readable(self.versions.numbers()):
                if old.key:
                    self._bookmark(old.key, old.number)
            Record().create(self._store, whole)
        return self._bookmark(key, first)

    def _bookmark(self, key: str, number: int) -> int:
        """Place a key's bookmark at `number` unless it has one, and return where it is."""
        name = self._bookmark_key(key)
        if _Bookmark(number=number).create(self._store, name, durable=True):
            return number
        with despite_damage(self._store, lambda _: None):  # It only saves time.
            if found := _Bookmark.read(self._store, name):
                return found.number
        return 1
