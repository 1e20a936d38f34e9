"""A unit's main process: `python -m tuneline.runtime.runner RUN_ID UNIT [--bell]`.

It takes the unit's assignments from the store, in order. With `--bell`, the driver writes a byte to standard
input for each new one, and the runner writes one to standard output for each result and each question.
Without it, both poll.
"""

import itertools
import os
import select
import sys
import time
from contextlib import suppress

from tuneline.errors import StoreError, TunelineError
from tuneline.layout import RunFolder
from tuneline.records import Assignment
from tuneline.runtime.executor import Executor
from tuneline.store import PatientStore

STORE_LOST = 75  # EX_TEMPFAIL: not the task's fault.
_IDLE_LIMIT = 60.0  # With no driver to feed it, a pod gives its accelerator back.


def serve(folder: RunFolder, unit: str, *, bell: bool) -> int:
    run = folder.current(folder.run())
    first = folder.assignment(unit, 0)

    def ring() -> None:
        if bell:
            with suppress(BrokenPipeError):
                os.write(1, b".")

    with Executor(folder, run, once=first is None or first.last, echo=not bell, ring=ring) as executor:
        for number in itertools.count():
            assignment = _next_assignment(executor, unit, number, bell) if number else first
            if assignment is None:
                break
            task = assignment.tasks[0]
            if folder.store.exists(folder.result_key(task.name, task.attempt)):
                ring()
            elif run.options.hosts > 1 and not run.options.pathways:
                from tuneline.runtime.multihost.host import run_host

                return run_host(executor, task)
            else:
                executor.execute(assignment.tasks)
            if assignment.last:
                break
    return 0


def _next_assignment(executor: Executor, unit: str, number: int, bell: bool) -> Assignment | None:
    deadline = time.monotonic() + _IDLE_LIMIT
    while not executor.terminating and time.monotonic() < deadline:
        if assignment := executor.folder.assignment(unit, number):
            return assignment
        if not bell:
            time.sleep(0.2)
        elif select.select([0], [], [], 0.05)[0] and not os.read(0, 4096):
            return executor.folder.assignment(unit, number)  # The driver is gone; finish what it left.
    return None


def main() -> int:
    run_id, unit, *flags = sys.argv[1:]
    try:
        return serve(RunFolder(PatientStore.from_env(), run_id), unit, bell="--bell" in flags)
    except TunelineError as error:
        print(error, file=sys.stderr)
        return STORE_LOST if isinstance(error, StoreError) else 1


if __name__ == "__main__":
    sys.exit(main())
