"""Times whole processes that each run one sweep, in a new folder with no cache, and prints the ratios."""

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

WAYS = {
    "Optuna, two threads": ("sweep_keras.py", "optuna"),
    "KerasTuner": ("sweep_keras.py", "kerastuner"),
    "tuneline, a process a trial": ("sweep_keras.py", "fork"),
    "tuneline, reuse_workers": ("sweep_keras.py", "reuse"),
    "tuneline, reuse_workers, trainer given by name": ("sweep_ways.py", "sweep_keras:train"),
    "tuneline, pack (JAX model)": ("sweep_jax.py", "pack"),
    "Optuna, two threads (JAX model)": ("sweep_jax.py", "optuna"),
}
PEERS = ("Optuna, two threads", "KerasTuner")


def measure(script: str, way: str, trials: int) -> tuple[float, list[float]]:
    env = {
        name: value for name, value in os.environ.items() if not name.startswith(("TUNELINE_", "JAX_COMP"))
    }
    with tempfile.TemporaryDirectory() as folder:
        for source in Path(__file__).parent.glob("sweep_*.py"):
            shutil.copy(source, folder)
        command = [sys.executable, script, way, str(trials)]
        began = time.perf_counter()
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
        seconds = time.perf_counter() - began
    losses = json.loads(done.stdout.splitlines()[-1]) if done.returncode == 0 else []
    if len(losses) != trials or None in losses:
        sys.exit(f"{script} {way} did not finish {trials} trials:\n{done.stderr[-2000:]}")
    return seconds, losses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--trials", type=int, default=48)
    args = parser.parse_args()

    times: dict[str, list[float]] = {name: [] for name in WAYS}
    losses = {}
    for _ in range(args.runs):  # Interleaved, so that a slow minute on the machine hits every way alike.
        for name, way in WAYS.items():
            seconds, losses[name] = measure(*way, args.trials)
            times[name].append(seconds)
            print(f"{seconds:6.1f} s  {name}", file=sys.stderr)

    fastest = min(statistics.median(times[name]) for name in PEERS)
    print("| Way | Median, s | Range, s | Against the faster Keras peer | Best loss |\n|---|---|---|---|---|")
    for name, runs in times.items():
        median = statistics.median(runs)
        spread = f"{min(runs):.1f}-{max(runs):.1f}"
        print(f"| {name} | {median:.1f} | {spread} | {fastest / median:.2f}x | {min(losses[name]):.4f} |")
    same = losses["tuneline, a process a trial"] == losses["tuneline, reuse_workers"]
    print(f"\nA process a trial and reuse_workers gave {'identical' if same else 'DIFFERENT'} objectives.")


if __name__ == "__main__":
    main()
