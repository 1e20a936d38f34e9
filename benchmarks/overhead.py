"""tuneline's own cost: an empty trial, a report, and the start of the library and of two commands.

python benchmarks/overhead.py
python benchmarks/overhead.py --beside ../other/.venv/bin/python     another version too, taking turns
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

import psutil

import tuneline

STARTS = 9  # Of each command, in a run.


def nothing(x: float) -> float:
    return x


def search(trials: int) -> tuple[float, int, str]:
    """The seconds of a trial, the peak memory, and the id. One at a time, so that none hides another."""
    began, peak, sampled = time.perf_counter(), 0, 0.0
    options = {"algorithm": "random", "max_trials": trials, "max_concurrent": 1}
    handle = tuneline.tune_async(nothing, {"x": tuneline.Float(0, 1)}, minimize="x", **options)

    def sample(_: object) -> None:
        nonlocal peak, sampled
        if time.perf_counter() - sampled > 1:
            peak, sampled = max(peak, _memory()), time.perf_counter()

    handle.wait(progress=sample)
    return (time.perf_counter() - began) / trials, peak, handle.id


def _memory() -> int:
    """Of every process that uses this store."""
    total = 0
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("TUNELINE_STORE") == os.environ["TUNELINE_STORE"]:
                total += process.memory_info().rss
    return total


def reporting(count: int) -> float:
    began = time.perf_counter()
    for step in range(count):
        tuneline.report(step=step, loss=1 / (step + 1))
    return (time.perf_counter() - began) / count


def reports(count: int) -> float:
    return statistics.median(tuneline.run(reporting).run_async_map([count] * 3, max_concurrent=1).results())


def one_run(stores: dict[str, str], sizes: list[int]) -> Iterator[tuple[str, str, float]]:
    """Each row's figure for each interpreter. They take turns, so that a slow minute hits all alike."""

    def run(python: str, *args: object) -> str:
        env = os.environ | {"TUNELINE_STORE": stores[python]}
        return subprocess.check_output([python, *map(str, args)], env=env, text=True)

    ids = {}
    for trials in sizes:
        for python in stores:
            each, peak, run_id = json.loads(run(python, __file__, "--search", trials))
            ids.setdefault(python, run_id)
            yield f"A no-op trial of {trials:,}, start included, ms", python, each * 1e3
            yield f"All processes of those {trials:,}, MiB", python, peak / 2**20
    for python in stores:
        each = json.loads(run(python, __file__, "--reports", 50_000))
        yield "report() in a task, 50,000 in a row, microseconds", python, each * 1e6
    for python in [*stores] * STARTS:
        for row, *args in (
            ("import tuneline", "-c", "import tuneline"),
            ("tuneline --help", "-m", "tuneline", "--help"),
            (f"tuneline status, {sizes[0]:,} trials", "-m", "tuneline", "status", ids[python]),
        ):
            began = time.perf_counter()
            run(python, *args)
            yield f"{row}, ms", python, (time.perf_counter() - began) * 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--beside", metavar="PYTHON", help="an interpreter that has another tuneline")
    parser.add_argument("--runs", type=int, default=1, help="whose medians are printed")
    parser.add_argument("--trials", type=int, nargs="+", default=[200, 5000], help="of each search")
    parser.add_argument("--search", type=int, help=argparse.SUPPRESS)
    parser.add_argument("--reports", type=int, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.search or args.reports:
        return print(json.dumps(search(args.search) if args.search else reports(args.reports)))

    pythons = [sys.executable, *filter(None, [args.beside])]
    figures: dict[str, dict[str, list[float]]] = defaultdict(lambda: {python: [] for python in pythons})
    # The stores go last, since a disk that is busy deleting slows the next run's syncs.
    with tempfile.TemporaryDirectory() as folder:
        for number in range(args.runs):
            order = reversed(pythons) if number % 2 else pythons
            stores = {python: tempfile.mkdtemp(dir=folder) for python in order}
            for row, python, figure in one_run(stores, args.trials):
                figures[row][python].append(figure)
    print("| What | Here |" + " Beside |" * bool(args.beside), "|---" * (len(pythons) + 1) + "|", sep="\n")
    for row, found in figures.items():
        print("|", row, *(f"| {statistics.median(each):.1f}" for each in found.values()), "|")


if __name__ == "__main__":
    main()
