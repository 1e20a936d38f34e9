"""The process that claims one due time of a stored schedule and runs it. It outlives a killed server."""

import os
import signal
import socket
import sys
import threading
import time
import traceback
from contextlib import suppress

from tuneline.credentials import masked
from tuneline.errors import StoreError, TunelineError
from tuneline.kubeflow.local.local_run import new_run_id, run_local
from tuneline.kubeflow.schedules.ticks import MARK_VARIABLE, ScheduleFolder, Tick, TickResult, owed
from tuneline.kubeflow.verdicts import read_verdicts
from tuneline.records import State
from tuneline.runtime.logs import LogWriter
from tuneline.settings import Settings, load_settings
from tuneline.store import Store

_BEAT_SECONDS = 5


def main(name: str) -> None:
    """Standard error must be a file that can be read back: it becomes the tick's log."""
    signal.signal(signal.SIGTERM, _interrupt)
    settings = load_settings()
    folder = ScheduleFolder(Store.open(settings), name)
    now = time.time()
    if (fields := owed(folder, now)) is None:
        return
    tick = Tick(
        **fields, started=now, host=socket.gethostname(), pid=os.getpid(), mark=os.environ[MARK_VARIABLE]
    )
    if not folder.claim(tick):
        return

    done = threading.Event()
    reporter = threading.Thread(target=_report, args=(folder, tick, done), daemon=True)
    reporter.start()
    result = _run(folder, settings, tick.due)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    done.set()
    reporter.join()
    folder.commit(tick, result, settings.notify)
    folder.tidy()


def _interrupt(*_: object) -> None:
    # Only once: a service manager and the server may both ask, and the steps need time to clean up.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise KeyboardInterrupt


def _run(folder: ScheduleFolder, server: Settings, due: float) -> TickResult:
    state = State.FAILED
    try:
        schedule = folder.existing()
        # The store is the same one, but this machine may know it by another path or address.
        settings = schedule.settings.model_copy(update=server.model_dump(include={"store", "store_endpoint"}))
        settings = settings.model_copy(update={"notify": server.notify})
        with suppress(OSError):
            os.chdir(schedule.cwd)
        run_id = new_run_id(schedule.pipeline)
        outputs = run_local(schedule.spec, schedule.parameters, settings, due, run_id)
        decisions = read_verdicts(folder.store, run_id)
        return TickResult(state=State.SUCCEEDED, outputs=outputs, decisions=decisions, finished=time.time())
    except KeyboardInterrupt:
        state, reason, message = State.CANCELLED, "ServerStopped", "Its server was stopped."
    except TunelineError as error:
        reason, message = error.reason, str(error)
    except Exception as error:
        traceback.print_exc()
        reason, message = "Error", f"{type(error).__name__}: {error}"
    return TickResult(state=state, reason=reason, message=masked(message), finished=time.time())


def _report(folder: ScheduleFolder, tick: Tick, done: threading.Event) -> None:
    """Keep the log and the heartbeat in the store up to date."""
    log, offset, last = LogWriter(folder.store, folder.tick_prefix(tick.number)), 0, False
    while not last:
        last = done.wait(_BEAT_SECONDS)
        with suppress(StoreError):
            while data := os.pread(sys.stderr.fileno(), 1 << 20, offset):
                offset += len(data)
                log.write(data)
            log.flush()
            folder.beat(tick, time.time())
            if not last and folder.result(tick):
                # A server that heard no beat gave this tick up, and may be starting the next.
                os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main(sys.argv[1])
