"""The process in which `kfp.local` runs one pipeline. It leads a process group that holds the steps."""

import json
import os
import re
import signal
import sys
import threading
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

from tuneline.errors import import_extra

_CONDITION_FAULT = re.compile(r"Condition evaluation failed: (.*)")


def main(folder: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # A background shell job would hand down "ignore".
    threading.Thread(target=_follow_client, args=(os.dup(0),), daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    local = import_extra("kfp.local", "pipelines", "Running a pipeline")
    from kfp.components import load_component_from_file
    from kfp.local.pipeline_orchestrator import run_local_pipeline

    # KFP replaces "python3" with this in every argument, users' text and paths included.
    sys.executable = "python3"
    warnings.simplefilter("ignore", RuntimeWarning)  # About images, which are not used here.
    local.init(runner=local.SubprocessRunner(use_venv=False), pipeline_root=str(folder))
    spec = load_component_from_file(str(folder / "pipeline.yaml")).pipeline_spec
    outputs = run_local_pipeline(spec, json.loads((folder / "parameters.json").read_text()))
    if faults := _CONDITION_FAULT.findall((folder / "kfp.log").read_text(errors="replace")):
        sys.exit(f"kfp.local skipped a branch whose condition it could not decide: {faults[0]}")
    plain = {name: _plain(name, value) for name, value in outputs.items()}
    (folder / "outputs.json").write_text(json.dumps(plain))


def _follow_client(pipe: int) -> None:
    """When the client lets go or dies, interrupt the steps, and die before another can start."""
    os.read(pipe, 1)
    os.killpg(0, signal.SIGINT)


def _plain(name: str, value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(name, item) for item in value]
    if hasattr(value, "uri"):
        return dict(value.metadata) if value.schema_title == "system.Metrics" else value.uri
    if name in ("params", "scores") and isinstance(value, str):
        with suppress(ValueError):
            return json.loads(value)
    return value


if __name__ == "__main__":
    main(Path(sys.argv[1]))
