"""tuneline's own cost: an empty trial, a report, and the start of the library and of two commands."""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time

import psutil

import tuneline
from tuneline.jobs.local.processes import marked


def nothing(x: float) -> float:
    return x


def search(trials: int) -> str:
    """One at a time, so that the time of a trial is not hidden behind another's."""
    began, peak, sampled = time.perf_counter(), 0, 0.0
    options = {"algorithm": "random", "max_trials": trials, "max_concurrent": 1}
    handle = tuneline.tune_async(nothing, {"x": tuneline.Float(0, 1)}, minimize="x", **options)

    def sample(_: object) -> None:
        nonlocal peak, sampled
        if time.perf_counter() - sampled > 1:
            with contextlib.suppress(psutil.Error):
                processes = [psutil.Process(), *(process for process, _ in marked(handle.id))]
                peak = max(peak, sum(process.memory_info().rss for process in processes))
            sampled = time.perf_counter()

    handle.wait(progress=sample)
    each = (time.perf_counter() - began) / trials * 1000
    print(f"{trials:5} no-op trials: {each:.1f} ms each, start included; {peak >> 20} MiB in all processes")
    return handle.id


def reporting(count: int) -> float:
    began = time.perf_counter()
    for step in range(count):
        tuneline.report(step=step, loss=1 / (step + 1))
    return (time.perf_counter() - began) / count


def start_up(label: str, *args: str) -> None:
    times = []
    for _ in range(9):
        began = time.perf_counter()
        subprocess.run([sys.executable, *args], check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - began)
    print(f"{label}: {statistics.median(times):.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TUNELINE_STORE"] = folder
        run_id = search(200)
        search(5000)
        each = statistics.median(
            tuneline.run(reporting).run_async_map([50_000] * 3, max_concurrent=1).results()
        )
        print(f"report() in a task, 50,000 in a row: {each * 1e6:.0f} microseconds each")
        start_up("import tuneline", "-c", "import tuneline")
        start_up("tuneline --help", "-m", "tuneline", "--help")
        start_up("tuneline status, 200 trials", "-m", "tuneline", "status", run_id)
