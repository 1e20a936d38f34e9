"""What a large run costs the store: `large_runs.py traffic [TASKS...]`, and `large_runs.py sync [FOLDER]`.

`traffic` uses only public calls and Linux's counters, so it also runs on an earlier release.
"""

import contextlib
import os
import statistics
import sys
import tempfile
import time

import psutil

import tuneline


def traffic(tasks: int) -> None:
    """The bytes that a waiting client reads, and that the driver writes, in a batch of empty commands."""
    batch = tuneline.map("true {n}", {"n": range(tasks)}, max_concurrent=1, code="")
    while not (drivers := [each for each in psutil.process_iter(["cmdline"]) if _drives(each, batch.id)]):
        time.sleep(0.05)
    client, written = psutil.Process(), 0

    def sample(_: object) -> None:
        nonlocal written
        with contextlib.suppress(psutil.Error):
            written = drivers[0].io_counters().write_chars

    before, began = client.io_counters().read_chars, time.perf_counter()
    batch.wait(progress=sample)
    read, seconds = client.io_counters().read_chars - before, time.perf_counter() - began
    print(
        f"{tasks:5} tasks in {seconds:.0f} s: the client read {read / 1e6:.1f} MB, {read / tasks / 1e3:.1f} "
        f"kB a task and {read / 1e6 / seconds * 60:.1f} MB a minute; the driver wrote {written / 1e6:.1f} MB"
    )


def _drives(process: psutil.Process, run_id: str) -> bool:
    words = process.info["cmdline"] or []
    return words[-1:] == [run_id] and "driver" in words[-2] and "-c" not in words


def sync(rounds: int = 300) -> None:
    """All that a trial stores, with the calls of `fsync` counted and timed. A batch's task has fewer."""
    from tuneline.outcomes import SUCCEEDED
    from tuneline.records import Assignment, Task
    from tuneline.runtime.recorder import Recorder

    batch = tuneline.map("true", code="")
    batch.wait()
    folder, real, calls = batch.folder, os.fsync, list[float]()

    def timed(descriptor: int) -> None:
        began = time.perf_counter()
        real(descriptor)
        calls.append(time.perf_counter() - began)

    os.fsync, costs = timed, []  # type: ignore[assignment]
    for index in range(1, rounds + 1):
        task, earlier = Task(index=index, name=str(index)), len(calls)
        Assignment(tasks=[task]).create(folder.store, folder.assignment_key("u1", index), durable=True)
        recorder = Recorder(folder, batch.run, task)
        recorder.log.write(b"loss=0.5\n")
        recorder.commit(SUCCEEDED, time.time())
        costs.append(sum(calls[earlier:]) * 1000)
    median, slow = statistics.median(costs), statistics.quantiles(costs, n=20)[-1]
    print(f"A trial makes {len(calls) / rounds:.1f} syncs: {median:.1f} ms, and {slow:.1f} ms for 1 in 20")


if __name__ == "__main__":
    what, *rest = sys.argv[1:] or ["traffic"]
    # The temporary folder may be in memory, where a sync is free.
    with tempfile.TemporaryDirectory(dir=(rest or ["."])[0] if what == "sync" else None) as store:
        os.environ["TUNELINE_STORE"] = store
        if what == "sync":
            sync()
        else:
            for count in rest or ["500", "5000"]:
                traffic(int(count))
