"""The driver's end of a tracker."""

import os
import subprocess
import sys
import tempfile
from contextlib import suppress

from tuneline.credentials import masked
from tuneline.records import Run, RunStatus, State

_LAST_SECONDS = 600
_CANCELLED_SECONDS = 60
_DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}
# Repeating a request whose reply was lost would make a run twice. A background write could be lost.
_FIXED = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_ENABLE_ASYNC_LOGGING": "false"}


class Relay:
    """See `Observer`."""

    def __init__(self, run: Run, tracker: str) -> None:
        self._tracker, self._log = tracker, tempfile.TemporaryFile()  # noqa: SIM115 - it lasts as the driver does
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "tuneline.trackers.copying", run.id, tracker],
            env=_DEFAULTS
            | os.environ
            | run.tracker_variables
            | _FIXED
            | {"TUNELINE_CONFIG": os.devnull, "TUNELINE_PROFILE": ""},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=self._log,
        )

    def see(self, status: RunStatus) -> None:
        """The process reads the store itself."""

    def close(self, status: RunStatus) -> None:
        process, cause = self._process, "It was too slow."
        with suppress(OSError):
            if process.stdin:
                process.stdin.write(status.to_bytes() + b"\n")
                process.stdin.flush()
        try:
            if process.wait(_CANCELLED_SECONDS if status.state is State.CANCELLED else _LAST_SECONDS) == 0:
                return
            self._log.seek(0)
            cause = self._log.read().decode(errors="replace").strip().rpartition("\n")[2][:300]
        except subprocess.TimeoutExpired:
            process.kill()
        status.warnings.append(
            f"The tracker {self._tracker} does not have all of this search. {masked(cause)}"
        )
