import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from helpers import REPO

import tuneline
from tuneline import InputError
from tuneline.checkpoints import Checkpoints
from tuneline.runtime.hosts_data import host_share

pytestmark = pytest.mark.slow


def resumable(devices, *args):
    command = [sys.executable, REPO / "tests/support/project/resumable.py", *args]
    env = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices)}
    return subprocess.run(command, env=env, capture_output=True, text=True)


def test_keras_saves_on_sigterm_and_resumes_mid_epoch_on_fewer_devices():
    warned = resumable(8, "saved", "6")
    assert (warned.returncode, os.listdir("saved")) == (-signal.SIGTERM, ["6"]), warned.stderr

    done = resumable(4, "saved")
    assert done.returncode == 0, done.stderr
    *reports, last = done.stdout.splitlines()
    outcome = json.loads(last)
    assert outcome["resumed"] == pytest.approx(outcome["unbroken"], abs=1e-5)
    assert [float(line.partition("loss=")[2]) for line in reports] == outcome["resumed"][1:3]
    assert outcome["idle"], "outside a task, and with no directory, it must not even load Orbax"


def test_any_pytree_comes_back_as_it_was():
    import jax

    def state(seed):
        return {
            "w": (jax.numpy.full(3, seed, "bfloat16"), np.full(2, seed)),
            "key": jax.random.key(seed),
            "n": seed,
        }

    with Checkpoints("saved") as checkpoints:
        assert checkpoints.restore("untouched") == (0, "untouched")
        checkpoints.notes["shard"] = "b"
        checkpoints.save(5, state(7))
    with Checkpoints("saved") as checkpoints:
        step, restored = checkpoints.restore(state(0))
        assert (step, checkpoints.notes, repr(restored)) == (
            5,
            {"shard": "b"},
            repr(jax.tree.map(lambda x: x, state(7))),
        )
        with pytest.raises(InputError, match="does not fit this model"):
            checkpoints.restore({"other": np.zeros(3)})
        with pytest.raises(InputError, match="does not fit this model"):
            checkpoints.restore(state(0) | {"w": (jax.numpy.zeros(4, "bfloat16"), np.full(2, 0))})


def test_old_checkpoints_are_pruned_and_a_half_written_one_is_ignored(workspace):
    with Checkpoints("saved", every=2, keep=2) as checkpoints:
        for step in range(1, 8):
            checkpoints.step(step, np.full(2, step))
    assert sorted(os.listdir("saved")) == ["4", "6"]

    # A real save, whose process dies while Orbax writes.
    script = """
import os, numpy
from tuneline.checkpoints import Checkpoints
os.rename = lambda *_, **__: os._exit(9)
with Checkpoints("saved") as checkpoints:
    checkpoints.save(8, numpy.full(2, 8))
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    assert len(os.listdir("saved")) == 3
    with Checkpoints("saved") as checkpoints:
        step, state = checkpoints.restore(np.zeros(2, int))
        assert (step, state.tolist()) == (6, [6, 6])
        checkpoints.save(8, state)
    assert sorted(os.listdir("saved")) == ["6", "8"]


def test_a_checkpoint_is_due_by_the_clock_unless_steps_are_given():
    for options, due in [({}, False), ({"interval": 1e-9}, True), ({"interval": 1e-9, "every": 2}, False)]:
        assert Checkpoints("saved", **options).due(1) is due


@pytest.mark.parametrize(
    "options", [{"every": 0}, {"keep": 0}, {"interval": "soon"}, {"directory": "s3://b/c"}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(InputError):
        Checkpoints(**options)


def test_a_share_holds_whole_batches_only():
    assert host_share(np.arange(9), batch_size=4)[0].tolist() == [*range(8)]
    with pytest.raises(InputError, match="same number"):
        host_share(np.arange(9), np.arange(8), batch_size=4)


def test_a_save_is_whole_before_a_report_that_may_pause():
    def train(level):
        rename = os.rename
        os.rename = lambda *args, **kwargs: (time.sleep(0.5), rename(*args, **kwargs))[1]  # A slow disk.
        with Checkpoints(every=1) as checkpoints:
            for step in range(checkpoints.restore(np.zeros(1))[0] + 1, 3):
                checkpoints.step(step, np.zeros(1))
                try:
                    tuneline.report(step=step, loss=level)
                except SystemExit:
                    print(f"paused at {step} with {checkpoints.latest} saved", flush=True)
                    raise

    space = {"level": tuneline.Choice([0, 1])}
    halving = {"algorithm": "grid", "trial_steps": 2, "max_concurrent": 1}
    search = tuneline.tune_async(train, space, minimize="loss", **halving)
    assert search.wait().warnings == []
    assert "paused at 1 with 1 saved" in search.logs(0)
