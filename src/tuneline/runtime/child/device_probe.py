"""The task that `doctor --accelerator` runs: a small sum on the device, with each framework that is there."""

import importlib.util
import json
import os
import subprocess
import sys

from tuneline.runtime.child.device_guard import VARIABLE, WAY_ROUND, Device

_JAX = "import jax; print((jax.numpy.ones(2) + 1).block_until_ready().device.device_kind)"
_TORCH = "import torch; (torch.ones(2, device='cuda') + 1).cpu(); print(torch.cuda.get_device_name())"
_TORCH_XLA = "import torch, torch_xla; (torch.ones(2, device='xla') + 1).cpu(); print(torch_xla.device())"


def try_frameworks() -> dict[str, tuple[bool, str]]:
    """For each: whether it computed there, and the device's name or else the cause."""
    device = Device(*json.loads(os.environ[VARIABLE]))._replace(notes="")  # A refusal ends only that try.
    found = {}
    for name, code in {"jax": _JAX, "torch": _TORCH if device.kind == "gpu" else _TORCH_XLA}.items():
        if importlib.util.find_spec(name):
            done = subprocess.run(
                [sys.executable, "-c", code], env=os.environ | device.env, capture_output=True, text=True
            )
            said = done.stderr if done.returncode else done.stdout
            last = said.strip().rpartition("\n")[2].removesuffix(f" {WAY_ROUND}")
            found[name] = (not done.returncode, last.rpartition("and cannot use it. ")[2])
    return found
