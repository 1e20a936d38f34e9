"""What only the local backend has: processes, forks, GPUs, and the places that people call from."""

import json
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import psutil
import pytest
import tasks
from helpers import TUNELINE, cli, cli_json, eventually, kill, processes_of, role_of

import tuneline
from tuneline.jobs.local.processes import MARK, marked


def python(source, *args, name="script.py"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(textwrap.dedent(source))
    done = subprocess.run([sys.executable, *(args or [name])], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.parametrize("reuse", [False, True])
def test_a_crash_or_a_time_out_harms_no_other_task(reuse):
    inputs = ["fine", "fine", "segfault", "fine", "exit", "hang", "unpicklable", "fine"]
    batch = tasks.misbehave.run_async_map(inputs, max_concurrent=1, reuse_workers=reuse, task_timeout=6)
    results = batch.results(return_exceptions=True)
    reasons = [task.reason for task in batch.statuses()]
    assert reasons == [None, None, "Crashed", None, "ExitCode", "Timeout", "Exception", None]
    assert (results[0][0] == results[1][0]) is reuse
    assert results[0][1] != results[1][1]
    assert "cannot be sent back" in str(results[6])


def test_a_reused_worker_collects_what_earlier_tasks_left():
    source = """
        import gc, sys, weakref
        import tuneline

        class Model: ...

        @tuneline.run()
        def train(_):
            earlier = vars(sys).setdefault("models", [])
            gc.collect()
            alive = sum(each() is not None for each in earlier)
            model = Model()
            model.itself = model
            earlier.append(weakref.ref(model))
            return len(earlier), alive, gc.get_threshold()[0] > 0

        print(train.run_async_map(range(4), max_concurrent=1, reuse_workers=True).results()[-1])
    """
    assert python(source) == "(4, 0, True)"


def test_a_preempted_task_resumes_with_its_checkpoint_and_metrics_at_no_retry():
    job = tasks.resume_after_sigterm.run_async()
    eventually(lambda: "step=1" in job.logs())
    next(process for process in processes_of(job.id) if role_of(process) == "runner").terminate()
    assert job.result() == "resumed"
    assert job.status().tasks[0].metrics == {"step": 2, "early": 7}


@pytest.mark.parametrize("roles", [["driver"], ["driver", "runner"]])
def test_wait_finishes_after_the_driver_is_killed_without_repeating_a_trial(roles, workspace):
    log = workspace.parent / "ran"
    space, fixed = {"x": tuneline.Float(0, 1)}, {"log": str(log), "pause": 0.3}
    handle = tuneline.tune_async(
        tasks.counted, space, fixed=fixed, minimize="x", max_trials=10, algorithm="random", seed=1
    )
    finished = eventually(lambda: [trial.index for trial in handle.status().tasks if trial.state.final])
    kill(handle.id, *roles)
    eventually(lambda: handle.status().reason == "DriverStopped")

    trials = cli_json("wait", handle.id)["trials"]
    assert [trial["state"] for trial in trials] == ["SUCCEEDED"] * 10
    assert len({trial["params"]["x"] for trial in trials}) == 10
    assert all(log.read_text().split().count(str(index)) == 1 for index in finished)
    eventually(lambda: not processes_of(handle.id))


def test_ctrl_c_cancels_what_it_started_and_only_detaches_from_the_rest():
    def interrupt(*args):
        with subprocess.Popen([*TUNELINE, *args], stderr=subprocess.PIPE, text=True) as client:
            line = next(line for line in client.stderr if "1 running" in line)
            client.send_signal(signal.SIGINT)
            assert "Traceback" not in client.stderr.read()
        assert client.returncode == 130
        return line.partition(":")[0]

    started = interrupt("map", "--", "sh", "-c", "setsid sleep 600 & sleep 600")
    assert tuneline.attach(started).status().state == "CANCELLED"
    # By their marks, since a driver that is leaving no longer has a command line.
    assert [process for process, env in marked(f"{started}-") if not env[MARK].endswith("/driver")] == []

    detached = cli("map", "--detach", "--", "sleep", "600").stdout.strip()
    interrupt("wait", detached)
    assert tuneline.attach(detached).status().state == "RUNNING"
    cli("delete", detached)
    assert processes_of(detached) == []


def test_a_lapsed_lease_stops_the_work_and_the_same_id_takes_it_up(workspace):
    gates = [str(workspace), str(workspace.parent / "gate")]
    batch = tasks.gated.run_async_map(gates, id="leased", lease=600, max_concurrent=1)
    eventually(lambda: batch.status().counts["SUCCEEDED"])
    batch.tracker.renew(0.001)
    (listed,) = tuneline.list_runs()
    assert listed.reason == "LeaseLapsed" and all(task.state.final for task in listed.tasks)
    assert tuneline.attach("leased").wait().reason == "LeaseLapsed"

    Path(gates[1]).touch()
    again = tasks.gated.run_async_map(gates, id="leased", lease=600, max_concurrent=1)
    assert again.results() == ["", ""]
    assert again.statuses()[0].attempts == 1
    with pytest.raises(tuneline.InputError, match="already exists"):
        tasks.gated.run_async_map(gates[:1], id="leased")


def test_runs_share_out_the_gpus(monkeypatch, workspace):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", f"a{os.getpid()},b{os.getpid()}")
    gate = workspace.parent / "gate"
    on_gpu = tasks.gated.options(accelerator="gpu-l4")
    first = on_gpu.run_async_map([str(gate)] * 2, max_concurrent=2)
    eventually(lambda: first.status().counts["RUNNING"] == 2)
    second = on_gpu.run_async(str(gate))
    eventually(lambda: second.status().reason == "WaitingForGpu")
    gate.touch()
    assert sorted(first.results()) == os.environ["CUDA_VISIBLE_DEVICES"].split(",")
    assert second.result() in first.results()


def test_an_absent_accelerator_gives_one_notice_and_its_hours_are_priced():
    Path("tuneline.toml").write_text("[rates]\ngpu-a100 = 3600.0\n")
    env = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    done = cli(
        "map", "--json", "--accelerator", "gpu-a100x2", "--", "sleep", "{t}", ":::", "t=0.1,0.2", env=env
    )
    assert done.stderr.count("runs on the CPU") == 1
    document = json.loads(done.stdout)
    seconds = sum(task["seconds"] for task in document["tasks"])
    assert document["cost"] == pytest.approx(2 * seconds)
    assert document["accelerator_hours"] == pytest.approx(2 * seconds / 3600)


def test_a_script_without_a_guard_that_has_used_jax():
    source = """
        import jax.numpy as jnp, tuneline
        from sibling import OFFSET, shift
        scale = jnp.ones(2) * 2

        @tuneline.run()
        def f(x):
            return shift(float((scale * x).sum()))

        print(f.run_async_map([1, 2], max_concurrent=1).results())
    """
    Path("sibling.py").write_text("OFFSET = 100\ndef shift(x): return x + OFFSET\n")
    assert python(source) == "[104.0, 108.0]"


def test_a_package_a_method_and_a_notebook_cell():
    Path("pkg").mkdir()
    Path("pkg/__init__.py").write_text("")
    Path("pkg/util.py").write_text("def double(x): return 2 * x\n")
    source = """
        import tuneline
        from . import util

        class Model:
            factor = 5

            @tuneline.run
            def fit(self, x):
                return util.double(x) * self.factor

        print(Model().fit(2))
    """
    assert python(source, "-m", "pkg.main", name="pkg/main.py") == "20"
    cell = (
        "import tuneline, pkg.util as u; print(tuneline.run(lambda: u.double(4))(), tuneline.run(pow)(2, 5))"
    )
    assert python("", "-c", cell) == "8 32"


def test_forks_honour_variables_set_before_an_import_and_never_follow_a_started_backend(workspace):
    site = workspace.parent / "site-packages"
    site.mkdir()
    (site / "framework.py").write_text(
        "import os\nBACKEND = os.environ.get('KERAS_FLAVOUR')\nPID = os.getpid()\n"
    )
    (site / "eager.py").write_text("import os, jax.numpy as jnp\nONE = jnp.ones(1)\nPID = os.getpid()\n")
    Path("trainers.py").write_text(
        textwrap.dedent("""
        import os
        os.environ["KERAS_FLAVOUR"] = "mint"
        import framework

        def forked(n):
            assert framework.BACKEND == "mint"
            return {"loss": n, "preloaded": framework.PID != os.getpid()}

        def started(n):
            import eager
            return {"loss": float(eager.ONE.sum()), "preloaded": eager.PID != os.getpid()}
        """)
    )
    source = f"""
        import sys, tuneline
        sys.path.append({str(site)!r})
        import os; os.environ["PYTHONPATH"] = {str(site)!r}
        for name in ("forked", "started"):
            result = tuneline.tune(f"trainers:{{name}}", {{"n": tuneline.Int(1, 3)}}, minimize="loss",
                                   algorithm="grid", max_concurrent=1)
            print([trial.metrics["preloaded"] for trial in result.trials])
    """
    assert python(source).splitlines() == ["[0.0, 1.0, 1.0]", "[0.0, 0.0, 0.0]"]


def test_every_mode_gives_the_same_objectives():
    import jax_tasks

    def search(**mode):
        space = {"lr": tuneline.Float(0.01, 0.4), "steps": tuneline.Choice([2, 3])}
        options = {"minimize": "loss", "algorithm": "random", "seed": 3, "max_trials": 6, "max_concurrent": 1}
        return tuneline.tune(jax_tasks.descend, space, **options, **mode)

    forked, reused, packed = search(), search(reuse_workers=True), search(pack=6)
    losses = [trial.metrics["loss"] for trial in forked.trials]
    assert [trial.metrics["loss"] for trial in reused.trials] == losses
    assert [trial.metrics["loss"] for trial in packed.trials] == pytest.approx(losses, rel=1e-4, abs=1e-7)
    assert len(packed.folder.store.list(packed.folder.units_prefix)) == 1
    for trial in packed.trials:
        assert len(packed.folder.attempt(trial.name, 1).metrics["loss"].curve) == trial.params["steps"]

    with pytest.raises(
        tuneline.ExperimentFailed, match=r"pack cannot trace the function: .*boolean conversion"
    ):
        tuneline.tune(
            jax_tasks.branching, {"lr": tuneline.Float(0, 1)}, minimize="loss", max_trials=2, pack=2
        )


def test_a_terminal_gets_live_progress_and_a_pipe_plain_lines():
    args = ["map", "--minimize", "x", "--", "sh", "-c", "echo x=1; sleep 0.5"]
    assert "\x1b" not in (plain := cli(*args).stderr)
    assert "1/1 done; best x=1" in plain
    main, terminal = os.openpty()
    with subprocess.Popen(
        [*TUNELINE, *args], stderr=terminal, stdout=subprocess.DEVNULL, env=os.environ | {"TERM": "xterm"}
    ):
        os.close(terminal)
        drawn = b""
        with pytest.raises(OSError):  # The end of a terminal's output.
            while True:
                drawn += os.read(main, 4096)
    os.close(main)
    assert b"\x1b[" in drawn and b"done" in drawn


def test_a_large_log_and_dataset_pass_through_in_bounded_memory():
    megabytes = int(os.environ.get("TUNELINE_TEST_MEGABYTES", 256))
    with open("big.bin", "wb") as file:
        file.truncate(megabytes << 20)
    source = """
        import resource, tuneline
        command = ["sh", "-c", 'cat "$0"; echo " loss=0.5"; grep VmHWM /proc/$PPID/status', "{data}"]
        batch = tuneline.map(command, args={"data": [tuneline.Data("big.bin")]})
        task = batch.wait().tasks[0]
        size = 0
        for piece in batch.iter_logs():
            size += len(piece)
        client = next(line for line in open("/proc/self/status") if "VmHWM" in line)
        print(task.metrics["loss"], size >> 20, int(piece.split()[-2]) >> 10, int(client.split()[1]) >> 10)
        batch.delete()
    """
    if not psutil.LINUX:
        pytest.skip("reads peak memory from /proc")
    loss, size, runner, client = map(float, python(source).split())
    print(f"peak MiB: runner {runner}, client {client}")
    assert (loss, size) == (0.5, megabytes)
    assert max(runner, client) < 200
