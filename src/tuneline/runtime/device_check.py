"""The runner's side of making sure that a task uses the accelerator that it asked a cluster for."""

import json
from collections.abc import Mapping
from pathlib import Path

from tuneline.accelerators import parse_accelerator
from tuneline.outcomes import Outcome, Reason, State
from tuneline.records import Run
from tuneline.runtime.child import nvidia_driver
from tuneline.runtime.child.device_guard import REFUSED, Device
from tuneline.runtime.execution import Execution
from tuneline.runtime.supervision import Interrupt, Stop


class DeviceCheck:
    """Asks the driver once. `env` is what children need, to find it and to have their frameworks judged."""

    def __init__(self, run: Run, env: Mapping[str, str], scratch: Path) -> None:
        accelerator = parse_accelerator(run.options.accelerator)
        self._notes = scratch / "device.jsonl"
        self._fault: Outcome | None = None
        self.env = nvidia_driver.search_paths(env) if accelerator.kind == "gpu" else {}
        if not run.settings.check_accelerator:
            return
        device = Device(accelerator.name, accelerator.kind, notes=str(self._notes))
        if accelerator.kind == "gpu":
            try:
                cuda = nvidia_driver.cuda_version(accelerator.count, {**env, **self.env})
                device = device._replace(cuda=cuda)
            except nvidia_driver.DriverFault as fault:
                self._fault = _refused(device.refusal(str(fault)))
        self.env |= device.env

    @staticmethod
    def applies_to(run: Run) -> bool:
        """Locally a missing GPU gets a notice instead. With Pathways the code runs away from its TPUs."""
        on_device = parse_accelerator(run.options.accelerator).kind != "cpu" and not run.options.pathways
        return on_device and run.settings.backend == "kubernetes"

    def run(self, execution: Execution, interrupt: Interrupt, env: Mapping[str, str] | None) -> Outcome:
        """`execution.run`, ended as soon as any of the task's processes is refused."""
        if self._fault:
            execution.take(f"[tuneline] {self._fault.message}\n".encode())
            return self._fault
        self._notes.write_text("")
        outcome = execution.run(lambda: self._stop() or interrupt(), env)
        execution.recorder.warnings += dict.fromkeys(self._messages(refused=False))
        if stop := self._stop():
            execution.traceback = None
            return stop.outcome
        return outcome

    def _stop(self) -> Stop | None:
        return next((Stop(_refused(message), grace=0) for message in self._messages(refused=True)), None)

    def _messages(self, *, refused: bool) -> list[str]:
        *whole_lines, _ = self._notes.read_text().split("\n")
        return [message for fatal, message in map(json.loads, whole_lines) if fatal == refused]


def _refused(message: str) -> Outcome:
    return Outcome(State.FAILED, Reason.NO_ACCELERATOR, message, REFUSED)
