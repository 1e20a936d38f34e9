"""The time from submitting a job to its first step: in a ready-made image, and in one with only Python.

usage: python benchmarks/first_step.py [ROUNDS], with the variables of tests/support/cluster_fixtures.py

Each round has a new namespace and store. The index is served from this machine, so "cold" counts no wide-area
download, and both images are on the node already. The pods' clock is taken to be this machine's.
"""

import os
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from unittest.mock import patch

import tuneline
from tuneline.cluster.resources import NAMESPACES

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))

from cluster_fixtures import open_sandbox
from helpers import eventually
from package_index import PackageIndex

WAYS = ("ready-made", "cold", "cached", "ready-made", "cached", "ready-made", "cached")


def first_step() -> float:
    import pathspec  # noqa: F401

    return time.time()


def one_round(folder: Path, index: PackageIndex) -> list[tuple[str, float, int]]:
    sandbox, found = open_sandbox(folder), []
    os.environ.update({name: value for name, value in sandbox.env.items() if name != "TUNELINE_IMAGE"})
    (code := folder / "project").mkdir()
    ready = tuneline.run(first_step, code_dir=code, image=sandbox.settings.image)
    bare = tuneline.run(first_step, code_dir=code, requirements=["pathspec"], package_index=index.url)
    try:
        for way in WAYS:
            index.requests.clear()
            began = time.time()
            stepped = (ready if way == "ready-made" else bare).run_async().result()
            found.append((way, stepped - began, len(index.requests)))
            eventually(lambda: not sandbox.leftovers())
    finally:
        sandbox.admin.delete(NAMESPACES, sandbox.namespace)
    return found


def main(rounds: int) -> None:
    seconds, requests = defaultdict(list), defaultdict(list)
    with PackageIndex(os.environ["TUNELINE_TEST_ADDRESS"]) as index:
        for _ in range(rounds):
            with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ):
                for way, took, asked in one_round(Path(folder), index):
                    seconds[way].append(took)
                    requests[way].append(asked)
    print(f"{'':12}{'jobs':>5}{'median s':>10}{'slowest s':>11}  most requests to the index")
    for way, times in seconds.items():
        print(
            f"{way:12}{len(times):5}{statistics.median(times):10.1f}{max(times):11.1f}  {max(requests[way])}"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 3)
