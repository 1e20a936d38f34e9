"""Run a compiled pipeline on this machine, with each step's log kept and shown."""

import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import psutil

from tuneline.errors import TunelineError, import_extra
from tuneline.holds import hashes_in, hold, holding
from tuneline.kubeflow.compile.configuration import SETTING_VARIABLES
from tuneline.kubeflow.compile.pipeline_spec import RUN_ID, Spec
from tuneline.kubeflow.local.local_limits import check_local
from tuneline.kubeflow.local.step_logs import StepLogs
from tuneline.kubeflow.local.task_inputs import WORKSPACE
from tuneline.settings import Settings
from tuneline.store import Store

__all__ = ["new_run_id", "run_local"]

_RUNNER = "tuneline.kubeflow.local.local_runner"
_GRACE_SECONDS = 90


def new_run_id(pipeline: str) -> str:
    return f"{pipeline}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}"


@holding()
def run_local(
    spec_yaml: str, parameters: dict[str, Any], settings: Settings, due: float | None = None, run_id: str = ""
) -> dict[str, Any]:
    """Run a pipeline with prepared parameters and return its outputs; an artifact is given as its path.

    Steps' logs go to standard error. If this process is interrupted or killed, the steps are interrupted too.
    `due` is the time for which a schedule started the run.
    """
    spec = Spec(spec_yaml)
    check_local(spec, parameters)
    if not find_spec("kfp"):  # Only the steps use it, and it takes a second to import.
        import_extra("kfp", "pipelines", "Running a pipeline")
    run_id = run_id or new_run_id(spec.name)
    home = Path(Settings().store if "://" in settings.store else settings.store)
    folder = home.absolute() / "pipelines" / run_id
    hold(Store.open(settings), run_id, *hashes_in(spec_yaml + json.dumps(parameters)))
    logs = StepLogs(folder)
    (folder / "pipeline.yaml").write_text(spec_yaml, encoding="utf-8")
    (folder / "parameters.json").write_text(json.dumps(parameters))
    placeholders, workspace = _placeholders(run_id, due), folder / "workspace"
    if spec.platform.get("platforms", {}).get("kubernetes", {}).get("pipelineConfig", {}).get("workspace"):
        workspace.mkdir()
        placeholders[WORKSPACE] = str(workspace)

    # The settings are already resolved, so no tuneline.toml may add to them.
    own = SETTING_VARIABLES | {"TUNELINE_PROFILE"}
    env = {name: value for name, value in os.environ.items() if name not in own} | settings.to_env()
    env |= {"TUNELINE_CONFIG": os.devnull, "PYTHONUNBUFFERED": "1"} | settings.private_env()
    command = [sys.executable, "-P", "-m", _RUNNER, str(folder), json.dumps(placeholders), *sorted(own)]
    with (runner_log := folder / "runner.log").open("wb") as output:
        runner = subprocess.Popen(
            command, env=env, stdin=subprocess.PIPE, stdout=output, stderr=output, start_new_session=True
        )
    try:
        while runner.poll() is None:
            logs.relay()
            time.sleep(0.1)
    finally:
        _stop(runner)
        logs.close()
        shutil.rmtree(workspace, ignore_errors=True)  # A server deletes its volume too.
    if runner.returncode:
        last = runner_log.read_text(errors="replace").strip().rpartition("\n")[2]
        failure = logs.failure(last) or f"between its steps: {last}\nSee {runner_log}"
        raise TunelineError(f"The pipeline {spec.name} failed {failure}", reason="PipelineFailed")
    outputs: dict[str, Any] = json.loads((folder / "outputs.json").read_text())
    # Jobs have their data in the store. Without this, each tick of a schedule would leave another copy.
    for copy in folder.glob("steps/load-dataset*/dataset"):
        if json.dumps(str(copy)) not in json.dumps(outputs):
            shutil.rmtree(copy, ignore_errors=True)
    return outputs


def _placeholders(run_id: str, due: float | None) -> dict[str, str]:
    now = time.time()
    created, scheduled = (
        time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(each)) for each in (now, due or now)
    )
    return {
        RUN_ID: run_id,
        "{{$.pipeline_job_name}}": run_id,
        "{{$.pipeline_job_resource_name}}": run_id,
        "{{$.pipeline_job_create_time_utc}}": created,
        "{{$.pipeline_job_schedule_time_utc}}": scheduled,
    }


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
