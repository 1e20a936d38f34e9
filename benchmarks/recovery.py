"""Seconds from `kill -9` of a host to the next training step, for a two-host Keras job on this machine.

    python benchmarks/recovery.py

Each case kills a host's runner and child while both hosts are idle between steps, which is when JAX is
slowest to notice. The clock stops when a restarted process has finished its first step.
"""

import os
import signal
import tempfile
import time
from pathlib import Path

import tuneline

TARGET_SECONDS = 15
CASES = {
    "host 1 is lost; the job shrinks": (1, {"min_hosts": 1}),
    "host 0 is lost; the job shrinks": (0, {"min_hosts": 1}),
    "host 1 is lost; the job waits for it": (1, {}),
}


def train(folder: str) -> float:
    """The first start waits in its third epoch to be killed. The next returns the time of its first step."""
    import jax
    import keras
    import numpy as np

    from tuneline.keras import Checkpoint

    mark, steps = Path(folder, f"host-{jax.process_index()}"), []
    restarted = mark.exists()

    class Watch(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs=None):
            steps.append(time.time())
            if len(steps) == 10 and not restarted:
                time.sleep(2)  # The epoch's checkpoint is written in the background.
                mark.with_suffix(".new").write_text(f"{os.getppid()} {os.getpid()}")
                mark.with_suffix(".new").rename(mark)
                signal.pause()

    keras.distribution.set_distribution(keras.distribution.DataParallel(auto_shard_dataset=False))
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((64,)), keras.layers.Dense(128, "relu"), keras.layers.Dense(1)])
    model.compile("adam", "mse")
    x = np.ones((128, 64), "float32")
    model.fit(x, x[:, 0], batch_size=32, epochs=3, verbose=0, callbacks=[Checkpoint(every=1), Watch()])
    if len(steps) != 4:
        raise RuntimeError(f"It took {len(steps)} steps, so it did not resume from the last checkpoint.")
    return steps[0]


def recovery_seconds(victim: int, options: dict[str, int]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        remote = tuneline.run(hosts=2, backend="local", store=f"{folder}/store", env={"KERAS_BACKEND": "jax"})
        job = remote(train).options(**options).run_async(folder)
        try:
            while not all(Path(folder, f"host-{host}").exists() for host in (0, 1)):
                if job.status().state.final:
                    job.result()
                time.sleep(0.2)
            killed = time.time()
            for pid in Path(folder, f"host-{victim}").read_text().split():
                os.kill(int(pid), signal.SIGKILL)
            return job.result() - killed
        finally:
            job.cancel()


if __name__ == "__main__":
    for case, (victim, options) in CASES.items():
        print(
            f"recovery, {case}: {recovery_seconds(victim, options):.1f} s (target: under {TARGET_SECONDS} s)"
        )
