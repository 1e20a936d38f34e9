"""The metrics that can be known before a trainer runs."""

from pathlib import Path

import pytest
import trainers

from tuneline.tuning.announced import announced_metrics

SOURCE = """
import tuneline

def evaluate(model):
    tuneline.report({"val/f1": 1}, step=1, val_loss=2)
    return {"hidden": 1}

def train(lr):
    print(f"epoch={1} loss={2:.3f}", f"for x = {3}")
    evaluate(None)
    return {"seconds": 3}

def unrelated():
    tuneline.report(other=1)
"""


@pytest.mark.parametrize(
    ("trainer", "names"),
    [
        ("model.fit:train", ["loss", "val/f1", "val_loss", "seconds"]),
        ("python3 model/fit.py {lr}", ["val/f1", "val_loss", "loss", "other"]),
        (trainers.descends, ["loss", "accuracy"]),
        ("model.broken:train", []),
        ("absent:train", []),
        (pow, []),
    ],
)
def test_names_are_read_from_the_source(trainer, names):
    Path("model").mkdir()
    Path("model/fit.py").write_text(SOURCE, encoding="utf-8-sig", newline="\r\n")
    Path("model/broken.py").write_text("def (")
    assert announced_metrics(trainer, Path()) == names
