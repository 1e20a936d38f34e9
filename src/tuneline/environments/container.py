"""What a container needs to run tuneline in any image: a command, variables and mounts."""

import json
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tuneline.environments import bootstrap
from tuneline.environments.layers import digest
from tuneline.environments.own_copy import Role, needs, source_key
from tuneline.environments.reader_maps import PARTS
from tuneline.errors import SetupError
from tuneline.settings import Settings

BOOTSTRAPPED_PYTHON = ("python3", "-c", 'import os; exec(os.environ["TUNELINE_BOOTSTRAP"])')
"""Stands for `python3` in the container's command."""

PYTHON_IN_SHELL = shlex.join(BOOTSTRAPPED_PYTHON)
READER_FOLDER = f"{bootstrap.MOUNTS}/reader"
LOGIN_FOLDER = f"{bootstrap.MOUNTS}/index-login"
_READER = ("obstore", "certifi", "typing-extensions")


@dataclass(frozen=True)
class Launch:
    image: str
    variables: dict[str, str]  # Beside those that name the store.
    reader_maps: Sequence[str]  # ConfigMaps, which may be absent, to mount anywhere in READER_FOLDER.
    login_secret: str | None  # To mount at LOGIN_FOLDER.


def default_image() -> str:
    return f"python:{sys.version_info.major}.{sys.version_info.minor}-slim"


def launch(settings: Settings, role: Role, *, tasks: bool = True, extras: Sequence[str] = ()) -> Launch:
    """Contacts nothing. The pod needs `send_own_copy`, and the settings' requirements must be `resolved`.

    `tasks` says whether a driver is to build the environment of its tasks too. `extras` are tuneline's,
    each named as the module that it brings.
    """
    if unknown := sorted(set(extras) - needs()["extras"].keys()):
        raise SetupError(
            f"tuneline was installed before it had the extra {unknown[0]}. In its clone, run again: "
            "pip install -e ."
        )
    image = settings.image or default_image()
    reader = [f"{name}=={needs()['versions'][name]}" for name in _READER]
    maps = f"tuneline-reader-{digest(reader)[:10]}"
    recipe = {
        "role": role,
        "image": image,
        "source": source_key(),
        "reader": reader,
        "maps": maps,
        "tasks": tasks,
        "extras": list(extras),
    }
    variables = {
        "TUNELINE_BOOTSTRAP": Path(bootstrap.__file__).read_text(encoding="utf-8"),
        "TUNELINE_RECIPE": json.dumps(recipe),
    }
    asked = Settings(
        requirements=settings.requirements if tasks else [], package_index=settings.package_index
    )
    parts = [f"{maps}-{number}" for number in range(PARTS)] if "://" in settings.store else []
    return Launch(image, variables | asked.to_env(), parts, settings.package_index_secret)
