"""How long a client takes to submit a batch, and how many Kubernetes API calls it makes.

usage: python benchmarks/submit.py, with a profile (or TUNELINE_* variables) for a cluster

Each submission is a new process, timed from before `import tuneline` until `run_async_map` returns. Requests
are counted in urllib3's own log, which the store does not use. The batch is then deleted.
"""

import json
import logging
import statistics
import subprocess
import sys
import time

SIZES = (10, 10_000)
REPEATS = 5


class Counter(logging.Handler):
    requests = 0

    def emit(self, record: logging.LogRecord) -> None:
        self.requests += " HTTP/" in record.getMessage()


def train(lr: float, seed: int) -> float:
    return lr * seed


def submit(count: int) -> None:
    counter, log = Counter(), logging.getLogger("urllib3.connectionpool")
    began = time.perf_counter()
    import tuneline

    log.addHandler(counter)
    log.setLevel(logging.DEBUG)
    inputs = [{"lr": 0.001 * index, "seed": index} for index in range(count)]
    batch = tuneline.run(train, backend="kubernetes").run_async_map(inputs, max_concurrent=1)
    print(
        json.dumps(
            {"seconds": time.perf_counter() - began, "cpu": time.process_time(), "calls": counter.requests}
        )
    )
    batch.delete()


def main() -> None:
    print(f"{'inputs':>8} {'median s':>9} {'slowest s':>10} {'CPU s':>6}  API calls")
    for count in SIZES:
        command = [sys.executable, __file__, str(count)]
        runs = [json.loads(subprocess.check_output(command)) for _ in range(REPEATS)]
        times, cpu = [run["seconds"] for run in runs], statistics.median(run["cpu"] for run in runs)
        calls = sorted({run["calls"] for run in runs})
        print(f"{count:>8,} {statistics.median(times):>9.2f} {max(times):>10.2f} {cpu:>6.2f}  {calls}")


if __name__ == "__main__":
    submit(int(sys.argv[1])) if sys.argv[1:] else main()
