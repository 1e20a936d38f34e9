"""What is found in a store, and what is known to be needed."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from tuneline.errors import NotFound
from tuneline.holds import hashes_in
from tuneline.store import Entry, Store

Kind = Literal["runs", "pipeline runs", "model versions", "snapshots", "data", "environments", "leftovers"]
DAY = 86400


@dataclass(frozen=True)
class Garbage:
    """One thing that can go. `key` is where it is."""

    kind: Kind
    key: str
    size: int
    name: str = field(repr=False)  # By which others hold it, or refer to it.
    remove: Callable[[], None] = field(repr=False, compare=False)


@dataclass
class Survey:
    """It errs towards keeping: any word of a record that could name something counts as a use of it."""

    store: Store
    now: float
    older_than: float
    needed: set[str]
    garbage: list[Garbage] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    blind: bool = False  # Something could not be read, so what it refers to is not known.

    def is_old(self, entries: Sequence[Entry], at_least: float = 0) -> bool:
        return all(each.modified < self.now - max(self.older_than, at_least) for each in entries)

    def text_of(self, *keys: str) -> str:
        texts = []
        for key in keys:
            try:
                texts.append(self.store.get(key).decode(errors="replace"))
            except NotFound:
                continue
        return "\n".join(texts)

    def need_all_in(self, text: str) -> None:
        """For work that is yet to run, which may read another run, a model or a pipeline's artifact."""
        self.needed |= hashes_in(text) | set(re.findall(r"[A-Za-z0-9][\w.-]*", text))

    def lose_sight(self, cause: str) -> None:
        self.blind = True
        self.notes.append(f"{cause} Until then, all snapshots, data and environments are kept.")

    def offer(
        self, kind: Kind, key: str, name: str, entries: Sequence[Entry], *, first: Sequence[str] = ()
    ) -> None:
        """`first` are the records that say that it is whole. With them gone, a kill leaves only leftovers."""

        def remove() -> None:
            for each in first:
                self.store.delete(each)
                self.store.sync_name(each)
            if [each.key for each in entries] == [key]:
                self.store.delete(key)
            else:
                self.store.delete_tree(key)

        if name not in self.needed:
            self.garbage.append(Garbage(kind, key, sum(each.size for each in entries), name, remove))
