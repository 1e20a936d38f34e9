"""Parameters become the arguments of a function or a dataclass."""

import enum
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pytest

from tuneline import InputError
from tuneline.params import bind


class Optimizer(enum.Enum):
    ADAM = "adam"


@dataclass
class Config:
    learning_rate: float
    units: "int"
    version: str = ""
    shuffle: bool = True
    layers: tuple[int, ...] = ()
    optimizer: Optimizer | None = None
    mode: Literal[1, "fast"] = 1
    data: Path | None = None


def test_a_dataclass_is_built_and_its_annotations_win():
    params = {"--learning-rate": 1, "units": 3.0, "version": 7, "shuffle": "False", "layers": [8.0, "4"]}
    params |= {"optimizer": "adam", "mode": "1", "data": "a"}
    assert repr(bind(params, Config)) == repr(
        Config(1.0, 3, "7", False, (8, 4), Optimizer.ADAM, 1, Path("a"))
    )


def test_a_function_gets_keyword_arguments():
    def train(data, batch_size: int, model: "Unimported", depth: int | None, size: int | str, **rest): ...  # noqa: F821

    params = {"batch-size": "8", "model": [1], "depth": "None", "size": "8", "--extra": 2}
    assert bind(params, train) == {"batch_size": 8, "model": [1], "depth": None, "size": "8", "extra": 2}


def test_binding_names_every_misfit():
    with pytest.raises(InputError) as caught:
        bind({"units": 3.5, "learning_rte": 0.1}, Config)
    assert str(caught.value).splitlines() == [
        "units is 3.5, but Config takes int. Change one to fit the other.",
        "Config takes no 'learning_rte'. Did you mean 'learning_rate'?",
        "Config needs 'learning_rate'. Pass a value, or give it a default.",
    ]
