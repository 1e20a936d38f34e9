"""Reads what a script has set up around a function, for `runtime.child.script` to set it up again."""

import itertools
import linecache
import os
import pickle
import sys
from pathlib import Path
from types import CodeType
from typing import Any

from tuneline.credentials import credentials, is_credential, without_credentials
from tuneline.errors import InputError
from tuneline.jobs.data import Uploads
from tuneline.jobs.module_state import Global, ModuleState
from tuneline.jobs.pickling import Contents, names_in, pickled
from tuneline.jobs.request import Request
from tuneline.records import DataRef
from tuneline.runtime.child.calls import is_installed
from tuneline.runtime.child.carried import Change, entries
from tuneline.runtime.child.draws import Draws, library_states
from tuneline.runtime.child.library_settings import read_switches
from tuneline.runtime.child.log_setup import read_logging
from tuneline.runtime.child.script import Script

_READS_ARGV = {"argv", "parse_args", "parse_known_args", "parse_args_into_dataclasses", "from_cli", "docopt"}
_submissions = itertools.count()


class Surroundings:
    """Make it when the function and its arguments are pickled: it follows the modules that they name."""

    def __init__(self, contents: Contents, uploads: Uploads, request: Request) -> None:
        self.warnings: list[str] = []
        self.decisive: dict[str, Any] = {}
        """What can change a result, under the name that a message would give it."""
        self.data: dict[str, DataRef] = {}
        self._contents, self._uploads, self._request = contents, uploads, request
        self._main = contents.main or vars(sys.modules["__main__"])

    def pack(self, root: Path | None, seed: int | None) -> bytes:
        """The pickled `Script`."""
        contents, script = self._contents, Script(switches=read_switches())
        code = [each for pieces in contents.code.values() for each in pieces]
        state = ModuleState(self._main, contents.modules, code)
        for each in state.changed:
            if change := self._change(each):
                script.changes.setdefault(each.module, []).append(change)
        script.expected, script.logging = state.expected, self._logging()
        self._check_variables(state.variables)

        reads_argv = not _READS_ARGV.isdisjoint(state.names.union(*map(names_in, code)))
        script.argv = self._arguments(reads_argv)
        if self._is_users():
            script.file = self._main.get("__file__") and _place(self._main["__file__"], root)
            script.package = self._main.get("__package__")
        for name, pieces in contents.code.items():
            script.files[name] = _place(next(iter(pieces)).co_filename, root)
            script.lines[name] = {number: text for each in pieces for number, text in _lines(each).items()}
        states = library_states() | {"own": hash(tuple(contents.generators))}
        script.draws = Draws(seed, states, submission=next(_submissions))

        self.decisive |= {f"the setting of {name}": value for name, value in script.switches.items()}
        if reads_argv:
            self.decisive["the command line"] = script.argv[1:]
        return pickle.dumps(script)

    def _is_users(self) -> bool:
        """Whether the program is the user's, and not tuneline's command, a pipeline's step or a kernel."""
        package = (self._main.get("__package__") or "").partition(".")[0]
        if package in ("tuneline", "kfp") or os.path.basename(self._main.get("__file__") or "") == "tuneline":
            return False
        return "__file__" in self._main or "get_ipython" not in self._main

    def _arguments(self, are_read: bool) -> list[str]:
        program, *words = [str(word) for word in sys.argv] or [""]
        if not self._is_users():
            return [os.path.basename(program)]
        safe = ["***" if _holds_secret(os.fsencode(word)) else word for word in without_credentials(words)]
        if safe != words and are_read:
            self.warnings.append(
                "sys.argv holds a credential, which is not stored, so tasks see *** in its place. "
                "Read it from the environment."
            )
        return [program, *safe]

    def _change(self, changed: Global) -> Change | None:
        name = f"{changed.module}.{changed.path}"
        try:
            data, refs = pickled(changed.value, self._uploads, name, self._contents, shared=True)
        except InputError:
            cause = f"a {type(changed.value).__name__} cannot be pickled, or this one is too large"
        else:
            parts = [(changed.path, changed.value), *entries(changed.path, changed.value)]
            if not (_holds_secret(data) or any(is_credential(key.rstrip("']"), each) for key, each in parts)):
                self.data |= refs
                self.decisive[f"global {name}"] = changed.value
                return Change(changed.path, data, changed.in_place)
            cause = "it holds a credential, which is not stored"
        self.warnings.append(
            f"{name} was changed after its import, but cannot travel: {cause}. Tasks see it as the import "
            "leaves it, so set it inside the function."
        )
        return None

    def _logging(self) -> bytes:
        loggers = read_logging(lambda name: is_installed(sys.modules.get(name)), self.warnings.append)
        for name, fields in list(loggers.items()):
            try:
                pickled(fields, self._uploads, name)
            except InputError:
                self.warnings.append(f"The filters and format of the logger {name or 'root'} cannot travel.")
                plain = [each | {"formatter": None, "filters": []} for each in fields["handlers"]]
                loggers[name] = fields | {"filters": [], "handlers": plain}
        return pickled(loggers, self._uploads, "The logging set-up", self._contents)[0] if loggers else b""

    def _check_variables(self, names: set[str]) -> None:
        """A local task inherits the environment, and one on a cluster does not."""
        if self._request.settings.backend == "local":
            return
        left = names.intersection(os.environ) - self._request.task.env.keys()
        if left := {name for name in left if not name.startswith(("TUNELINE_", "JAX_", "KERAS_", "CUDA_"))}:
            self.warnings.append(
                f"The script sets {', '.join(sorted(left))} in os.environ, which does not travel to a "
                "cluster. Give it in env=, or a credential in secrets=."
            )


def _holds_secret(data: bytes) -> bool:
    return any(os.fsencode(secret) in data for secret in credentials())


def _place(file: str, root: Path | None) -> str:
    path = Path(file).resolve()
    return str(path.relative_to(root) if root and path.is_relative_to(root) else path)


def _lines(code: CodeType) -> dict[int, str]:
    """Only a function's own lines: the rest of a notebook's cell may hold a secret."""
    last = max([end or 0 for _, end, _, _ in code.co_positions()], default=0)
    lines = {
        number: linecache.getline(code.co_filename, number) for number in range(code.co_firstlineno, last + 1)
    }
    return {number: text for number, text in lines.items() if text}
