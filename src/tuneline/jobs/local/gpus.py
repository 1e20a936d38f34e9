"""Shares this machine's GPUs among the units of all runs, with one lock file for each."""

import fcntl
import os
import subprocess
from functools import cache
from pathlib import Path


@cache
def visible_gpus() -> list[str]:
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        return [
            gpu
            for entry in os.environ["CUDA_VISIBLE_DEVICES"].split(",")
            if (gpu := entry.strip()) not in ("", "-1")
        ]
    try:
        query = ["nvidia-smi", "--query-gpu=index", "--format=csv,noheader"]
        return subprocess.run(query, capture_output=True, text=True, timeout=30, check=True).stdout.split()
    except (OSError, subprocess.SubprocessError):
        return []


def try_lock(path: Path, kind: int = fcntl.LOCK_EX) -> int | None:
    """A descriptor that holds the lock until every process that has it ends; None if it is taken."""
    descriptor = os.open(path, os.O_RDONLY | os.O_CREAT, 0o644)
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


def claim_gpus(count: int, locks: Path) -> dict[str, int] | None:
    """Lock `count` GPUs, all or none. Returns each one's id and the descriptor that holds it."""
    held: dict[str, int] = {}
    for gpu in visible_gpus() if count else []:
        if len(held) < count and (lock := try_lock(locks / f"gpu-{gpu.replace('/', '-')}.lock")) is not None:
            held[gpu] = lock
    if len(held) == count:
        return held
    for lock in held.values():
        os.close(lock)
    return None
