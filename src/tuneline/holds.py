"""Keeping `gc` away from what is about to be used, with no lock that a dead process could leave behind.

A user writes a hold, waits for any sweep that names the same things, and only then looks whether they exist.
`gc` writes a sweep, reads the holds, and only then decides. So one of the two always sees the other.
"""

import re
import secrets
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field

from tuneline.damage import despite_damage
from tuneline.errors import SetupError, TunelineError
from tuneline.records import Record
from tuneline.store import Store

HOLDS, SWEEPS, PINS = "holds", "sweeps", "pins"
ENVIRONMENTS = "/environments"  # One name for all of them, since only a pod knows which it needs.
_LIFE_SECONDS = {HOLDS: 3600, SWEEPS: 30}


class Intent(Record):
    """Hashes and ids that a living process uses, or removes."""

    names: list[str]
    until: float


@dataclass
class _Scope:
    stack: ExitStack
    held: set[tuple[str, str]] = field(default_factory=set)


_scope: ContextVar[_Scope | None] = ContextVar("holds", default=None)


def hashes_in(text: str) -> set[str]:
    """Whatever could be the name of a snapshot or of data."""
    return set(re.findall(r"(?=([0-9a-f]{32}))", text))


@contextmanager
def holding() -> Iterator[None]:
    """Holds that are taken within it last until the outermost ends. By then a record refers to them."""
    with ExitStack() as stack:
        if _scope.get() is None:
            stack.callback(_scope.reset, _scope.set(_Scope(stack)))
        yield


def hold(store: Store, *names: str) -> None:
    """Outside `holding`, they go where `gc` cannot look, such as into a compiled pipeline, and are pinned."""
    scope = _scope.get()
    if scope is None:
        for name in names:
            Intent(names=[name], until=0).create(store, f"{PINS}/{name.lstrip('/')}.json", durable=True)
    elif names := tuple(name for name in names if (store.url, name) not in scope.held):
        scope.stack.enter_context(_announced(store, HOLDS, names))
        scope.held |= {(store.url, name) for name in names}
    while names and not _named_in(store, SWEEPS).isdisjoint(names):
        time.sleep(0.2)


def held(store: Store) -> set[str]:
    pinned = {key.removeprefix(f"{PINS}/").removesuffix(".json") for key in store.list(PINS)}
    return _named_in(store, HOLDS) | pinned | ({ENVIRONMENTS} if pinned else set())


@contextmanager
def sweeping(store: Store, names: Iterable[str]) -> Iterator[Callable[[], None]]:
    """Gives a check to call before each removal. It raises if others may have stopped waiting."""
    with _announced(store, SWEEPS, names) as is_unbroken:

        def check() -> None:
            if not is_unbroken():
                raise SetupError("gc was held up for too long to go on safely. Run it again.")

        yield check


def _named_in(store: Store, kind: str) -> set[str]:
    names: set[str] = set()
    for key in store.list(kind):
        with despite_damage(store, lambda _: None):  # By a power cut, which its writer did not outlive.
            if (intent := Intent.read(store, key)) and intent.until > time.time():
                names.update(intent.names)
    return names


@contextmanager
def _announced(store: Store, kind: str, names: Iterable[str]) -> Iterator[Callable[[], bool]]:
    key, life, done = f"{kind}/{secrets.token_hex(8)}.json", _LIFE_SECONDS[kind], threading.Event()
    intent = Intent(names=sorted(names), until=time.time() + life)
    intent.write(store, key)

    def is_unbroken() -> bool:
        return time.time() < intent.until - life / 3  # Machines' clocks differ a little.

    def renew() -> None:
        while not done.wait(life / 6) and (kind == HOLDS or is_unbroken()):
            with suppress(TunelineError):
                (later := intent.model_copy(update={"until": time.time() + life})).write(store, key)
                intent.until = later.until if kind == HOLDS or is_unbroken() else intent.until

    (renewer := threading.Thread(target=renew, daemon=True)).start()
    try:
        yield is_unbroken
    finally:
        done.set()
        renewer.join()
        with suppress(TunelineError):  # It expires.
            store.delete(key)
