"""The process in which one pipeline runs. It leads a process group that holds the steps."""

import json
import os
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from tuneline.kubeflow.compile.pipeline_spec import Node, Spec
from tuneline.kubeflow.local.graph import Run, StepFailed


def main(folder: Path, placeholders: dict[str, str], settings: list[str]) -> None:
    """Write `outputs.json`, or exit with the name of the attempt that failed.

    `settings` names their variables. Those that were compiled in are a pod's, and give way to this process's.
    """
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # A background shell job would hand down "ignore".
    threading.Thread(target=_follow_client, args=(os.dup(0),), daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    spec = Spec((folder / "pipeline.yaml").read_text(encoding="utf-8"))
    for container in spec.steps().values():
        container["env"] = [each for each in container.get("env", []) if each["name"] not in settings]
    parameters = json.loads((folder / "parameters.json").read_text())
    try:
        outputs = Run(spec, folder, placeholders).outputs(parameters)
    except StepFailed as failure:
        sys.exit(str(failure))
    artifacts = spec.pipeline["root"].get("outputDefinitions", {}).get("artifacts", {})
    for name, value in outputs.items():
        if name in artifacts:
            shown = [_shown(record) for record in value]
            outputs[name] = shown if artifacts[name].get("isArtifactList") else shown[0]
        elif name in ("params", "scores") and isinstance(value, str) and value.startswith("{"):
            with suppress(ValueError):
                outputs[name] = json.loads(value)
    (folder / "outputs.json").write_text(json.dumps(outputs))


def _follow_client(pipe: int) -> None:
    """When the client lets go or dies, interrupt the steps, and die before another can start."""
    os.read(pipe, 1)
    os.killpg(0, signal.SIGINT)


def _shown(artifact: Node) -> Any:
    return artifact["metadata" if artifact["type"].get("schemaTitle") == "system.Metrics" else "uri"]


if __name__ == "__main__":
    main(Path(sys.argv[1]), json.loads(sys.argv[2]), sys.argv[3:])
