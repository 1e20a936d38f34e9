"""How the runner gets a child for a function or a command, and how it ends one."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.reduction import send_handle
from typing import Literal

import psutil

from tuneline.runtime.child.calls import Call

Mode = Literal["fresh", "fork", "reuse"]


class Child:
    """A running command. It leads a process group, and writes its output to `log`, a pipe's end."""

    def __init__(
        self, argv: Sequence[str], env: Mapping[str, str], cwd: str, log: int, **popen: object
    ) -> None:
        self._process = subprocess.Popen(  # type: ignore[call-overload]
            argv, env=env, cwd=cwd, stdin=subprocess.DEVNULL, stdout=log, stderr=log, process_group=0, **popen
        )
        self.pid: int | None = self._process.pid
        self._descendants: set[psutil.Process] = set()

    @property
    def waitables(self) -> list[int]:
        """Descriptors that become readable when `poll` may have news."""
        return []

    def poll(self) -> int | None:
        """The exit code, negative for a signal; None while it runs."""
        code: int | None = self._process.poll()
        return code

    def signal(self, number: int) -> None:
        """Signal the whole tree, with any descendant that left the group."""
        leader = self.pid or self._process.pid
        with suppress(psutil.Error):
            self._descendants.update(psutil.Process(leader).children(recursive=True))
        for process in self._descendants:
            with suppress(psutil.Error, OSError):
                if os.getpgid(process.pid) != leader:
                    process.send_signal(number)
        _signal_group(leader, number)

    def reap(self) -> None:
        """Kill whatever the task left running."""
        for process in self._descendants:
            with suppress(psutil.Error):
                process.kill()
        self._descendants.clear()
        _signal_group(self.pid or self._process.pid, signal.SIGKILL)


class Worker(Child):
    """A `runtime.child` process. `pid` is the process of the current call, once that is known."""

    def __init__(self, mode: Mode, env: Mapping[str, str]) -> None:
        self.mode = mode
        self._connection, theirs = Pipe()
        argv = [sys.executable, "-P", "-m", "tuneline.runtime.child.worker", mode, str(theirs.fileno())]
        super().__init__(argv, env, "/", subprocess.DEVNULL, pass_fds=[theirs.fileno()])
        theirs.close()
        self._code: int | None = None

    @property
    def alive(self) -> bool:
        return not self._connection.closed and self._process.poll() is None

    @property
    def refused_to_fork(self) -> bool:
        return self.mode == "fork" and self.pid == self._process.pid

    @property
    def waitables(self) -> list[int]:
        return [] if self._connection.closed else [self._connection.fileno()]

    def send(self, call: Call, log: int) -> None:
        self.pid = self._code = None
        with suppress(OSError):  # If it has died, `poll` says how.
            self._connection.send(call)
            send_handle(self._connection, log, self._process.pid)

    def poll(self) -> int | None:
        try:
            while self._code is None and not self._connection.closed and self._connection.poll():
                if self.pid is None:
                    self.pid = self._connection.recv()
                else:
                    self._code = self._connection.recv()
        except (EOFError, OSError):
            self._connection.close()
            self._process.wait()
        return self._process.poll() if self._code is None else self._code

    def reap(self) -> None:
        if not (self.mode == "reuse" and self.alive):
            super().reap()

    def close(self) -> None:
        if not self._connection.closed:
            self._connection.close()
            if self.mode == "reuse":
                with suppress(subprocess.TimeoutExpired):
                    self._process.wait(timeout=5)  # Time for the exit handlers of the user's libraries.
        _signal_group(self._process.pid, signal.SIGKILL)
        self._process.wait()


def _signal_group(leader: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)
