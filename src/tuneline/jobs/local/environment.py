"""Giving every driver of a local run the environment of its submission, though no value is in the store.

The run's record has a short mark of each variable. The values that are no credentials wait in the run's
private temporary folder. Whatever is not there must come from the process that starts the driver.
"""

import hashlib
import json
import os
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from tuneline.credentials import SECRET_VALUES, secret_values, without_credentials
from tuneline.env_files import read_env_file
from tuneline.errors import InputError
from tuneline.files import whole_file
from tuneline.layout import RunFolder
from tuneline.records import Run

ACCEPT = "TUNELINE_ACCEPT_ENVIRONMENT"
PYTHON = "TUNELINE_PYTHON"
# These describe a login, a terminal or tuneline's own process, and those of the submission may be gone.
_OF_THE_SESSION = re.compile(
    r"""_|PWD|OLDPWD|SHLVL|PS\d|PROMPT\w*|LINES|COLUMNS|DISPLAY|XAUTHORITY|WINDOWID|STY|WINDOW|TMPDIR|MAIL
    |(COLOR)?TERM\w*|LS_COLORS|TMUX\w*|GPG_TTY|INVOCATION_ID|JOURNAL_STREAM|SECURITYSESSIONID|MOTD_SHOWN
    |(SSH|XDG_SESSION|DBUS|WAYLAND|GNOME|ITERM|KITTY|WT|WSL|VSCODE|JPY|XPC|PYTEST|TUNELINE)_\w+""",
    re.VERBOSE,
)


def marks(run: Run) -> dict[str, str]:
    """What a run's record keeps of this process's variables, and of its `env_file`."""
    return _marks(run, _current())


def submitted_marks(run: Run, folder: RunFolder) -> dict[str, str] | None:
    """`retry_failed` submits anew. A run of format 1 has no marks."""
    return [run.environment, *(each.environment for each in folder.reopenings())][-1]


def differences(wanted: Mapping[str, str], found: Mapping[str, str]) -> list[str]:
    return [
        f"{name} {'has changed' if name in found else 'is missing'}"
        for name in sorted(wanted)
        if wanted[name] != found.get(name)
    ]


def of_driver(run: Run, folder: RunFolder, kept: Path) -> dict[str, str]:
    """The variables to start a driver with. Raises `InputError` unless they are those of the submission."""
    variables, wanted = _current(), submitted_marks(run, folder)
    if wanted is not None and not os.environ.get(ACCEPT):
        with suppress(OSError, ValueError):
            variables |= json.loads(kept.read_bytes())
        variables = {name: value for name, value in variables.items() if name in wanted or _passes(name)}
        if faults := differences(wanted, _marks(run, variables)):
            raise InputError(
                f"{run.id} needs a new driver, which would not have the environment of its submission: "
                f"{', '.join(faults)}. Set them as they were, and go on with: tuneline wait {run.id}\n"
                f"Or go on with this environment: {ACCEPT}=1 tuneline wait {run.id}",
                reason="EnvironmentDiffers",
            )
    if not os.path.exists(variables[PYTHON]):
        variables[PYTHON] = sys.executable
    secrets = secret_values()  # A task that submits has those of its own run among its variables.
    harmless = {
        name: value
        for name, value in variables.items()
        if name == PYTHON or (not _passes(name) and name not in secrets and _public(name, value) == value)
    }
    with whole_file(kept) as file:
        file.write(json.dumps(harmless).encode())
    if run.settings.env_file:
        # In one variable, so that they reach only the tasks, and cannot redirect a runner's own store.
        variables[SECRET_VALUES] = json.dumps(read_env_file(run.settings.env_file, warn=lambda _: None))
    return variables


def _current() -> dict[str, str]:
    variables = os.environ | {PYTHON: sys.executable}
    if "PYTHONPATH" in variables:  # The driver starts in another folder.
        paths = variables["PYTHONPATH"].split(os.pathsep)
        variables["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, paths))
    return variables


def _marks(run: Run, variables: Mapping[str, str]) -> dict[str, str]:
    """Of a credential only the name counts, so that nothing of it is stored, and it may be renewed."""
    public = {name: _public(name, value) for name, value in variables.items() if not _passes(name)}
    if run.settings.env_file:
        with suppress(OSError):
            public[run.settings.env_file] = str(os.stat(run.settings.env_file).st_mtime_ns)
    return {
        name: hashlib.sha256(ascii((run.created, name, value)).encode()).hexdigest()[:4]
        for name, value in public.items()
    }


def _public(name: str, value: str) -> str:
    return str(without_credentials({name: value})[name])


def _passes(name: str) -> bool:
    return bool(_OF_THE_SESSION.fullmatch(name))
