"""Going on past a record that cannot be read, so that it hides nothing else."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tuneline.errors import SetupError, StoreError
from tuneline.files import warn
from tuneline.store import Store


def is_damage(error: SetupError) -> bool:
    return error.reason == "DamagedRecord"


def what_is_damaged(error: SetupError) -> str:
    """The error's first sentence, for a caller that knows a better fix."""
    return f"{str(error).rpartition(', or is not')[0]}."


@contextmanager
def despite_damage(store: Store, tell: Callable[[str], object] = warn) -> Iterator[None]:
    """End the block at a record that is damaged, too new or not readable, and `tell` why."""
    try:
        yield
    except SetupError as error:
        # In a folder one file can be shut to us. In a bucket the same error is an outage, which hides all.
        is_shut = isinstance(error, StoreError) and store.folder is not None
        if not (is_damage(error) or error.reason == "NewerFormat" or is_shut):
            raise
        tell(str(error))
