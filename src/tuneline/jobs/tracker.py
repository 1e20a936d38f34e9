"""The seam between a handle and whatever carries its run out: tuneline's driver, or Katib."""

from collections.abc import Generator, Iterator
from typing import Any, Protocol

from tuneline.records import Reopening, RunStatus, TaskStatus


class Tracker(Protocol):
    """Follows one run. Any number of processes may track the same run at once."""

    def check(self) -> list[str]:
        """Refuse what cannot work, before anything is stored. Returns notices for the user."""

    def preview(self) -> list[dict[str, Any]]:
        """The objects that would be sent to the cluster, for a dry run."""

    def check_resume(self, reopening: Reopening) -> Reopening | None:
        """Complete the record of a resume, which the run has had applied. None if no trial would run."""

    def start(self, lease: float | None) -> None:
        """Start the stored run, or take it up again if it has lapsed or been resumed.

        With a lease, it stops unless `renew` is called.
        """

    def status(self) -> RunStatus:
        """The state now. A final one comes from the store alone."""

    def updates(self) -> Generator[RunStatus, None, None]:
        """Yield the status at each change and at least every second, ending with a final one."""

    def log(self, task: TaskStatus) -> Iterator[str]:
        """The pieces of a task's log that this tracker has not yielded yet."""

    def renew(self, lease: float) -> None:
        """Let the work go on for another `lease` seconds."""

    def cancel(self) -> None:
        """Ask the work to stop, keeping what has finished. `updates` tells when it has."""

    def clean(self) -> None:
        """Remove all that the run has outside the store."""
