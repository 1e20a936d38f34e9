"""What a unit keeps from one attempt to the next, and how it hears that it must leave."""

import os
import signal
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from tuneline.credentials import secret_values
from tuneline.layout import RunFolder
from tuneline.outcomes import Outcome, Reason, State
from tuneline.records import Attempt, Run, Task
from tuneline.runtime.child import startup
from tuneline.runtime.device_check import DeviceCheck
from tuneline.runtime.execution import Execution
from tuneline.runtime.launcher import Launcher
from tuneline.runtime.mirrors import CACHE_INTERVAL, CompilationCache, saving
from tuneline.runtime.supervision import Interrupt, Stop

PREEMPTION_GRACE = 20.0  # Of the 30 s that a pod gets; the rest is for uploading the checkpoint.
GKE_SPOT_GRACE = 10.0  # Of the 15 s that a pod gets there, whatever it asks for.
_PATHS_TO_DROP = "JAX_HLO_SOURCE_FILE_CANONICALIZATION_REGEX"


class Executor:
    """Runs attempts one after another. As a context manager it owns SIGTERM and SIGINT.

    `once` says that there will be a single attempt, so a fork server would gain nothing. `echo` copies the
    log to standard output, for `kubectl logs` and Katib's collector. `ring` wakes the driver.
    """

    def __init__(
        self,
        folder: RunFolder,
        run: Run,
        *,
        once: bool = True,
        echo: bool = True,
        ring: Callable[[], None] = lambda: None,
    ) -> None:
        self.folder, self.run = folder, run
        self.terminating = False
        self._echo, self._ring = echo, ring
        self._scratch = tempfile.TemporaryDirectory(
            prefix="tuneline-", dir=os.environ.get("TUNELINE_SCRATCH"), ignore_cleanup_errors=True
        )
        scratch = Path(self._scratch.name)

        env = os.environ | {"PYTHONUNBUFFERED": "1"} | secret_values() | run.options.env
        if (hook := os.environ.get("TUNELINE_SITE")) and "PYTHONPATH" in run.options.env:
            env["PYTHONPATH"] += os.pathsep + hook  # It leads to tuneline and the requirements.
        # A bare `python3` in a command is then the interpreter that has tuneline and the user's packages.
        env["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), env.get("PATH", os.defpath)])
        self._cache = None
        if run.count != 1 and run.options.hosts == 1 and "JAX_COMPILATION_CACHE_DIR" not in env:
            self._cache = CompilationCache(folder.store, folder.cache_prefix, scratch / "cache")
            env = self._cache.env | env
        if run.options.hosts > 1:
            # Each host has the code in a folder of its own. Source paths are part of a compiled program,
            # and JAX 0.12 waits for ever in a collective between programs that differ.
            env[_PATHS_TO_DROP] = "|".join(filter(None, [r".*/tuneline-\w+/code/", env.get(_PATHS_TO_DROP)]))
        self._device = DeviceCheck(run, env, scratch) if DeviceCheck.applies_to(run) else None
        if self._device:
            env |= self._device.env
        if self._device or run.options.hosts > 1:
            env |= startup.site_env(scratch / "site", env)
        self._launcher = Launcher(folder, run, scratch, env, once=once)
        self._background = ExitStack()

    def __enter__(self) -> Self:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: setattr(self, "terminating", True))
        if self._cache:
            self._background.enter_context(saving([self._cache], CACHE_INTERVAL))
        return self

    def __exit__(self, *_: object) -> None:
        self._background.close()
        self._launcher.close()
        self._scratch.cleanup()

    def open(self, tasks: Sequence[Task]) -> Execution:
        return Execution(
            self.folder,
            self.run,
            tasks,
            self._launcher,
            Path(self._scratch.name),
            echo=self._echo,
            ring=self._ring,
        )

    def execute(self, tasks: Sequence[Task]) -> list[Attempt]:
        """Run a task, or a pack of them, and commit the result."""
        if self._cache:
            self._cache.pull()
        with self.open(tasks) as execution:
            stop = self.preemption()
            outcome = stop.outcome if stop else self.attempt(execution, self.preemption)
            if self._cache:
                self._cache.push(whole=outcome.exit_code in (0, 1))
            return execution.commit(outcome)

    def attempt(
        self, execution: Execution, interrupt: Interrupt, env: Mapping[str, str] | None = None
    ) -> Outcome:
        """Run one child, unless it cannot use the accelerator."""
        return self._device.run(execution, interrupt, env) if self._device else execution.run(interrupt, env)

    def preemption(self) -> Stop | None:
        """The stop that a SIGTERM calls for, once there has been one."""
        if not self.terminating:
            return None
        outcome = Outcome(State.FAILED, Reason.PREEMPTED, "It was told to stop (SIGTERM).")
        cancelled = self.folder.store.exists(self.folder.cancel_key)
        return Stop(outcome) if cancelled else Stop(outcome, grace(self.run))


def grace(run: Run) -> float:
    """How long a task that is pre-empted has to save."""
    on_gke = run.settings.backend == "kubernetes" and run.settings.provider == "gke"
    return GKE_SPOT_GRACE if on_gke and run.options.spot else PREEMPTION_GRACE
