"""The local backend: the driver is a detached process, and a unit is a runner process for each host."""

import atexit
import fcntl
import hashlib
import os
import select
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil

from tuneline.accelerators import parse_accelerator
from tuneline.credentials import masked
from tuneline.errors import InputError, SetupError
from tuneline.jobs.base import DRIVER_MODULE, RUNNER_MODULE
from tuneline.jobs.local import environment
from tuneline.jobs.local.gpus import claim_gpus, try_lock, visible_gpus
from tuneline.jobs.local.processes import MARK, is_alive, kill_marked, marked
from tuneline.layout import RunFolder
from tuneline.outcomes import RUNNING, Outcome, Reason
from tuneline.records import Assignment, Run, State
from tuneline.runtime.vitals import is_stopped, stopped

_STOP_SECONDS = 30.0  # As long as a pod gets.
_HOST_RETURN_SECONDS = 2.0
_RUNNER_CRASH = 1


@dataclass
class _Host:
    """A runner, or the wait for one. `child` is None for a runner that an earlier driver started."""

    process: psutil.Process | None = None
    child: "subprocess.Popen[bytes] | None" = None
    start_at: float = 0.0
    ended: Outcome | None = None


@dataclass
class _Unit:
    hosts: dict[int, _Host] = field(default_factory=dict)
    kill_at: float | None = None


class LocalBackend:
    tasks_per_unit: int | None = None

    def __init__(self, run: Run, folder: RunFolder) -> None:
        self._run, self._folder, self._store = run, folder, folder.store
        self._accelerator = parse_accelerator(run.options.accelerator)
        self._mark = f"{run.id}-{hashlib.sha256(os.fsencode(folder.store.url)).hexdigest()[:12]}"
        self._shared = Path(tempfile.gettempdir(), f"tuneline-{os.getuid()}")
        self._scratch = self._shared / self._mark
        # In a folder store the lock is seen by every client that sees the run.
        self._lock = (
            folder.store.local_path(folder.prefix) / "driver.lock"
            if folder.store.folder
            else self._scratch / "driver.lock"
        )
        self._units: dict[str, _Unit] | None = None

    def check(self) -> list[str]:
        options, accelerator = self._run.options, self._accelerator
        if options.volumes:
            raise InputError(
                "volumes names claims on a cluster. Locally, pass the folder as tuneline.Data(...)."
            )
        wanted, here = (
            accelerator.count * options.hosts,
            len(visible_gpus()) if accelerator.kind == "gpu" else 0,
        )
        if accelerator.kind == "cpu" or here >= wanted:
            return []
        instead = f"{self._gpus_a_host()} of its GPUs" if self._gpus_a_host() else "the CPU"
        return [f"This machine has no {accelerator.name}, so the work runs on {instead}."]

    def preview(self) -> list[dict[str, Any]]:
        return []

    def start_driver(self) -> None:
        self._make_scratch()
        for _ in range(5):  # Another client's `driver_state` holds the lock for a moment.
            if (lock := try_lock(self._lock)) is not None:
                break
            time.sleep(0.01)
        else:
            return
        try:
            self._launch(lock)
        finally:
            os.close(lock)

    def _launch(self, lock: int) -> None:
        variables = environment.of_driver(self._run, self._folder, self._scratch / "environment.json")
        env, python = self._env("driver", variables), variables[environment.PYTHON]
        # Through `sh ... &` the driver is no child of ours. It inherits the lock, so there is no gap.
        argv = ["/bin/sh", "-c", '"$@" &', "sh", python, "-P", "-m", DRIVER_MODULE, self._run.id]
        with (self._scratch / "driver.log").open("wb") as log:
            streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            subprocess.run(argv, env=env, cwd="/", pass_fds=[lock], start_new_session=True, **streams)

    def driver_state(self) -> Outcome | None:
        if not self._store.folder and self._run.host != socket.gethostname():
            return RUNNING  # On another machine, for all that can be told from here.
        if not self._lock.exists():
            return None
        if (lock := try_lock(self._lock, fcntl.LOCK_SH)) is None:
            with suppress(OSError, ValueError, psutil.Error):
                if is_stopped(driver := psutil.Process(int((self._scratch / "driver.pid").read_text()))):
                    return stopped("Its driver", [driver.pid])
            return RUNNING
        os.close(lock)
        return None

    def driver_log(self) -> str:
        return _tail(self._scratch / "driver.log")

    def clean(self) -> None:
        kill_marked(f"{self._mark}/")
        shutil.rmtree(self._scratch, ignore_errors=True)

    def start(self, unit: str, first: Assignment) -> None:
        self._known().setdefault(unit, self._new_unit())
        self._advance(unit)

    def wake(self, unit: str) -> None:
        for host in self._known()[unit].hosts.values():
            if host.child and host.child.stdin:
                with suppress(BrokenPipeError):
                    os.write(host.child.stdin.fileno(), b".")

    def stop(self, unit: str) -> None:
        if (known := self._known().get(unit)) and known.kill_at is None:
            known.kill_at = time.monotonic() + _STOP_SECONDS
            for host in known.hosts.values():
                if host.process:
                    with suppress(psutil.Error):
                        host.process.terminate()
                        host.process.resume()  # A stopped process would not hear it.
                if host.child and host.child.stdin:
                    host.child.stdin.close()

    def units(self, wait: float) -> dict[str, Outcome]:
        hosts = [host for unit in self._known().values() for host in unit.hosts.values()]
        bells = [host.child.stdout for host in hosts if host.child and host.child.stdout]
        poll = select.poll()
        for bell in bells:
            poll.register(bell, select.POLLIN)
        for descriptor, _ in poll.poll(wait * 1000):
            if not os.read(descriptor, 4096):
                time.sleep(0.002)  # Its runner is leaving, but may not have an exit code yet.
        states = {name: self._advance(name) for name in list(self._known())}
        return {name: state for name, state in states.items() if state}

    def _known(self) -> dict[str, _Unit]:
        if self._units is None:  # Only a driver comes here.
            self._make_scratch()
            (self._scratch / "driver.pid").write_text(str(os.getpid()))
            self._units = self._adopt()
            atexit.register(self._tidy)
        return self._units

    def _adopt(self) -> dict[str, _Unit]:
        """Take over the runners that outlived an earlier driver, and kill what dead ones left behind."""
        units: dict[str, _Unit] = {}
        found = marked(f"{self._mark}/u")
        runners = {env[MARK]: process for process, env in found if _is_runner(process)}
        for mark in {env[MARK] for _, env in found} - runners.keys():
            kill_marked(mark)
        for mark, process in runners.items():
            _, name, index, _ = mark.split("/")
            units.setdefault(name, self._new_unit()).hosts[int(index)].process = process
        return units

    def _new_unit(self) -> _Unit:
        return _Unit({index: _Host() for index in range(self._run.options.hosts)})

    def _tidy(self) -> None:
        if not self._units and not self.driver_log():
            shutil.rmtree(self._scratch, ignore_errors=True)

    def _advance(self, name: str) -> Outcome | None:
        """Reap and start a unit's runners. Returns its state, or None once it is stopped and gone."""
        unit, now = self._known()[name], time.monotonic()
        for index, host in unit.hosts.items():
            if host.process and unit.kill_at and now > unit.kill_at:
                kill_marked(f"{self._mark}/{name}/")
            if host.process and not (host.child.poll() is None if host.child else is_alive(host.process)):
                self._reap(name, index, host)
            if not (host.process or host.ended or unit.kill_at) and now >= host.start_at:
                self._spawn(name, index, host)
        hosts = unit.hosts.values()
        if any(host.process for host in hosts):
            halted = [host.process.pid for host in hosts if host.process and is_stopped(host.process)]
            health = stopped("A task's runner", halted) if halted else RUNNING
            return next((h.ended for h in hosts if h.ended and h.ended.reason), health)
        if unit.kill_at:
            del self._known()[name]
            return None
        if ended := next((host.ended for host in hosts if host.ended), None):
            return ended
        if any(host.start_at for host in hosts):
            return RUNNING
        return Outcome(State.PENDING, Reason.WAITING_FOR_GPU, "Other tasks hold this machine's GPUs.")

    def _spawn(self, name: str, index: int, host: _Host) -> None:
        self._make_scratch()
        if (gpus := claim_gpus(self._gpus_a_host(), self._shared)) is None:
            return
        scratch = self._scratch / f"{name}-{index}"
        scratch.mkdir(exist_ok=True)
        env = self._env(f"{name}/{index}/", os.environ) | {
            "CUDA_VISIBLE_DEVICES": ",".join(gpus),
            "TUNELINE_SCRATCH": str(scratch),
        }
        env |= {"TUNELINE_HOST_INDEX": str(index), "TUNELINE_HOST_ADDRESS": "127.0.0.1"}
        argv = [sys.executable, "-P", "-m", RUNNER_MODULE, self._run.id, name, "--bell"]
        try:
            with (scratch / "runner.log").open("wb") as log:
                pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
                host.child = subprocess.Popen(
                    argv, env=env, pass_fds=list(gpus.values()), start_new_session=True, **pipes
                )
        except OSError as error:
            raise SetupError(
                f"Cannot start a runner: {error}. Free some memory, disk or processes."
            ) from None
        finally:
            for lock in gpus.values():
                os.close(lock)
        host.process = psutil.Process(host.child.pid)

    def _reap(self, name: str, index: int, host: _Host) -> None:
        code = host.child.returncode if host.child else None
        for pipe in (host.child.stdin, host.child.stdout) if host.child else ():
            if pipe:
                pipe.close()
        host.process = host.child = None
        kill_marked(f"{self._mark}/{name}/{index}/")
        scratch = self._scratch / f"{name}-{index}"
        if code == _RUNNER_CRASH:
            host.ended = Outcome(State.FAILED, Reason.RUNNER_FAILED, _tail(scratch / "runner.log"), code)
        elif code == 0:
            host.ended = Outcome(State.SUCCEEDED)
        elif self._run.options.hosts > 1:
            host.start_at = time.monotonic() + _HOST_RETURN_SECONDS  # As a Job replaces a lost pod.
        else:
            host.ended = Outcome(State.FAILED, Reason.LOST, "Its runner was killed, or lost the store.")
        shutil.rmtree(scratch, ignore_errors=True)

    def _gpus_a_host(self) -> int:
        if self._accelerator.kind != "gpu":
            return 0
        return min(self._accelerator.count, len(visible_gpus()) // self._run.options.hosts)

    def _make_scratch(self) -> None:
        self._shared.mkdir(mode=0o700, exist_ok=True)
        if self._shared.lstat().st_uid != os.getuid():
            raise SetupError(f"{self._shared} belongs to another user. Remove it, or set TMPDIR.")
        self._scratch.mkdir(exist_ok=True)

    def _env(self, role: str, variables: Mapping[str, str]) -> dict[str, str]:
        store = {
            "STORE": self._store.url,
            "STORE_ENDPOINT": self._store.endpoint,
            "STORE_REGION": self._store.region,
        }
        env = dict(variables) | {f"TUNELINE_{name}": value for name, value in store.items() if value}
        # CUDA otherwise numbers devices by speed, and nvidia-smi by bus.
        env.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
        if role == "driver":
            env |= self._run.settings.private_env()
        return env | {MARK: f"{self._mark}/{role}"}


def _is_runner(process: psutil.Process) -> bool:
    try:
        return RUNNER_MODULE in process.cmdline()
    except psutil.Error:
        return False


def _tail(log: Path) -> str:
    try:
        return masked(log.read_bytes()[-1500:].decode(errors="replace").strip())
    except OSError:
        return ""
