"""Where a value can be pasted into a shell script, and how to get it there unchanged where it cannot."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tuneline.tuning.experiment.manifest import PLACEHOLDER
from tuneline.tuning.experiment.values import as_text, plain

QUOTED = r"""\\.|'[^']*'|"(?:[^"\\]|\\.)*\""""
COMMENT = r"(?<!\S)#[^\n]*"
_QUOTED_OR_COMMENT = re.compile(f"{QUOTED}|{COMMENT}", re.DOTALL)


@dataclass(frozen=True)
class Script:
    """A trial's shell script, and the variables that it reads values from."""

    text: str
    env: dict[str, str]


@dataclass(frozen=True)
class _Place:
    """A kind of place in a script: what can be pasted there, and how to expand a variable as one word."""

    pastable: str
    expansion: str | None


_BARE = _Place(r"[\w@%+=:,./-]+", '"$NAME"')
_IN_SINGLE_QUOTES = _Place(r"[^']*", """'"$NAME"'""")
_IN_DOUBLE_QUOTES = _Place(r'[^"$`\\]*', "${NAME}")
# In a here-document or a quoted $(...), only a whole shell parser could tell how the text is read.
_UNCLEAR = _Place(r"[\w@%+=:,./ -]*", None)


def trial_script(command: Any, space: Mapping[str, Any]) -> Script:
    """A shell line or a list of words, with each parameter at its `{name}`, or else as `--name=value`.

    Katib pastes values into the script as they are. A list with an entry that the shell would split, alter
    or run goes through a variable instead.
    """
    command = plain(command)
    if isinstance(command, dict):
        raise ValueError("command must be a line or a list of words. Quote it if it holds ': '")
    text = shlex.join(map(as_text, command)) if isinstance(command, list) else as_text(command).strip()
    entries = {name.lstrip("-"): _entries(name, values) for name, values in space.items()}
    for name in entries:
        placeholder = f"${{trialParameters.{name}}}"
        if f"${{{name}}}" in text:
            raise ValueError(f"command has ${{{name}}}. Write {{{name}}}, or ${name} for a shell variable")
        text = text.replace(f"{{{name}}}", placeholder)
        if placeholder not in text:
            text += f" {shlex.quote(f'--{name}')}='{placeholder}'"

    env = {}

    def guard(use: re.Match[str]) -> str:
        name, place = use[1], _place_of(use)
        awkward = [entry for entry in entries.get(name, []) if not re.fullmatch(place.pastable, entry)]
        if not awkward:
            return use[0]
        if place.expansion is None:
            raise ValueError(
                f"the shell could alter the value {awkward[0]!r} of {name} after << or within $(...). "
                f'Start the command with value={{{name}}}; and use "$value" there'
            )
        variable = f"TRIAL_PARAMETER_{list(entries).index(name)}"
        env[variable] = use[0]
        return place.expansion.replace("NAME", variable)

    return Script(PLACEHOLDER.sub(guard, text), env)


def _entries(name: str, values: Any) -> list[str]:
    listed = plain(values.get("list") if isinstance(values, Mapping) else values)
    entries = [as_text(entry) for entry in listed] if isinstance(listed, list) else []
    for entry in entries:
        if "$$" in entry:
            raise ValueError(f"Kubernetes would turn the $$ of {name}'s value {entry!r} into $. Respell it")
    return entries


def _place_of(use: re.Match[str]) -> _Place:
    before = use.string[: use.start()]
    spans = _QUOTED_OR_COMMENT.finditer(use.string)
    opened = next((before[span.start() :] for span in spans if span.start() < use.start() < span.end()), "")
    if re.search("<<.*\n", before) or re.match(r'".*(\$\(|`)', opened, re.DOTALL):
        return _UNCLEAR
    return {"'": _IN_SINGLE_QUOTES, '"': _IN_DOUBLE_QUOTES}.get(opened[:1], _BARE)
