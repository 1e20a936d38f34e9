"""Finds NVIDIA's driver, and asks it for the GPUs. It imports only the standard library."""

from __future__ import annotations

import ctypes
import os
import subprocess
import sys
from collections.abc import Mapping

GKE_FOLDER = "/usr/local/nvidia"  # GKE mounts the driver here, and tells the container nothing.
_PATIENCE_SECONDS = 300  # Eight cold GPUs can take minutes.
_NO_DEVICE = 100


class DriverFault(Exception):
    """Its text is the cause and the fix."""


def search_paths(env: Mapping[str, str]) -> dict[str, str]:
    """The variables that add GKE's driver, after whatever the image already names."""
    folders = {"LD_LIBRARY_PATH": f"{GKE_FOLDER}/lib64", "PATH": f"{GKE_FOLDER}/bin"}
    return {
        name: os.pathsep.join(filter(None, [env.get(name), folder]))
        for name, folder in folders.items()
        if os.path.isdir(folder) and folder not in env.get(name, "").split(os.pathsep)
    }


def cuda_version(count: int, env: Mapping[str, str]) -> int:
    """The newest major CUDA that the driver runs, once it has shown `count` GPUs to a process with `env`."""
    # In a process of its own: the loader reads LD_LIBRARY_PATH only once, and CUDA does not survive a fork.
    command = [sys.executable, "-I", "-S", __file__, str(count)]
    try:
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=_PATIENCE_SECONDS)
    except subprocess.TimeoutExpired:
        raise DriverFault("NVIDIA's driver does not answer. Have the node repaired.") from None
    if done.returncode:
        raise DriverFault(done.stderr.strip() or "NVIDIA's driver crashed. Have the node repaired.")
    return int(done.stdout.split()[-1])


def _ask(count: int) -> int:
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise DriverFault(
            f"The pod has no NVIDIA driver library ({error}). Install the driver on the node: on GKE, create "
            "the pool with gpu-driver-version=latest. Where NVIDIA's runtime is not the node's default, give "
            "the pod its runtimeClassName."
        ) from None
    found, version = ctypes.c_int(), ctypes.c_int()
    code = cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(found))
    if code not in (0, _NO_DEVICE):
        raise DriverFault(
            f"NVIDIA's driver does not start (CUDA error {code}). Take any stubs or compat folder out of the "
            "image's LD_LIBRARY_PATH, or have the node repaired."
        )
    if found.value < count:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        fix = "Check NVIDIA's device plugin on the node."
        if visible is not None:
            fix = f"CUDA_VISIBLE_DEVICES is {visible!r}: take it out of env and the image."
        raise DriverFault(f"NVIDIA's driver shows {found.value} of its {count} GPUs. {fix}")
    cuda.cuDriverGetVersion(ctypes.byref(version))
    return version.value // 1000


if __name__ == "__main__":
    try:
        print(_ask(int(sys.argv[1])))
    except DriverFault as fault:
        sys.exit(str(fault))
