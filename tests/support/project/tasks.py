"""Small functions that tests run as tasks and trials."""

import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import tuneline


class Refusal(Exception):
    pass


@tuneline.run()
def echo(*args, **kwargs):
    print("echoing", flush=True)
    if args == ("refuse",):
        raise Refusal("not this one")
    return args, kwargs


@tuneline.run()
def inspect_task(data=None):
    Path(os.environ["TUNELINE_OUTPUT_DIR"], "sub folder").mkdir()
    Path(os.environ["TUNELINE_OUTPUT_DIR"], "sub folder", "é #1.txt").write_text("kept")
    names = ("TUNELINE_TASK_INDEX", "TUNELINE_TASK_COUNT", "TUNELINE_HOST_COUNT", "NOTE", "KERAS_BACKEND")
    seen = {name: os.environ.get(name) for name in names}
    return seen | {"data": data and Path(data["folder"], "a.txt").read_text(), "nested": echo(1)}


@tuneline.run()
def span(seconds=0.0, fail=False):
    """Returns when it ran, so that a test can tell what overlapped."""
    began = time.time()
    print(f"task {os.environ['TUNELINE_TASK_INDEX']} is here")
    time.sleep(seconds)
    if fail:
        raise ValueError(f"bad input {os.environ['TUNELINE_TASK_INDEX']}")
    return began, time.time()


@tuneline.run()
def fails_at_first(times):
    marks = Path(os.environ["TUNELINE_CHECKPOINT_DIR"], "marks")
    with marks.open("a") as file:
        file.write("x")
    if len(marks.read_text()) <= times:
        raise RuntimeError("not yet")
    return len(marks.read_text())


@tuneline.run()
def hang():
    """Starts a daemon that leaves the process group, as some launchers do."""
    subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"], start_new_session=True)
    print("hanging", flush=True)
    time.sleep(600)


@tuneline.run()
def resume_after_sigterm():
    saved = Path(os.environ["TUNELINE_CHECKPOINT_DIR"], "saved")
    if saved.exists():
        tuneline.report(step=2)
        return saved.read_text()
    signal.signal(signal.SIGTERM, lambda *_: (saved.write_text("resumed"), os._exit(0)))
    tuneline.report(step=1, early=7)
    time.sleep(600)


@tuneline.run()
def misbehave(how):
    if how == "segfault":
        os.kill(os.getpid(), signal.SIGSEGV)
    if how == "exit":
        os._exit(0)
    if how == "hang":
        time.sleep(600)
    if how == "unpicklable":
        return (line for line in [])
    return os.getpid(), random.random()


@tuneline.run()
def gated(gate):
    print("at the gate", flush=True)
    while not os.path.exists(gate):
        time.sleep(0.02)
    return os.environ["CUDA_VISIBLE_DEVICES"]


def bowl(x: float, units: int = 1, kind=None):
    Path(os.environ["TUNELINE_OUTPUT_DIR"], "params.txt").write_text(repr((x, units, kind)))
    tuneline.report(loss=100, extra=units)
    return (x - 0.3) ** 2 + units


def curve(level: float, hang_if_bad: bool = True):
    for step in range(4):
        tuneline.report(loss=level - step / 100)
    if level > 5 and hang_if_bad:
        time.sleep(600)


def counted(x: float, log: str, pause: float = 0.0):
    time.sleep(pause)
    with open(log, "a") as file:
        file.write(f"{os.environ['TUNELINE_TASK_INDEX']}\n")
    return x
