"""Why a snapshot leaves something out, and how a task can have it all the same."""

from collections.abc import Sequence
from enum import StrEnum


class Omission(StrEnum):
    IGNORED = "ignored"
    LITTER = "litter"
    SECRET = "secret"
    PERHAPS_SECRET = "perhaps secret"
    OWN = "own"
    DATA = "data"
    UNWANTED = "unwanted"
    SHARED_FOLDER = "shared folder"
    UNREADABLE = "unreadable"

    def explain(self, names: Sequence[str], more: int = 0) -> str:
        """`names` are as the user would type them, and `more` counts others like them."""
        listed = ", ".join(names) + (f" and {more:,} more" if more else "")
        return f"The snapshot that tasks run in leaves out {listed}: {_WHY[self].format(names[0])}"


_SEND = "To send it, give include={0!r} (--include), or pass it as tuneline.Data."
_WHY = {
    Omission.IGNORED: f"git ignores it. {_SEND}",
    Omission.LITTER: f"it looks like a cache, an environment or a store. {_SEND}",
    Omission.SECRET: "it holds credentials. Pass them with env_file= (--env-file), or in a Secret.",
    Omission.PERHAPS_SECRET: "its name is that of a key. If it is none, give include={0!r} (--include).",
    Omission.OWN: f"tuneline wrote it. {_SEND}",
    Omission.DATA: "it travels as Data. Open the path that the task is given.",
    Omission.UNWANTED: "include= names it after a '!'.",
    Omission.SHARED_FOLDER: f"of a folder that is not one project's, only code is taken. {_SEND}",
    Omission.UNREADABLE: "it is a link that leads nowhere or in a circle, a pipe or a socket.",
}
