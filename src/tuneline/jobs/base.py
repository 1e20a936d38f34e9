"""The seam between the driver and the machines that run its units."""

from typing import Any, Protocol

from tuneline.outcomes import Outcome
from tuneline.records import Assignment

DRIVER_MODULE = "tuneline.driver"  # python -m DRIVER_MODULE RUN_ID
RUNNER_MODULE = "tuneline.runtime.runner"  # python -m RUNNER_MODULE RUN_ID UNIT


class Backend(Protocol):
    """Starts, stops and watches the processes of one run. Every method is safe to repeat.

    A unit is one runner on each of the run's hosts. Its name is `u<number>`, and it reads its work from the
    store. A fault that may pass raises `SetupError`, and the driver tries again. A unit that the machine took
    away fails with the reason `Preempted` or `Lost`, which costs no retry.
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

    def driver_state(self) -> Outcome | None:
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

    def units(self, wait: float) -> dict[str, Outcome]:
        """The run's units, after a change or `wait` seconds. One that was just started is among them."""
