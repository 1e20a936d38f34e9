"""A check returns what it found, or raises a `Caution` or a `TunelineError`."""

from dataclasses import dataclass
from typing import Literal

ROLE = "Print the Role with: tuneline init --print-rbac"
# Why a pod may be waiting although nothing is wrong. These count only once the time is up.
MAY_PASS = (
    None,
    "Unschedulable",
    "FailedMount",
    "FailedAttachVolume",
    "FailedCreatePodSandBox",
    "CannotStart",
)


@dataclass(frozen=True)
class Check:
    name: str
    state: Literal["ok", "warning", "failed", "skipped"]
    message: str


class Caution(Exception):
    """Most work is possible, but not all."""


def vital(rights: list[str]) -> list[str]:
    """Without events, a stall is diagnosed by a dry run. A ConfigMap only spares pods a download."""
    return [right for right in rights if right not in ("list events", "create configmaps")]
