"""The seam between the driver and the machines that run its units."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any, Protocol

from tuneline.layout import RunFolder
from tuneline.records import Assignment, Run, State

DRIVER_MODULE = "tuneline.driver"  # python -m DRIVER_MODULE RUN_ID
RUNNER_MODULE = "tuneline.runtime.runner"  # python -m RUNNER_MODULE RUN_ID UNIT


@dataclass(frozen=True)
class UnitState:
    """`PENDING` with a reason is a stall that may heal; `FAILED` is one that cannot, or a crash.

    A unit that the machine took away fails with the reason `Preempted` or `Lost`, which costs no retry.
    """

    state: State
    reason: str | None = None
    message: str = ""
    exit_code: int | None = None


class Backend(Protocol):
    """Starts, stops and watches the processes of one run. Every method is safe to repeat.

    A unit is one runner on each of the run's hosts. Its name is `u<number>`, and it reads its work from the
    store. A fault that may pass raises `SetupError`, and the driver tries again.
    """

    tasks_per_unit: int | None
    """How many assignments a unit takes before it leaves; None for no limit."""

    # For clients.

    def check(self) -> list[str]:
        """Refuse what cannot work, before anything is stored. Returns notices for the user."""

    def preview(self) -> list[dict[str, Any]]:
        """The objects that the driver and its first unit would be, for a dry run. Contacts nothing."""

    def start_driver(self) -> None:
        """Start the run's driver unless it is alive."""

    def driver_state(self) -> UnitState | None:
        """How the driver is, or None if there is none. `FAILED` means that starting another is no use."""

    def driver_log(self) -> str:
        """The last words of a driver that died, if any are left."""

    def clean(self) -> None:
        """End the driver and every unit, and wait until they are gone."""

    # For the driver.

    def start(self, unit: str, first: Assignment) -> None:
        """Start a unit whose first assignment is in the store."""

    def wake(self, unit: str) -> None:
        """Tell a unit that it has another assignment, where that is faster than its own polling."""

    def stop(self, unit: str) -> None:
        """Warn a unit, end it and forget it. `units` lists it until nothing of it runs."""

    def units(self, wait: float) -> dict[str, UnitState]:
        """The run's units, after a change or `wait` seconds. One that was just started is among them."""


def open_backend(run: Run, folder: RunFolder) -> Backend:
    """Load the run's backend by name, since importing the Kubernetes client takes seconds."""
    module, name = {
        "local": ("tuneline.jobs.local.local_backend", "LocalBackend"),
        "kubernetes": ("tuneline.jobs.kubernetes.cluster_backend", "KubernetesBackend"),
    }[run.settings.backend]
    backend: Backend = getattr(import_module(module), name)(run, folder)
    return backend
