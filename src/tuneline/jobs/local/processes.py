"""Finding and ending local processes by a mark in their environment, which every descendant inherits."""

import os
import time
from contextlib import suppress

import psutil

MARK = "TUNELINE_PROCESS"


def marked(prefix: str) -> list[tuple[psutil.Process, dict[str, str]]]:
    """The live processes whose mark starts with `prefix`, each with its environment."""
    found = []
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            env = process.environ()
            if env.get(MARK, "").startswith(prefix) and pid != os.getpid() and is_alive(process):
                found.append((process, env))
    return found


def kill_marked(prefix: str) -> None:
    """Kill them, and any that they start meanwhile."""
    deadline = time.monotonic() + 10  # One that is stuck in the kernel dies when it comes out.
    while (found := marked(prefix)) and time.monotonic() < deadline:
        for process, _ in found:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.01)


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
