"""Times whole processes that each run one search, in a new folder with no cache, and prints the ratios.

python benchmarks/sweeps.py                          every row but KerasTuner's
python benchmarks/sweeps.py halving-short halving-long
python benchmarks/sweeps.py fork reuse --runs 3      Optuna runs too, since the ratios need it
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from tuneline.katib_experiments.digits_data import load_split

SWEEPS = {
    "optuna": ("Optuna, two threads", "sweep_keras.py", "optuna"),
    "kerastuner": ("KerasTuner", "sweep_keras.py", "kerastuner"),
    "fork": ("tuneline, a process a trial", "sweep_keras.py", "fork"),
    "reuse": ("tuneline, reuse_workers", "sweep_keras.py", "reuse"),
    "by-name": ("tuneline, reuse_workers, trainer given by name", "sweep_ways.py", "sweep_keras:train"),
    "pack": ("tuneline, pack (JAX model)", "sweep_jax.py", "pack"),
    "optuna-jax": ("Optuna, two threads (JAX model)", "sweep_jax.py", "optuna"),
}
HALVING = {"halving-short": "short", "halving-long": "long"}  # The cases of sweep_digits.py.
ROWS = [*SWEEPS, *HALVING]


def measure(*command: object, arrays: dict[str, Any] | None = None) -> tuple[float, Any]:
    """The seconds that a script takes, and the JSON of its last line."""
    env = {
        name: value for name, value in os.environ.items() if not name.startswith(("TUNELINE_", "JAX_COMP"))
    }
    words = [str(word) for word in command]
    with tempfile.TemporaryDirectory() as folder:
        for source in Path(__file__).parent.glob("sweep_*.py"):
            shutil.copy(source, folder)
        if arrays:
            np.savez(Path(folder, "digits.npz"), **arrays)
        began = time.perf_counter()
        done = subprocess.run([sys.executable, *words], cwd=folder, env=env, capture_output=True, text=True)
        seconds = time.perf_counter() - began
    if done.returncode:
        sys.exit(f"{' '.join(words)} failed:\n{done.stderr[-2000:]}")
    print(f"{seconds:6.1f} s  {' '.join(words)}", file=sys.stderr)
    return seconds, json.loads(done.stdout.splitlines()[-1])


def sweeps(rows: list[str], runs: int, trials: int) -> None:
    """The same random search, in each way."""
    times: dict[str, list[float]] = {row: [] for row in SWEEPS if row in ("optuna", *rows)}
    losses = {}
    for _ in range(runs):  # Interleaved, so that a slow minute on the machine hits every way alike.
        for row in times:
            seconds, losses[row] = measure(*SWEEPS[row][1:], trials)
            if len(losses[row]) != trials or None in losses[row]:
                sys.exit(f"{row} did not finish {trials} trials.")
            times[row].append(seconds)

    peer = statistics.median(times["optuna"])
    print("| Way | Median, s | Range, s | Against Optuna on Keras | Best loss |\n|---|---|---|---|---|")
    for row, taken in times.items():
        median, spread = statistics.median(taken), f"{min(taken):.1f}-{max(taken):.1f}"
        print(
            f"| {SWEEPS[row][0]} | {median:.1f} | {spread} | {peer / median:.2f}x | {min(losses[row]):.4f} |"
        )
    if {"fork", "reuse"} <= losses.keys():
        same = losses["fork"] == losses["reuse"]
        print(
            f"\nA process a trial and reuse_workers gave {'identical' if same else 'DIFFERENT'} objectives."
        )
    print()


def shifted_digits() -> dict[str, Any]:
    """scikit-learn's digits, each in its place and moved by a pixel in eight directions."""
    arrays = {}
    for prefix, split in (("", "train"), ("val_", "validation")):
        images, labels = load_split(split)
        padded = np.pad(images.reshape(-1, 8, 8), ((0, 0), (1, 1), (1, 1)))
        moved = [padded[:, y : y + 8, x : x + 8].reshape(-1, 64) for y in range(3) for x in range(3)]
        arrays |= {f"{prefix}x": np.concatenate(moved), f"{prefix}y": np.tile(labels.argmax(axis=1), 9)}
    return arrays


def halving(case: str, seeds: int, trials: int) -> None:
    """How much sooner a halving search has Optuna's final loss. It gets no longer than Optuna took."""
    arrays, ratios, lines = shifted_digits(), [], []
    for seed in range(seeds):
        theirs = measure("sweep_digits.py", "optuna", case, seed, trials, arrays=arrays)
        limit, (goal, *_) = theirs
        ours = measure("sweep_digits.py", "tuneline", case, seed, limit, goal, arrays=arrays)
        ratios.append(limit / ours[0] if ours[1][0] <= goal else 0)
        cells = [f"{took:.1f} s, {loss:.4f}, {n}, {epochs}" for took, (loss, n, epochs) in (theirs, ours)]
        lines.append(f"| {seed} | {' | '.join(cells)} | {_sooner(ratios[-1])} |")
    print(
        "| Seed | Optuna: time, loss, trials, epochs | tuneline | Sooner |\n|---|---|---|---|",
        *lines,
        sep="\n",
    )
    median = _sooner(statistics.median_low(ratios))
    print(f"\nTo Optuna's final validation loss in the {case} case, the median seed: {median}.\n")


def _sooner(ratio: float) -> str:
    return f"{ratio:.2f}x" if ratio else "not reached in Optuna's time"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--runs", type=int, default=1, help="of each sweep")
    parser.add_argument("--trials", type=int, default=48, help="in a sweep")
    parser.add_argument("--seeds", type=int, default=5, help="of halving")
    parser.add_argument("--peer-trials", type=int, default=40, help="Optuna's budget in halving")
    args = parser.parse_args()
    if unknown := set(args.rows) - set(ROWS):
        parser.error(f"There is no row {', '.join(sorted(unknown))}. Choose from: {', '.join(ROWS)}.")

    rows = args.rows or [row for row in ROWS if row != "kerastuner"]
    if SWEEPS.keys() & rows:
        sweeps(rows, args.runs, args.trials)
    for row, case in HALVING.items():
        if row in rows:
            halving(case, args.seeds, args.peer_trials)


if __name__ == "__main__":
    main()
