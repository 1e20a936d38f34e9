"""Functions that run as trials, on either engine."""

import json
import os
import signal
import sys
import time
from pathlib import Path

import tuneline


def echo(value, data):
    """Ends at once. Its score is the length of its value, which it saves as it arrived."""
    print("phase=train score/val=not-a-number")
    seen = {"value": value, "data": Path(data).read_text(), "index": os.environ["TUNELINE_TASK_INDEX"]}
    Path(os.environ["TUNELINE_OUTPUT_DIR"], "seen.json").write_text(json.dumps(seen))
    print("got", json.dumps(value))
    return len(json.dumps(value))


def saves_when_warned(x):
    """Its best loss comes before the warning, and it can finish only from the checkpoint saved then."""
    checkpoint = Path(os.environ["TUNELINE_CHECKPOINT_DIR"], "state")
    if checkpoint.exists():
        print("resumed from", checkpoint.read_text())
        tuneline.report(loss=0.75)
        return

    def save(*_):
        checkpoint.write_text("the warning")
        sys.exit(1)

    signal.signal(signal.SIGTERM, save)
    tuneline.report(loss=0.25)
    print("waiting for the warning")
    time.sleep(600)


def slow_unless_first(x):
    """The first trial to run is good and quick. Any later one is bad, and ends only if it is stopped."""
    first = os.environ["TUNELINE_TASK_INDEX"] == "0"
    for _ in range(2 if first else 600):
        print("phase=train", end=" ")  # Katib's collector crashes on this, if it gets to see it.
        tuneline.report(loss=1.0 if first else 9.0)
        time.sleep(0 if first else 1)


def descends(units, lr=0.1, layers=None, epochs=30):
    """Its arguments have no annotations, so they show the types in which they arrive."""
    Path(os.environ["TUNELINE_OUTPUT_DIR"], "seen.json").write_text(json.dumps([lr, units, layers]))
    print("loss=not-a-number, and neither is val/loss=0")
    for epoch in range(1, epochs + 1):
        loss = 1 / units + 1 / (1 + (epoch - 1) * lr * 10)
        tuneline.report(step=epoch, loss=loss, accuracy=1 - loss / 2)
    return loss


def goes_on(rate):
    """One round of a population. Its checkpoint lists the trials that it descends from."""
    checkpoint = Path(os.environ["TUNELINE_CHECKPOINT_DIR"], "lineage")
    lineage = [
        *(checkpoint.read_text().split() if checkpoint.exists() else []),
        os.environ["TUNELINE_TASK_NAME"],
    ]
    checkpoint.write_text(" ".join(lineage))
    print("lineage:", *lineage)
    return {"rounds": len(lineage) + rate}
