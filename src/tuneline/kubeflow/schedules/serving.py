"""The loop behind `tuneline schedule serve`: one `schedule` job for each schedule in the store."""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from typing import IO, NoReturn

import psutil
import schedule

from tuneline.credentials import masked
from tuneline.durations import spell
from tuneline.errors import TunelineError
from tuneline.files import warn
from tuneline.kubeflow.schedules.ticks import MARK_VARIABLE, ScheduleFolder, Tick, TickResult, owed
from tuneline.records import State
from tuneline.settings import Settings
from tuneline.store import Store

SILENCE_SECONDS = 120  # After which a tick on another machine is taken for lost.
_BACK_OFF_SECONDS = 30


class Scheduler:
    """It keeps nothing that matters in memory: what is due is worked out from the store each time."""

    def __init__(self, settings: Settings, say: Callable[[str], None]) -> None:
        self.settings, self.say = settings, say
        self.store = Store.open(settings)
        self.period = 1 if self.store.folder else 10
        self._jobs = schedule.Scheduler()
        self._children: dict[str, tuple[subprocess.Popen[bytes], IO[bytes]]] = {}
        self._told: dict[str, object] = {}
        self._not_before: dict[str, float] = {}
        self._faults: dict[str, str] = {}

    def serve(self) -> NoReturn:
        self.say(f"Serving the schedules in {self.store.url}")
        self._jobs.every(self.period).seconds.do(self._guarded, "", self._discover)
        try:
            while True:
                self._jobs.run_pending()
                # `schedule` reads the wall clock, so it would stall for an hour when clocks go back.
                if (self._jobs.idle_seconds or 0) > self.period:
                    self._jobs.run_all()
                time.sleep(max(0.05, min(self._jobs.idle_seconds or 0, self.period)))
        finally:
            self._stop_children()

    def serve_once(self) -> bool:
        """Run what is due now and wait for it. Return whether all of that succeeded."""
        folders = ScheduleFolder.all(self.store)
        try:
            for folder in folders:
                self._guarded(folder.name, self._check, folder)
            started = [folder for folder in folders if folder.name in self._children]
            while self._children:
                time.sleep(0.1)
                for folder in started:
                    self._guarded(folder.name, self._observe, folder)
        finally:
            self._stop_children()
        results = (folder.result(tick) for folder in started if (tick := folder.last_tick()))
        return not self._faults and all(result.state is State.SUCCEEDED for result in results if result)

    def _discover(self) -> None:
        stored = {folder.name: folder for folder in ScheduleFolder.all(self.store)}
        served = {str(tag) for job in self._jobs.jobs for tag in job.tags}
        for name in stored.keys() - served:
            self._jobs.every(self.period).seconds.do(self._guarded, name, self._check, stored[name]).tag(name)
        for name in served - stored.keys() - self._children.keys():
            self._jobs.clear(name)

    def _guarded(self, name: str, action: Callable[..., None], *args: ScheduleFolder) -> None:
        """A damaged schedule or an absent store is reported once, and stops nothing else."""
        try:
            action(*args)
        except (TunelineError, OSError) as error:
            if self._faults.get(name) != str(error):
                warn((name and f"{name}: ") + masked(str(error)))
            self._faults[name] = str(error)
        else:
            if name not in self._not_before:
                self._faults.pop(name, None)

    def _check(self, folder: ScheduleFolder) -> None:
        self._observe(folder)
        if folder.name in self._children or time.monotonic() < self._not_before.get(folder.name, 0):
            return
        self._not_before.pop(folder.name, None)
        if owed(folder, time.time()):
            self._spawn(folder.name)

    def _spawn(self, name: str) -> None:
        """The child makes the claim itself, so no moment leaves a claim without a process."""
        env = os.environ | self.settings.to_env() | {"TUNELINE_CONFIG": os.devnull, "TUNELINE_PROFILE": ""}
        env |= self.settings.private_env() | {MARK_VARIABLE: secrets.token_hex(8)}
        log = tempfile.TemporaryFile()  # noqa: SIM115 - closed when the child is reaped
        command = [sys.executable, "-P", "-u", "-m", "tuneline.kubeflow.schedules.tick_runner", name]
        child = subprocess.Popen(
            command, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )
        self._children[name] = child, log

    def _observe(self, folder: ScheduleFolder) -> None:
        """Close a tick whose process is gone, and tell of each start and end."""
        self._reap(folder.name)
        tick = folder.last_tick()
        result = folder.result(tick) if tick else None
        # What had ended before the first look is no news.
        told = self._told.setdefault(folder.name, (tick, result) if result else None)
        if tick is None:
            return
        if result is None and not _alive(folder, tick):
            message = f"Its process on {tick.host} was killed, or lost the store."
            lost = TickResult(state=State.FAILED, reason="Lost", message=message, finished=time.time())
            folder.commit(tick, lost, self.settings.notify)
            result = folder.result(tick)
        self._told[folder.name] = tick, result
        if told == (tick, result):
            return
        if result is None:
            self.say(f"{folder.name}: run {tick.number} started on {tick.host}")
        else:
            took = spell(max(0, result.finished - tick.started))
            self.say(
                f"{folder.name}: run {tick.number} {result.state} after {took}. {result.message}".strip()
            )
            folder.tidy()

    def _reap(self, name: str) -> None:
        if name not in self._children or self._children[name][0].poll() is None:
            return
        child, log = self._children.pop(name)
        with log:
            if child.returncode > 0:
                log.seek(max(0, log.seek(0, os.SEEK_END) - 2000))
                cause = log.read().decode(errors="replace").strip().rpartition("\n")[2]
                self._not_before[name] = time.monotonic() + _BACK_OFF_SECONDS
                raise TunelineError(f"Its run could not be recorded: {cause}")

    def _stop_children(self) -> None:
        for child, _ in self._children.values():
            child.terminate()
        for child, log in self._children.values():
            child.wait()
            log.close()


def _alive(folder: ScheduleFolder, tick: Tick) -> bool:
    heard = time.time() - folder.last_beat(tick) < SILENCE_SECONDS
    if tick.host != socket.gethostname():
        return heard
    try:
        if psutil.Process(tick.pid).environ().get(MARK_VARIABLE) == tick.mark:
            return True  # Even if silent: the machine may have just woken up.
    except psutil.AccessDenied:
        return heard
    except psutil.NoSuchProcess:
        pass
    # A killed tick's steps take a moment to cancel their work.
    return heard and any(_marked(process, tick) for process in psutil.process_iter())


def _marked(process: psutil.Process, tick: Tick) -> bool:
    with suppress(psutil.Error):
        return process.environ().get(MARK_VARIABLE) == tick.mark
    return False
