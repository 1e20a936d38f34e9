"""What it costs to give each task the project as it was submitted.

python benchmarks/task_start.py
"""

import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tuneline.jobs.data import Data
from tuneline.jobs.snapshot import upload_snapshot
from tuneline.runtime.staging import StagedCode, StagedData
from tuneline.store import Store


def milliseconds(action: Callable[[], object], times: int) -> float:
    """The median, in processor time: waiting for a busy machine is not the cost."""
    spans = []
    for _ in range(times):
        began = time.process_time()
        action()
        spans.append(1000 * (time.process_time() - began))
    return statistics.median(spans)


def serve_a_task(staged: StagedCode | StagedData) -> None:
    staged.restore()
    if isinstance(staged, StagedData):
        staged.check()


def measure(files: int, size: int, folder: Path) -> None:
    source, store = folder / "source", Store(str(folder / "store"))
    for number in range(files):
        path = source / str(number // 50) / f"{number}.bin"
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            file.truncate(size)
    staged: dict[str, StagedCode | StagedData] = {
        "Data": StagedData(store, Data(source).reference(store), folder)
    }
    if size < 1 << 20:
        staged["code"] = StagedCode(store, upload_snapshot(store, source), folder / "code", folder)
    for name, each in staged.items():
        first, later = (milliseconds(partial(serve_a_task, each), times) for times in (1, 9))
        print(
            f"{name:5}{files:7,} files of {size:11,} bytes: first task {first:7.1f} ms, later {later:6.1f} ms"
        )


if __name__ == "__main__":
    for files, size in ((200, 4096), (10_000, 4096), (4, 256 << 20)):
        with tempfile.TemporaryDirectory() as scratch:
            measure(files, size, Path(scratch))
