"""tuneline's check that this step can use its accelerator. It unpacks the check, and becomes the step."""

import base64
import json
import os
import runpy
import sys
import tempfile
import zlib
from pathlib import Path


def main(packed: str, *command: str) -> None:
    if "KFP_POD_NAME" in os.environ:  # Otherwise it runs on a laptop, where the CPU will do.
        _prepare(**json.loads(zlib.decompress(base64.b64decode(packed))))
    os.execvp(command[0], command)


def _prepare(files: "dict[str, str]", name: str, kind: str, count: int, refusal: "str | None") -> None:
    folder, cuda = tempfile.mkdtemp(), 0
    for path, text in files.items():
        Path(folder, path).parent.mkdir(exist_ok=True)
        Path(folder, path).write_text(text, "utf-8")
    if kind == "gpu":
        driver = runpy.run_path(f"{folder}/sitecustomize/nvidia_driver.py")
        os.environ.update(driver["search_paths"](os.environ))
        try:
            cuda = driver["cuda_version"](count, os.environ) if refusal else 0
        except driver["DriverFault"] as fault:
            sys.exit(str(refusal).format(fault))
    if refusal:
        os.environ["TUNELINE_DEVICE"] = json.dumps([name, kind, cuda])
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")]))


if __name__ == "__main__":
    main(*sys.argv[1:])
