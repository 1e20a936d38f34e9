import collections
import dataclasses
import inspect
import os
import shutil
from pathlib import Path

import pytest

import tuneline

Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass(frozen=True)
class Inputs:
    rows: object


def test_data_arrives_as_a_path_wherever_it_is_and_the_rest_is_not_copied():
    Path("a.txt").write_text("a")
    data, path, untouched = tuneline.Data("a.txt"), str(Path("a.txt").absolute()), [1]
    untouched.append(untouched)

    @tuneline.run
    def echo(*args, default=data, **kwargs):
        return args, default, kwargs

    given = Inputs(data)
    args, default, kwargs = echo.local(data, Pair([data], 1), given, self={"deep": (data,)}, same=untouched)
    assert (args, default) == ((path, Pair([path], 1), Inputs(path)), path)
    assert kwargs["self"] == {"deep": (path,)}
    assert kwargs["same"] is untouched
    assert given.rows is data
    assert list(inspect.signature(echo.local).parameters) == ["args", "default", "kwargs"]


def test_each_call_has_empty_folders_and_its_outputs_are_kept(capsys):
    @tuneline.run
    def save(fail):
        folders = [Path(os.environ[f"TUNELINE_{kind}_DIR"]) for kind in ("OUTPUT", "CHECKPOINT")]
        assert [list(folder.iterdir()) for folder in folders] == [[], []]
        (folders[1] / "state").write_text("state")
        if fail:
            raise KeyError("mine")
        (folders[0] / "model").write_text("model")
        return folders

    with pytest.raises(KeyError, match="mine"):
        save.local(True)
    outputs, checkpoint = save.local(False)
    assert ((outputs / "model").read_text(), checkpoint.exists()) == ("model", False)
    assert capsys.readouterr().err == f"The call's outputs are in {outputs}\n"
    assert "TUNELINE_OUTPUT_DIR" not in os.environ
    shutil.rmtree(outputs)
