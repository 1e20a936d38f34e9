"""Ends a task whose JAX or torch is about to compute on the CPU in place of its accelerator.

It runs inside the task's own Pythons and judges only what they use, since an image often has a CPU-only
framework beside the one that trains. Where both are loaded it cannot tell which trains, and warns.
"""

from __future__ import annotations

import importlib.util
import json
import os
import sys
from typing import Any, NamedTuple

from .import_hooks import after_import  # Relative, since `startup` copies both.

VARIABLE = "TUNELINE_DEVICE"
REFUSED = 78  # EX_CONFIG
WAY_ROUND = "To run without this check, set check_accelerator = false."

_JAX_PLUGINS = {"gpu": "jax_plugins", "tpu": "libtpu"}
# What else can drive each kind. Their builds are not judged.
_OTHERS = {
    "gpu": (
        *("tensorflow", "xgboost", "lightgbm", "catboost", "cupy", "cudf", "cuml", "onnxruntime"),
        *("tensorrt", "paddle", "mxnet", "pycuda", "numba.cuda", "warp", "ctranslate2", "llama_cpp"),
    ),
    "tpu": ("tensorflow",),
}


class Device(NamedTuple):
    """What the task asked for."""

    name: str
    kind: str
    cuda: int = 0  # The newest major version that the driver runs.
    notes: str = ""  # A file for the runner, with a line `[refused, message]` for each finding.

    @property
    def env(self) -> dict[str, str]:
        return {VARIABLE: json.dumps(self)}

    def refusal(self, cause: str) -> str:
        return f"It asked for {self.name}, and cannot use it. {cause} {WAY_ROUND}"


def install() -> None:
    if text := os.environ.get(VARIABLE):
        guard = _Guard(Device(*json.loads(text)))
        after_import("jax._src.xla_bridge", guard.watch_jax)
        after_import("torch", guard.watch_torch)


def jax_fault(device: Device, platforms: list[str]) -> str | None:
    """Why a JAX that has started with these platforms lacks the device."""
    if set(platforms) - {"cpu", "interpreter"}:
        return None
    jax = sys.modules["jax"]
    if chosen := jax.config.jax_platforms:
        return f"JAX_PLATFORMS is {chosen!r}. Take it out of the code, env and the image."
    extra = "tpu" if device.kind == "tpu" else f"cuda{min(max(device.cuda, 12), 13)}"
    fix = f'Add "jax[{extra}]=={jax.__version__}" to requirements, or use an image that has it.'
    if _installed(_JAX_PLUGINS[device.kind]):
        errors = " ".join(sys.modules["jax._src.xla_bridge"]._backend_errors.values())
        return f"JAX's {device.kind.upper()} plugin did not start: {errors or 'its log says why'}. {fix}"
    return f"JAX {jax.__version__} is a build for the CPU only. {fix}"


def torch_fault(device: Device) -> str | None:
    """Why the loaded torch lacks the device. It asks no driver, which would break a later fork."""
    torch = sys.modules["torch"]
    if device.kind == "tpu":
        found = _installed("torch_xla") or _installed("torch_tpu") or _installed("torchax")
        return None if found else 'torch has no TPU support by itself. Add "torch_xla[tpu]" to requirements.'
    fix = f"Use an image whose torch is built for CUDA {device.cuda}, or name such a build in requirements."
    if not torch.version.cuda:
        return f"torch {torch.__version__} is a build without CUDA. {fix}"
    if int(torch.version.cuda.split(".")[0]) > device.cuda:
        return f"torch is built for CUDA {torch.version.cuda}, which the node's driver is too old for. {fix}"
    return None


class _Guard:
    def __init__(self, device: Device) -> None:
        self._device = device

    def watch_jax(self) -> None:
        """Libraries import JAX without using it, so it is judged when it first looks for devices."""
        bridge: Any = sys.modules["jax._src.xla_bridge"]
        start = bridge.backends

        def start_and_judge() -> Any:
            backends = start()
            if bridge.backends is start_and_judge:
                bridge.backends = start
                self._judge_jax(list(backends))
            return backends

        bridge.backends = start_and_judge

    def watch_torch(self) -> None:
        """It is judged at once if nothing else could use the device, and otherwise when a model runs."""
        if not (fault := torch_fault(self._device)):
            return
        others = [_JAX_PLUGINS[self._device.kind], *_OTHERS[self._device.kind]]
        if not any(_installed(name.partition(".")[0]) for name in others):
            self._refuse(fault)

        def judge(module: Any, _: object) -> None:
            if next(module.parameters(), None) is not None:  # A data loader's transforms have none.
                hook.remove()
                jax = ["JAX"] * ("jax" in sys.modules and _installed(others[0]))
                self._refuse_unless(jax + self._loaded(), "torch", fault)

        hook = sys.modules["torch"].nn.modules.module.register_module_forward_pre_hook(judge)

    def _judge_jax(self, platforms: list[str]) -> None:
        if not (fault := jax_fault(self._device, platforms)) or _is_a_loaders_worker():
            return
        torch = "torch" in sys.modules and not torch_fault(self._device)
        if torch and sys.modules["torch"].cuda.is_initialized():
            return
        if "keras.src.backend.jax" in sys.modules:
            self._refuse(f"Keras computes with JAX. {fault}")
        if "torch" not in sys.modules and _installed("torch"):
            fault += " If torch does the training, import it before JAX first computes."
        self._refuse_unless(["torch"] * torch + self._loaded(), "JAX", fault)

    def _loaded(self) -> list[str]:
        return [name for name in _OTHERS[self._device.kind] if name in sys.modules]

    def _refuse_unless(self, others: list[str], framework: str, fault: str) -> None:
        if not others:
            self._refuse(fault)
        users = " or ".join(others)
        self._note(f"{framework} computes on the CPU, so only {users} can use {self._device.name}. {fault}")

    def _refuse(self, fault: str) -> None:
        self._note(self._device.refusal(fault), refused=True)
        os._exit(REFUSED)  # Not an exception, which a fallback to the CPU would catch.

    def _note(self, message: str, refused: bool = False) -> None:
        sys.stdout.flush()
        os.write(2, f"[tuneline] {message}\n".encode())
        if self._device.notes:
            with open(self._device.notes, "a", encoding="utf-8") as notes:
                notes.write(json.dumps([refused, message]) + "\n")


def _installed(name: str) -> bool:
    return name in sys.modules or importlib.util.find_spec(name) is not None


def _is_a_loaders_worker() -> bool:
    """Whether this is a subprocess that was told to leave the device to its parent."""
    processes = sys.modules.get("multiprocessing")
    told = sys.modules["jax"].config.jax_platforms or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return bool(told and processes and processes.parent_process())
