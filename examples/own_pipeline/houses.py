"""A loader, a trainer and an evaluator: plain functions, here for a ridge regression on made-up houses."""

import os
from pathlib import Path

import numpy as np


def load(folder: Path) -> None:
    random = np.random.default_rng(0)
    for split in ("train", "validation", "test"):
        features = random.normal(size=(60, 20))
        prices = 3 * features[:, 0] - 2 * features[:, 1] + random.normal(size=60)
        np.save(folder / f"{split}.npy", np.column_stack([features, prices]))


def train(data: Path, penalty: float) -> dict[str, float]:
    rows = np.load(data / "train.npy")
    x, y = rows[:, :-1], rows[:, -1]
    weights = np.linalg.solve(x.T @ x + penalty * np.eye(x.shape[1]), x.T @ y)
    np.save(Path(os.environ["TUNELINE_OUTPUT_DIR"], "weights.npy"), weights)
    return {"val_error": error(weights, data / "validation.npy")}


def evaluate(model: Path, data: Path) -> dict[str, float]:
    return {"error": error(np.load(model / "weights.npy"), data / "test.npy")}


def error(weights: np.ndarray, split: Path) -> float:
    rows = np.load(split)
    return float(np.mean((rows[:, :-1] @ weights - rows[:, -1]) ** 2))
