"""Trainers that report steps. Each step that runs prints a line, so a log shows any that ran twice."""

import os
import sys
import time
from pathlib import Path

import tuneline


def train(level, steps=8, saves=True, loads=True, hold=None):
    """Its loss falls towards `level`. With `hold`, a resumed trial waits until that file exists."""
    checkpoint = Path(os.environ["TUNELINE_CHECKPOINT_DIR"], "step")
    first = int(checkpoint.read_text()) + 1 if loads and checkpoint.exists() else 1
    while hold and first > 1 and not os.path.exists(hold):
        time.sleep(0.05)
    for step in range(first, steps + 1):
        print(f"ran {step} on {os.uname().nodename}", flush=True)
        if saves:
            checkpoint.write_text(str(step))
        Path(os.environ["TUNELINE_OUTPUT_DIR"], f"{step}.txt").touch()
        tuneline.report(step=step, loss=level + 1 / step)


def until_told(release):
    tuneline.report(step=10, loss=0.5)
    tuneline.report(step=20, loss=0.25)
    while not os.path.exists(release):
        time.sleep(0.05)


if __name__ == "__main__":
    train(float(sys.argv[1]))
