"""Trainers that report steps. Each step that runs prints a line, so a log shows any that ran twice."""

import os
import sys
import time
from pathlib import Path

import tuneline


def train(level, steps=8, saves=True, loads=True, pause=0):
    """Its loss falls towards `level`."""
    checkpoint = Path(os.environ["TUNELINE_CHECKPOINT_DIR"], f"host-{os.environ['TUNELINE_HOST_INDEX']}")
    first = int(checkpoint.read_text()) + 1 if loads and checkpoint.exists() else 1
    for step in range(first, steps + 1):
        print(f"ran {step} on {os.uname().nodename}", flush=True)
        time.sleep(pause)
        if saves:
            checkpoint.with_suffix(".new").write_text(str(step))
            checkpoint.with_suffix(".new").replace(checkpoint)
        Path(os.environ["TUNELINE_OUTPUT_DIR"], f"{step}.txt").touch()
        tuneline.report(step=step, loss=level + 1 / step)


def hangs_once(level):
    """The first trial's first attempt gets no further than step 3."""
    if os.environ["TUNELINE_TASK_INDEX"] == "0" and not os.listdir(os.environ["TUNELINE_CHECKPOINT_DIR"]):
        train(level, steps=3)
        print("hangs", flush=True)
        time.sleep(600)
    train(level)


def held_half_way(level, release):
    """The trial of level 1 waits after its second step."""
    train(level, steps=2)
    while level == 1 and not os.path.exists(release):
        time.sleep(0.05)
    train(level, steps=4)


def until_told(release):
    tuneline.report(step=10, loss=0.5)
    tuneline.report(step=20, loss=0.25)
    while not os.path.exists(release):
        time.sleep(0.05)


if __name__ == "__main__":
    train(float(sys.argv[1]))
