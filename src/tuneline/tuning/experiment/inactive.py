"""Leaving inactive parameters out of a hand-written trial."""

import copy
import json
import re
from collections.abc import Collection
from typing import Any

from tuneline.errors import InputError
from tuneline.params.placeholders import FLAG, KEY
from tuneline.tuning.experiment.manifest import Experiment, shell_argv
from tuneline.tuning.experiment.shell_words import COMMENT, QUOTED

_OPERATORS = "\n;&|<>()"
_TOKEN = re.compile(rf"\\\n|{COMMENT}|((?:{QUOTED}|\$\(\w+\)|[^\s{_OPERATORS}])+|[{_OPERATORS}])", re.DOTALL)
# What follows these is the shell's own business, and would mean something else with a word missing.
_BUILT_IN = ("export", "test", "[", "[[", "!")


def without_parameters(experiment: Experiment, names: Collection[str]) -> Experiment:
    """A copy whose Job lacks their variables and arguments. Refuses any other use of them."""
    changed = Experiment(copy.deepcopy(experiment.manifest))
    template = changed.spec["trialTemplate"]
    containers = template["trialSpec"]["spec"]["template"]["spec"]["containers"]
    container = next(each for each in containers if each["name"] == changed.primary_container)
    for each in [each for each in template["trialParameters"] if each["reference"].lstrip("-") in names]:
        template["trialParameters"].remove(each)
        name, placeholder = each["reference"].lstrip("-"), f"${{trialParameters.{each['name']}}}"
        left = _take_out(container, placeholder)
        if left or placeholder in json.dumps(template["trialSpec"], ensure_ascii=False):
            raise InputError(
                f"{name} has a condition, and {left or placeholder!r:.80} cannot be left out where it is "
                f"inactive. Make it an argument of its own, as in --{name}=VALUE, or a variable in env "
                "that the trainer reads."
            )
    return changed


def _take_out(container: dict[str, Any], placeholder: str) -> str | None:
    """Gives the word that is in the way, if one is."""
    variables = [each for each in container.get("env", []) if each.get("value") == placeholder]
    spellings = [re.escape(placeholder)]
    for variable in variables:
        container["env"].remove(variable)
        spellings.append(_expansion(variable["name"]))
    value = f"(?:{'|'.join(spellings)})"
    if "command" in container:
        container["command"] = shell_argv(container["command"], container.pop("args", []))
        *shell, script = container["command"]
    else:
        script = " ".join(container.get("args", []))
    tokens = [token for token in _TOKEN.finditer(script) if token[1]]
    words = [re.sub("['\"]", "", token[1]) for token in tokens]
    for place in reversed([n for n, word in enumerate(words) if re.search(value, word)]):
        if (first := _start(words, place, value, script)) is None or "command" not in container:
            return tokens[place][1]
        script = script[: tokens[first].start()] + script[tokens[place].end() :]
        container["command"] = [*shell, script]
    return None


def _start(words: list[str], place: int, value: str, script: str) -> int | None:
    """Where the argument that ends at a word begins: `--name=VALUE`, `name=VALUE` or `--name VALUE`."""
    if key := re.fullmatch(f"({KEY}){value}", words[place]):
        first = None if re.search(_expansion(key[1][:-1]), script) else place
    else:
        flagged = place and re.fullmatch(value, words[place]) and re.fullmatch(FLAG, words[place - 1])
        first = place - 1 if flagged else None
    if first is None:
        return None
    before, after = ["\n", *words][first], [*words, "\n"][place + 1]
    alone = before in _OPERATORS and after in _OPERATORS
    return None if alone or before in _BUILT_IN else first


def _expansion(variable: str) -> str:
    name = re.escape(variable)
    return rf"\${name}\b|\$\{{{name}\}}|\$\({name}\)"
