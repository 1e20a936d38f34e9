"""A runner on a node with a stand-in for NVIDIA's driver. JAX is real, and is a build for the CPU."""

import os
import shutil
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pod_tasks
import pytest
from helpers import write_files
from made import request_of

import tuneline
from tuneline import SetupError, State
from tuneline.accelerators import parse_accelerator
from tuneline.jobs.device_trial import try_accelerator, verdict
from tuneline.layout import RunFolder
from tuneline.records import Command, Run, Task, TaskInput
from tuneline.runtime.child import nvidia_driver
from tuneline.runtime.executor import Executor, grace
from tuneline.runtime.guarded_step import guarded

DRIVER = """
#include <stdlib.h>
int cuInit(int flags) { return getenv("CUDA_ERROR") ? atoi(getenv("CUDA_ERROR")) : 0; }
int cuDeviceGetCount(int *count) { *count = 2; return 0; }
int cuDriverGetVersion(int *version) { *version = 12040; return 0; }
"""
TORCH = """
from types import SimpleNamespace as Space
__version__, version, hooks = "2.9", Space(cuda={cuda!r}), []
cuda = Space(is_initialized=lambda: False)

def register(hook):
    hooks.append(hook)
    return Space(remove=hooks.clear)

nn = Space(modules=Space(module=Space(register_module_forward_pre_hook=register)))

def forward(*weights):
    for hook in list(hooks):
        hook(Space(parameters=lambda: iter(weights)), ())
"""


@pytest.fixture(scope="module")
def mounted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nvidia")
    (folder / "lib64").mkdir()
    compiler = shutil.which("cc") or pytest.skip("no C compiler to make the driver's stand-in")
    command = [compiler, "-shared", "-fPIC", "-xc", "-", "-o", folder / "lib64" / "libcuda.so.1"]
    subprocess.run(command, input=DRIVER, text=True, check=True)
    return folder


@pytest.fixture
def driver(mounted, monkeypatch):
    """It is where GKE puts it, which no variable names."""
    monkeypatch.setattr(nvidia_driver, "GKE_FOLDER", str(mounted))
    return mounted


@pytest.fixture
def attempt(workspace, monkeypatch):
    """Runs a script as a pod's runner would, with these packages installed."""
    monkeypatch.delenv("JAX_PLATFORMS")
    monkeypatch.setenv("PYTHONPATH", str(workspace / "site"))
    handlers = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)}

    def run(script, packages=None, **options):
        write_files({f"site/{name}/__init__.py": text for name, text in (packages or {}).items()})
        Path("train.py").write_text(textwrap.dedent(script))
        request = request_of(**{"backend": "kubernetes", "accelerator": "gpu-l4"} | options)
        work = Command(command=[sys.executable, str(workspace / "train.py")])
        run = request.run(Run, "job", kind="job", count=1, work=work)
        with Executor(RunFolder(request.store, run.id), run, echo=False) as executor:
            return executor.execute([Task(index=0, name="0", input=TaskInput())])[0]

    yield run
    for number, handler in handlers.items():
        signal.signal(number, handler)


def assert_refused(attempt, *words):
    assert (attempt.state, attempt.reason) == (State.FAILED, "NoAccelerator"), attempt.log_tail
    assert attempt.outcome.hopeless and "trained" not in attempt.log_tail
    for each in ("gpu-l4", "check_accelerator = false", *words):
        assert each in attempt.message


def torch(cuda):
    return {"torch": TORCH.format(cuda=cuda)}


@pytest.mark.skipif(bool(shutil.which("nvidia-smi")), reason="this machine has a driver")
def test_without_a_driver_nothing_starts_unless_the_check_is_off(attempt):
    assert_refused(attempt("print('trained')"), "no NVIDIA driver library", "gpu-driver-version")
    assert attempt("print('trained')", check_accelerator=False, store="other").state is State.SUCCEEDED


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"accelerator": "gpu-l4x4"}, "shows 2 of its 4 GPUs"),
        ({"env": {"CUDA_ERROR": "100", "CUDA_VISIBLE_DEVICES": ""}}, "CUDA_VISIBLE_DEVICES is ''"),
        ({"env": {"CUDA_ERROR": "803"}}, "CUDA error 803"),
    ],
)
def test_a_driver_that_lacks_the_gpus_is_explained(attempt, driver, options, words):
    assert_refused(attempt("print('trained')", **options), words)


def test_the_driver_is_found_after_the_images_libraries_whose_sitecustomize_runs(
    attempt, driver, monkeypatch
):
    monkeypatch.setenv("LD_LIBRARY_PATH", "/opt/image/lib")
    script = """
        import ctypes, os, sitecustomize
        ctypes.CDLL("libcuda.so.1")
        print(sitecustomize.OWNER, os.environ["LD_LIBRARY_PATH"])
    """
    done = attempt(script, {"sitecustomize": "OWNER = 'image'"})
    assert done.log_tail.split() == ["image", f"/opt/image/lib{os.pathsep}{driver}/lib64"]


def test_jax_for_the_cpu_is_refused_although_the_code_would_carry_on(attempt, driver):
    script = """
        import jax
        try:
            jax.numpy.ones(2)
        except BaseException:
            pass
        print("trained")
    """
    assert_refused(attempt(script, torch("12.8")), "CPU only", '"jax[cuda12]==')


def test_jax_for_the_cpu_beside_a_torch_that_trains_gets_only_a_warning_and_only_if_it_computes(
    attempt, driver
):
    script = """
        import jax, torch
        torch.forward(1.0)
        print("trained", flush=True)
        jax.numpy.ones(2)
    """
    done = attempt(script, torch("12.8"))
    assert done.state is State.SUCCEEDED and done.log_tail.startswith("trained\n[tuneline]")
    (warning,) = done.warnings
    assert "JAX computes on the CPU, so only torch can use gpu-l4" in warning


@pytest.mark.parametrize(("cuda", "words"), [(None, "without CUDA"), ("13.0", "driver is too old")])
def test_an_unfit_torch_is_refused_even_in_a_subprocess(attempt, driver, cuda, words):
    script = """
        import signal, subprocess, sys
        subprocess.run([sys.executable, "-c", "import torch; print('trained')"])
        signal.pause()
    """
    assert_refused(attempt(script, torch(cuda)), words, "CUDA 12")


def test_torch_for_the_cpu_may_load_data_for_another_library_but_not_run_the_model(attempt, driver):
    packages = torch(None) | {"cupy": ""}
    done = attempt("import torch; torch.forward(); import cupy", packages)
    assert (done.state, done.warnings) == (State.SUCCEEDED, [])
    assert_refused(
        attempt("import torch; torch.forward(1.0); print('trained')", store="other"), "without CUDA"
    )


def test_a_pipeline_step_of_the_users_own_is_checked_in_its_pod_only(driver, workspace):
    write_files({"site/torch/__init__.py": TORCH.format(cuda=None)})
    step = [sys.executable, "-c", "import sys, torch; print(sys.argv[1:])", "a b"]

    def start(name="gpu-l4", check=True, **env):
        env |= {"PYTHONPATH": str(workspace / "site"), "LD_LIBRARY_PATH": str(driver / "lib64")}
        command = guarded(step, parse_accelerator(name), check=check)
        done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True)
        return done.stderr if done.returncode else done.stdout

    assert start() == start(check=False, KFP_POD_NAME="step") == "['a b']\n"
    assert "torch 2.9 is a build without CUDA" in start(KFP_POD_NAME="step")
    assert start("gpu-l4x4", KFP_POD_NAME="step").startswith(
        "It asked for gpu-l4x4, and cannot use it. NVIDIA"
    )


def test_doctor_fails_only_if_no_framework_can_use_the_device():
    jax, torch = {"jax": (False, "JAX is for the CPU.")}, {"torch": (True, "NVIDIA L4")}
    assert verdict("gpu-l4", torch) == ("ok", "torch computes on NVIDIA L4.")
    assert verdict("gpu-l4", jax | torch)[0] == verdict("gpu-l4", {})[0] == "warning"
    with pytest.raises(SetupError, match=r"jax cannot use gpu-l4\. JAX is for the CPU"):
        verdict("gpu-l4", jax)


def test_a_save_on_gkes_spot_nodes_ends_within_their_15_seconds():
    def seconds(**options):
        work = Command(command=["true"])
        return grace(request_of(backend="kubernetes", **options).run(Run, "job", kind="job", work=work))

    assert seconds(accelerator="gpu-l4:spot") == seconds(spot=True) == 10
    assert seconds() == seconds(spot=True, provider="eks") == 20


@pytest.mark.cluster
def test_on_a_node_that_only_claims_a_gpu_a_task_fails_once_and_doctor_says_why(kubernetes, node):
    node.capacity({"nvidia.com/gpu": "8"})
    node.label({"example.com/gpu": "rtx-a6000"})
    options = {"accelerator": "gpu-anyx2", "node_selector": {"example.com/gpu": "rtx-a6000"}}
    job = tuneline.run(pod_tasks.bowl, check_accelerator=True, retries=2, **options).run_async(5)

    with pytest.raises(SetupError, match=r"gpu-any, and cannot use it\. The pod has no NVIDIA driver"):
        try_accelerator("gpu-any", 300)
    (task,) = job.wait().tasks
    assert (task.state, task.reason, task.attempts) == (State.FAILED, "NoAccelerator", 1)
    assert [run.id for run in tuneline.list_runs()] == [job.id]
