"""What Katib's YAML has no words for. An annotation holds it, as YAML, and the embedded engine reads that."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

from tuneline.errors import InputError, did_you_mean
from tuneline.options import SubmitOptions, parse
from tuneline.params import Choice, Dimension
from tuneline.params.binding import whole_number
from tuneline.params.conditions import Space, settled
from tuneline.params.space import Parameter
from tuneline.tuning.experiment.manifest import EXTRAS, Experiment
from tuneline.tuning.experiment.values import as_text
from tuneline.tuning.experiment.yaml_reader import NULLS, Bare, Document, read_documents

STEPS = ("trial_steps", "min_trial_steps", "max_total_steps")
_LISTS = ("constraints", "warm_start")
KEYS = ("when", "objectives", *_LISTS, *STEPS)


def read_extras(experiment: Experiment) -> Document:
    """The annotation's keys that have a value. Its lines are counted from its own start."""
    documents = read_documents(experiment.extras, EXTRAS) or [Document({})]
    if len(documents) > 1 or not isinstance(stated := documents[0].value, dict):
        raise InputError(f"{EXTRAS}:1: must be one mapping. Write lines such as: trial_steps: 50")
    given = {key: value for key, value in stated.items() if value and value not in NULLS}
    return Document(given, documents[0].origin)


def with_extras(experiment: Experiment, options: Mapping[str, Any]) -> SubmitOptions:
    """Options beside an Experiment add to its constraints and warm starts, and replace the rest."""
    stated = read_extras(experiment).value
    own: dict[str, Any] = {key: read_option(key, stated[key]) for key in stated if key != "when"}
    given = dict(options)
    joined = {key: own[key] + given[key] for key in _LISTS if key in own and key in given}
    return cast(SubmitOptions, own | given | joined)


def read_option(key: str, value: Any) -> Any:
    if key in STEPS:
        with suppress(ValueError, TypeError):
            value = whole_number(value.resolve() if isinstance(value, Bare) else value)
    return dict(parse(SubmitOptions, {key: value}))[key]


def conditional_space(experiment: Experiment) -> Space:
    """The dimensions with their conditions, under names without leading dashes."""
    parameters = {name.lstrip("-"): each for name, each in experiment.parameters.items()}
    space = {name: each.dimension for name, each in parameters.items()}
    for name, when in read_extras(experiment).value.get("when", {}).items():
        space[name.lstrip("-")] = conditioned(parameters, name.lstrip("-"), when)
    return settled(space)


def conditioned(parameters: Mapping[str, Parameter], name: str, when: Any) -> Dimension:
    if name not in parameters:
        hint = did_you_mean(name, parameters) or f" Use one of: {', '.join(parameters)}."
        raise InputError(f"{name!r} is not a parameter.{hint}")
    if not isinstance(when, dict) or not when:
        raise InputError(f"The condition of {name} must map parents to values, such as {{optimizer: sgd}}.")
    typed = {
        parent: [_meant(parameters.get(parent.lstrip("-")), as_text(each)) for each in listed]
        for parent, given in when.items()
        for listed in [given if isinstance(given, list) else [given]]
    }
    return replace(parameters[name].dimension, when=typed)


def _meant(parent: Parameter | None, text: str) -> Any:
    """The parent's value that is spelt so; or else the one that means the same, as 1.0 and 1 do."""
    meaning = Bare(text).resolve()
    if parent is None or not isinstance(parent.dimension, Choice):
        return text if isinstance(meaning, bool) else meaning
    same = [
        own
        for own in parent.texts
        if (other := Bare(own).resolve()) == meaning and isinstance(other, bool) == isinstance(meaning, bool)
    ]
    spelling = same[0] if len(same) == 1 else text
    return parent.value(spelling) if spelling in parent.texts else text
