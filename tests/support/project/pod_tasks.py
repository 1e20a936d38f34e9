"""Tasks for the tests of what only a cluster does."""

import os
import signal
import socket
import sys
import time
from pathlib import Path

from tuneline.store import PatientStore


def after_gate(value):
    """Waits until the test stores the key `gate`."""
    store = PatientStore.from_env()
    print(f"waiting with {value}")
    while not store.exists("gate"):
        time.sleep(0.2)
    return value


def save_when_warned():
    saved = Path(os.environ["TUNELINE_CHECKPOINT_DIR"], "step")
    if saved.exists():
        return f"resumed from {saved.read_text()}"

    def save(*_):
        saved.write_text("step 7")
        sys.exit(143)

    signal.signal(signal.SIGTERM, save)
    print("training")
    time.sleep(600)


def surroundings(name):
    Path.home().joinpath("scratch").write_text("writable")
    Path(os.environ["TUNELINE_OUTPUT_DIR"], "note.txt").write_text("kept")
    return {
        "pod": socket.gethostname(),
        "user": os.getuid(),
        "value": os.environ.get(name),
        "token": Path("/var/run/secrets/kubernetes.io/serviceaccount/token").exists(),
    }


def bowl(x: int):
    return (x - 2) ** 2
