"""How values reach a command: `{name}`, `{*}`, `{*.json}` and `{*.yaml}`."""

import copy
import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import pairwise
from pathlib import Path
from typing import Any

from tuneline.errors import InputError, did_you_mean

REST = "{*}"
_FILES = {"*.json": "params.json", "*.yaml": "params.yaml"}
_PLACEHOLDER = re.compile(r"\{([^{}\s]+)\}")
FLAG = r"--?[A-Za-z][\w.-]*"
KEY = r"[-+\w./]+="


def placeholders(command: Sequence[str]) -> set[str]:
    """What stands between braces in a command."""
    return {name for word in command for name in _PLACEHOLDER.findall(word)}


def takes_file(command: Sequence[str]) -> bool:
    return not placeholders(command).isdisjoint(_FILES)


def check_placeholders(
    command: Sequence[str], values: Mapping[str, Any], fixed: Mapping[str, Any] | None = None
) -> None:
    """Refuse a value that no file can hold, or that the command never uses: every task would do the same."""
    if takes_file(command):
        _nested({**(fixed or {}), **values})
    named = placeholders(command)
    if any(name.startswith("*") for name in named):
        hint = " {*} must be an argument of its own, and the files are {*.json} and {*.yaml}."
    else:
        hint = " Add it, or {*} for all that are not named."
    if faults := [
        f"The command has no {{{name}}} to take that value.{did_you_mean(name, named) or hint}"
        for name in unused(command, values)
    ]:
        raise InputError("\n".join(faults))


def unused(command: Sequence[str], values: Mapping[str, Any]) -> list[str]:
    """The names of the values that a command would not get."""
    if REST in command or takes_file(command):
        return []
    return [name for name in values if name not in placeholders(command)]


def without(command: Sequence[str], names: Collection[str]) -> list[str]:
    """A command less the arguments of inactive parameters: `--name={name}`, or `--name {name}`."""
    words: list[str] = []
    for word in command:
        name = next((name for name in _PLACEHOLDER.findall(word) if name in names), None)
        if name is None:
            words.append(word)
        elif word == f"{{{name}}}" and words and re.fullmatch(FLAG, words[-1]):
            words.pop()
        elif not re.fullmatch(KEY + re.escape(f"{{{name}}}"), word):
            raise InputError(
                f"{name} has a condition, and {word!r:.80} cannot be left out where it is inactive. "
                f"Write --{name}={{{name}}} as an argument of its own, or use {{*}}."
            )
    return words


def doubtful_flags(command: Sequence[str], names: Collection[str]) -> Iterator[tuple[str, str]]:
    """Each flag that `without` would drop with one of these parameters, though it is named otherwise."""
    for flag, word in pairwise(command):
        if (name := word[1:-1]) in names and word == f"{{{name}}}" and re.fullmatch(FLAG, flag):
            letters, own = (re.sub(r"[\W_]", "", each).lower() for each in (flag, name.rpartition(".")[2]))
            if not (own.startswith(letters) or letters.endswith(own)):
                yield flag, name


def fill_command(command: Sequence[str], values: Mapping[str, Any], folder: Path | None = None) -> list[str]:
    """Put values in a command, in one pass, so that a value is never read as a placeholder.

    A file of parameters is written in `folder`. Without one it is only named, for a preview.
    """
    named = placeholders(command)
    texts = {name: _text(value) for name, value in values.items()}
    for placeholder in named & _FILES.keys():
        path, tree = (folder or Path()) / _FILES[placeholder], _nested(values)
        texts[placeholder] = str(path)
        if folder:
            path.write_text(
                _as_yaml(tree) if path.suffix == ".yaml" else json.dumps(tree, indent=2, default=str) + "\n"
            )
    words: list[str] = []
    for word in command:
        if word == REST:
            words += _flags({name: value for name, value in values.items() if name not in named})
        elif _PLACEHOLDER.fullmatch(word) and word[1:-1] in values:
            words.append(_word(values[word[1:-1]]))
        else:
            words.append(_PLACEHOLDER.sub(lambda match: texts.get(match[1], match[0]), word))
    return words


def _flags(values: Mapping[str, Any]) -> Iterator[str]:
    for name, value in values.items():
        flag = f"--{name.lstrip('-')}"
        if value is True:
            yield flag
        elif isinstance(value, list):
            yield from (flag, *map(_word, value))
        elif value is not False and value is not None:
            yield f"{flag}={_text(value)}"


def _text(value: Any) -> str:
    return json.dumps(value) if isinstance(value, dict | list) else str(value)


def _word(value: Any) -> str:
    # argparse takes -1e-05 for a flag, but -0.00001 for a number.
    return f"{Decimal(repr(value)):f}" if isinstance(value, float) and value < 0 else _text(value)


def _nested(values: Mapping[str, Any]) -> dict[str, Any]:
    """`a.b` becomes `b` within `a`. It may go into a dict that `a` itself gives, and then wins there."""
    tree: dict[str, Any] = {}
    for name in sorted(values, key=lambda name: name.count(".")):
        *parents, leaf = name.split(".")
        branch = tree
        for depth, key in enumerate(parents, 1):
            branch = branch.setdefault(key, {})
            if not isinstance(branch, dict):
                parent = ".".join(parents[:depth])
                raise InputError(
                    f"{name} cannot be nested within {parent}, which is {branch!r}. "
                    + (
                        "Search the whole list, with Choice."
                        if isinstance(branch, list)
                        else f"Rename that one, as in {parent}.name."
                    )
                )
        branch[leaf] = copy.deepcopy(values[name])
    return tree


def _as_yaml(tree: dict[str, Any]) -> str:
    import yaml  # Slow to load, and few tasks need it.

    class Dumper(yaml.SafeDumper):
        """Quotes all text, since readers disagree on what a bare 1e-3 or `no` is."""

    Dumper.add_representer(
        str, lambda dumper, text: dumper.represent_scalar(dumper.DEFAULT_SCALAR_TAG, text, '"')
    )
    return yaml.dump(tree, Dumper=Dumper, sort_keys=False)
