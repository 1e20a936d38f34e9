"""A pipeline as KFP's UI shows it: parameters that are described, and defaults that can be edited."""

import re
from collections.abc import Mapping
from typing import Any

from tuneline.files import warn
from tuneline.kubeflow.compile.pipeline_spec import Spec
from tuneline.kubeflow.escaping import escape, restore

_SENTENCE_END = re.compile(r"(?<=\.)\s+(?=[A-Z0-9`])")
_LONGEST_DESCRIPTION = 3500  # It travels in a URL.


def describe_inputs(spec: Spec) -> None:
    """A parameter without a description takes that of the input which it feeds."""
    for use in spec.uses():
        if use.input and use.component and use.description:
            spec.inputs[use.input].setdefault("description", use.description)


def description(spec: Spec) -> str:
    """Markdown for a version's page, since the form shows only a parameter's name and type.

    That page does not scroll, so each parameter gets its first sentence.
    """
    lines = [
        f"- `{name}`: {_as_text(_SENTENCE_END.split(each['description'])[0])}\n"
        for name, each in sorted(spec.inputs.items())
        if each.get("description")
    ]
    while sum(map(len, lines)) > _LONGEST_DESCRIPTION:
        lines.pop()
    return "".join(lines)


def set_defaults(spec: Spec, parameters: Mapping[str, Any]) -> None:
    """The form has one line for a text, and drops its line breaks at the first edit. So they are escaped."""
    for name, value in parameters.items():
        spec.inputs[name].update(defaultValue=value, isOptional=True)
    read_as_it_is = {use.input for use in spec.uses() if not use.component}
    for name, each in spec.inputs.items():
        if isinstance(text := each.get("defaultValue"), str) and re.search(r"[\r\n]", text):
            if name in read_as_it_is:
                warn(
                    f"The default of {name} has line breaks, which KFP's form drops if it is edited there. "
                    "Make the parameter a list or a dict, or give it JSON on one line."
                )
            else:
                each["defaultValue"] = escape(restore(text))


def _as_text(words: str) -> str:
    """On one line, and with nothing but its code spans read as Markdown or HTML."""
    return re.sub(
        r"(`[^`]*`)|([\\*_<\[])", lambda found: found[1] or f"\\{found[2]}", " ".join(words.split())
    )
