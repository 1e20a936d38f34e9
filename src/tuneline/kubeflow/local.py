"""Run a compiled pipeline on this machine through `kfp.local`, with each step's log kept and shown."""

import json
import logging
import os
import re
import secrets
import signal
import subprocess
import sys
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from tuneline.errors import InputError, TunelineError
from tuneline.kubeflow.configuration import SETTING_VARIABLES
from tuneline.kubeflow.spec import RUN_ID, STEP_NAME, Spec
from tuneline.settings import Settings
from tuneline.text import redact

__all__ = ["run_local"]

_GRACE_SECONDS = 90
_LONGEST_LINE = 1 << 16
_EXECUTOR_LINE = re.compile(
    r"\[KFP Executor .* INFO\]: (Looking for|Loading KFP|Got exec|Wrote exec|Did not write)"
)
# Runs a step with its output in a file, and marks it until it has succeeded.
_WRAPPER = (
    'log="$TUNELINE_STEP_LOGS/$0"; : >"$log.unfinished"; "$@" >>"$log.log" 2>&1 && rm -f "$log.unfinished"'
)


def run_local(spec_yaml: str, parameters: dict[str, Any], settings: Settings) -> dict[str, Any]:
    """Run a pipeline with prepared parameters and return its outputs; an artifact is given as its path.

    Steps' logs go to standard error. If this process is interrupted or killed, the steps are interrupted too.
    """
    spec = Spec(spec_yaml)
    _adapt(spec)
    run_id = f"{spec.name}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}"
    home = Path(Settings().store if "://" in settings.store else settings.store)
    folder = home.absolute() / "pipelines" / run_id
    (folder / "logs").mkdir(parents=True)
    (folder / "pipeline.yaml").write_text(spec.to_yaml().replace(RUN_ID, run_id), encoding="utf-8")
    (folder / "parameters.json").write_text(json.dumps(parameters))

    # The settings are already resolved, so no tuneline.toml may add to them.
    own = SETTING_VARIABLES | {"TUNELINE_PROFILE"}
    env = {name: value for name, value in os.environ.items() if name not in own} | settings.to_env()
    env |= {"TUNELINE_CONFIG": os.devnull, "PYTHONUNBUFFERED": "1"}
    env |= {"TUNELINE_PYTHON": sys.executable, "TUNELINE_STEP_LOGS": str(folder / "logs")}
    logs = _Logs(folder / "logs")
    command = [sys.executable, "-P", "-m", "tuneline.kubeflow.local_runner", str(folder)]
    with (folder / "kfp.log").open("wb") as output:
        runner = subprocess.Popen(
            command, env=env, stdin=subprocess.PIPE, stdout=output, stderr=output, start_new_session=True
        )
    try:
        while runner.poll() is None:
            logs.relay()
            time.sleep(0.1)
    finally:
        _stop(runner)
        logs.relay(final=True)
    if runner.returncode:
        raise TunelineError(
            f"The pipeline {spec.name} failed{logs.blame(folder / 'kfp.log')}", reason="PipelineFailed"
        )
    outputs: dict[str, Any] = json.loads((folder / "outputs.json").read_text())
    return outputs


def _adapt(spec: Spec) -> None:
    """Have every step run in this interpreter and with this process's settings, installing nothing."""
    ours = spec.steps()
    for label, executor in spec.executors.items():
        if (container := executor.get("container")) is None:
            continue
        name, command = label.removeprefix("exec-"), container.get("command", [])
        start = next((i for i, part in enumerate(command) if "ephemeral_component.py" in part), None)
        if start is None:
            raise InputError(f"The step {name} is a container, which needs a KFP server. Set kfp_host.")
        installs = re.findall(r"pip install[^&]*", " ".join(command[:start]))
        if any("'kfp==" not in install for install in installs):
            logging.getLogger("tuneline").warning(
                "The step %s runs in this Python environment: its packages_to_install are not installed.",
                name,
            )
        script = command[start].replace("python3 -m", '"$TUNELINE_PYTHON" -m')
        container["command"] = ["sh", "-c", _WRAPPER, STEP_NAME, "sh", "-ec", script, *command[start + 1 :]]
        if label in ours:
            container["env"] = [
                entry for entry in container.get("env", []) if entry["name"] not in SETTING_VARIABLES
            ]


def _stop(runner: "subprocess.Popen[bytes]") -> None:
    """Closing its input has the runner interrupt the steps. Wait while they cancel their work."""
    if runner.stdin:
        runner.stdin.close()
    deadline = time.monotonic() + _GRACE_SECONDS
    try:
        while runner.poll() is None or _group_lives(runner.pid):
            if time.monotonic() > deadline or runner.returncode == 0:
                return
            time.sleep(0.1)
    finally:
        if runner.returncode != 0:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(runner.pid, signal.SIGKILL)
        runner.wait()


def _group_lives(group: int) -> bool:
    for process in psutil.process_iter():
        with suppress(OSError, psutil.Error):
            if os.getpgid(process.pid) == group and process.status() != psutil.STATUS_ZOMBIE:
                return True
    return False


class _Logs:
    """Copies what steps write to standard error, without the lines of KFP's executor."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._offsets: dict[str, int] = {}
        self._tails: dict[str, deque[str]] = {}
        self._in_dump: set[str] = set()

    def relay(self, final: bool = False) -> None:
        for path in sorted(self._folder.glob("*.log"), key=lambda path: path.stat().st_mtime):
            step = path.stem
            if step not in self._offsets:
                self._offsets[step], self._tails[step] = 0, deque(maxlen=20)
                print(f"[{step}] started", file=sys.stderr)
            with path.open("rb") as file:
                file.seek(self._offsets[step])
                while line := file.readline(_LONGEST_LINE):
                    if not (final or line.endswith(b"\n") or len(line) == _LONGEST_LINE):
                        break
                    self._offsets[step] += len(line)
                    self._show(step, line.decode(errors="replace").rstrip())

    def blame(self, runner_log: Path) -> str:
        """The end of a sentence that names the step that failed, and quotes its last lines."""
        for marker in sorted(self._folder.glob("*.unfinished")):
            tail = (
                "\n".join(self._tails.get(marker.stem, []))
                or "It printed nothing, so it was probably killed."
            )
            _, said, message = f"\n{tail}".rpartition("\ntuneline: ")
            cause = message if said else tail
            return f" at the step {marker.stem}: {cause}\nIts log: {marker.with_suffix('.log')}"
        last = runner_log.read_text(errors="replace").strip().rpartition("\n")[2]
        return f" between its steps: {last or 'its runner was killed'}\nKFP's log: {runner_log}"

    def _show(self, step: str, line: str) -> None:
        if step in self._in_dump:
            if line == "}":
                self._in_dump.remove(step)
        elif _EXECUTOR_LINE.match(line):
            if line.endswith("Got executor_input:"):
                self._in_dump.add(step)
        else:
            line = redact(line)
            self._tails[step].append(line)
            print(f"[{step}] {line}", file=sys.stderr)
