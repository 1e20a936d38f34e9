"""Work for several hosts. Each says where it is, so that a test can find a host to kill."""

import os
import signal
import time
from pathlib import Path

import tuneline

EPOCHS, BATCHES, GLOBAL_BATCH = 4, 6, 8


def place():
    return int(os.environ["TUNELINE_HOST_INDEX"]), int(os.environ["TUNELINE_HOST_COUNT"])


def announce(what):
    print(
        f"{what}: rank {place()[0]} of {place()[1]}, child {os.getpid()}, runner {os.getppid()}", flush=True
    )


def greet():
    rank, count = place()
    Path(os.environ["TUNELINE_OUTPUT_DIR"], f"from-{rank}").write_text("hello")
    tuneline.report(rank=rank)
    return rank, count


def score(x: float):
    return (x - 1) ** 2 + 100 * place()[0]


def fail_on(rank):
    if place()[0] == rank:
        raise KeyError(f"only on {rank}")
    signal.pause()


def die_always():
    if place()[0] == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    signal.pause()


def wait_for(path):
    announce("waiting")
    tuneline.report(hosts=place()[1])
    while not os.path.exists(path):
        time.sleep(0.05)
    return place()[1]


def count_starts():
    """Waits for the key `gate`. The key `stop-start-N-of-host-I` tells that host's runner to leave."""
    from tuneline.store import PatientStore

    store, (rank, count) = PatientStore.from_env(), place()
    mine = Path(os.environ["TUNELINE_CHECKPOINT_DIR"], f"starts-{rank}")
    starts = int(mine.read_text()) + 1 if mine.exists() else 1
    mine.write_text(str(starts))
    announce(f"start {starts}")
    while not store.exists("gate"):
        if store.exists(f"stop-start-{starts}-of-host-{rank}"):
            os.kill(os.getppid(), signal.SIGTERM)
        time.sleep(0.5)
    return {"starts": starts, "hosts": count, "slices": os.environ["MEGASCALE_NUM_SLICES"]}


def print_program():
    import hashlib

    import jax

    text = jax.jit(lambda x: x + 1).lower(1.0).as_text(debug_info=True)
    assert "host_tasks.py" in text
    print("program", hashlib.sha256(text.encode()).hexdigest())


def fit(holds=()):
    """Keras data parallelism with a fixed global batch; returns the weights.

    At each `(step, hosts)` of `holds`, the first time that it gets there, it waits to be warned or killed.
    """
    import jax
    import keras
    import numpy as np

    from tuneline.keras import Checkpoint, ReportMetrics
    from tuneline.runtime.hosts_data import host_share

    count = jax.process_count()
    keras.distribution.set_distribution(keras.distribution.DataParallel(auto_shard_dataset=False))
    keras.utils.set_random_seed(0)
    (x,) = host_share(data().reshape(-1, 4), batch_size=GLOBAL_BATCH)
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1, kernel_initializer="zeros")])
    model.compile(keras.optimizers.SGD(0.02, momentum=0.9), "mse")
    marks = Path(os.environ["TUNELINE_CHECKPOINT_DIR"])
    holds = [step for step, hosts in holds if hosts == count and not (marks / f"held-{step}").exists()]

    class Hold(keras.callbacks.Callback):
        def on_epoch_begin(self, epoch, logs=None):
            self.epoch = epoch

        def on_train_batch_begin(self, batch, logs=None):
            if (step := self.epoch * BATCHES + batch) in holds:
                while not (marks / "fit-1" / str(self.epoch * BATCHES)).exists():
                    time.sleep(0.05)  # The epoch's checkpoint is written in the background.
                (marks / f"held-{step}").touch()
                wait_for_warning(f"step {step}")

    callbacks = [Checkpoint(every=1), ReportMetrics(), Hold()]
    size = GLOBAL_BATCH // count
    model.fit(x, x.sum(axis=1), batch_size=size, epochs=EPOCHS, shuffle=False, verbose=0, callbacks=callbacks)
    return np.concatenate([np.ravel(weight) for weight in model.get_weights()]).tolist()


def wait_for_warning(what):
    warnings = []
    handler = signal.signal(signal.SIGTERM, lambda *args: warnings.append(handler(*args)))
    announce(what)
    while not warnings:
        time.sleep(0.05)


def data():
    import numpy as np

    return np.random.default_rng(0).normal(size=(BATCHES, GLOBAL_BATCH, 4)).astype("float32")


def unbroken_weights():
    """What `fit` must arrive at, worked out by hand from the whole of each batch."""
    import numpy as np

    weights, velocity = np.zeros(5), np.zeros(5)
    for x in [*data()] * EPOCHS:
        rows = np.column_stack([x, np.ones(len(x))])
        velocity = 0.9 * velocity - 0.02 * 2 * rows.T @ (rows @ weights - x.sum(axis=1)) / len(x)
        weights += velocity
    return weights.tolist()
