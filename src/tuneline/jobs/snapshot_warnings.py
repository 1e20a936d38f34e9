"""Which of the things that a snapshot leaves out a script may want."""

import os
import re
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

from tuneline.jobs.project_files import names_like
from tuneline.omissions import Omission

_LISTED = 5
_LARGEST_SOURCE = 256 << 10
_SOURCES = (".py", ".sh", ".yaml", ".yml", ".json", ".toml", ".cfg", ".ini")
# What tools write and scripts do not read.
_BY_PRODUCTS = names_like(
    """.* !.*.yaml !.*.yml !.*.json !.*.toml *~ *.log *.out *.html *.bak *.tmp *.swp *.ipynb *.egg-info *.lock
    Thumbs.db coverage.xml htmlcov build _build dist site logs outputs multirun runs wandb mlruns mlartifacts
    lightning_logs catboost_info"""
)
_ALWAYS = (Omission.IGNORED, Omission.UNREADABLE)
_IF_MENTIONED = (Omission.SECRET, Omission.PERHAPS_SECRET, Omission.OWN, Omission.SHARED_FOLDER)
_WRITES_IT = re.compile(r"\b(download|write_report|write_csv)\(|\btuneline .*(>|-o |--csv |--output )")
_QUOTED = re.compile(r"""["']([^"'\n]*)["']|(dotenv)""")
_WORD = re.compile(r"[\w.+-]+")


def snapshot_warnings(left_out: Mapping[Path, Omission], files: Iterable[Path], arguments: str) -> list[str]:
    """A sentence for each cause. `arguments` is text that names files as the code in `files` may."""

    @cache
    def words() -> set[str]:
        found = {word for text in (arguments, *map(_texts, files)) for word in _WORD.findall(text)}
        return found | ({".env"} if "dotenv" in found else set())

    def is_mentioned(path: Path) -> bool:
        return words().issuperset(_WORD.findall(path.name))

    missed: dict[Omission, list[Path]] = {}
    for path, why in left_out.items():
        if why is not Omission.SECRET and _BY_PRODUCTS.match_file(path.name):
            continue
        # A download is known by its folder: the trainer that saved a file mentions that file's name anyway.
        known_as = path.parent if why is Omission.OWN and path.parent != Path.cwd() else path
        if why in _ALWAYS or (why in _IF_MENTIONED and is_mentioned(known_as)):
            missed.setdefault(why, []).append(path)
    warnings = []
    for why, paths in missed.items():
        paths = sorted(paths, key=lambda path: (not is_mentioned(path), path))
        names = [os.path.relpath(path) + "/" * os.path.isdir(path) for path in paths[:_LISTED]]
        silence = f" If no task needs it, say so with {'!' + names[0]!r}." if why is Omission.IGNORED else ""
        warnings.append(why.explain(names, len(paths[_LISTED:])) + silence)
    return warnings


def _texts(path: Path) -> str:
    """What may be a file's name in a script or a configuration."""
    if path.suffix not in _SOURCES or path.stat().st_size > _LARGEST_SOURCE:
        return ""
    lines = path.read_text(encoding="utf-8", errors="replace").splitlines()
    text = "\n".join(line for line in lines if not _WRITES_IT.search(line))
    return " ".join(map("".join, _QUOTED.findall(text))) if path.suffix == ".py" else text
