"""scikit-learn's bundled handwritten digits, as three CSV files: train, validation and test."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuneline.errors import InputError, import_extra

__all__ = ["load_split", "write_dataset"]

PIXELS, CLASSES = 64, 10
_HEADER = ",".join([*(f"pixel{index}" for index in range(PIXELS)), "label"])


def write_dataset(folder: Path) -> None:
    """Write `train.csv`, `validation.csv` and `test.csv`, the same bytes every time."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, rows in _splits().items():
        np.savetxt(Path(folder, f"{name}.csv"), rows, fmt="%d", delimiter=",", header=_HEADER, comments="")


def load_split(name: str, folder: str | Path | None = None) -> tuple[NDArray[Any], ...]:
    """Images scaled to 0..1 and one-hot labels, from `write_dataset`'s folder or from scikit-learn."""
    if folder is None:
        rows = _splits()[name]
    else:
        path = Path(folder, f"{name}.csv")
        try:
            rows = np.loadtxt(path, delimiter=",", skiprows=1, ndmin=2, usecols=range(PIXELS + 1))
        except (OSError, ValueError) as error:
            raise InputError(
                f"The digits trainer needs {path.name} with {PIXELS} pixels and a label a row: {error} "
                "For other data, give a trainer of your own."
            ) from None
    return rows[:, :PIXELS].astype("float32") / 16, np.eye(CLASSES, dtype="float32")[
        rows[:, PIXELS].astype(int)
    ]


def _splits() -> dict[str, NDArray[Any]]:
    images, labels = import_extra("sklearn.datasets", "train", "The digits data").load_digits(return_X_y=True)
    rows = np.column_stack([images, labels])[np.random.RandomState(0).permutation(len(labels))]
    held_out = len(rows) // 5
    return {
        "test": rows[:held_out],
        "validation": rows[held_out : 2 * held_out],
        "train": rows[2 * held_out :],
    }
