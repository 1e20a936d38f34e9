"""Keras data parallelism on two hosts, which goes on when one of them is lost.

    python examples/elastic_training.py

While it runs, `kill -9` a process id that it prints: the other host resumes from the last checkpoint, and
the job grows again when the lost one is back. On a cluster, add accelerator="gpu-l4" and spot=True.
"""

import os

import tuneline

os.environ.setdefault("KERAS_BACKEND", "jax")


@tuneline.run(hosts=2, min_hosts=1)
def train(epochs: int = 5, batch_size: int = 64) -> float:
    import jax
    import keras

    from tuneline.katib_experiments.digits_data import load_split
    from tuneline.keras import ReportAndResume
    from tuneline.runtime.hosts_data import host_share

    print(f"Process {os.getpid()} is one of {jax.process_count()}.")
    keras.distribution.set_distribution(keras.distribution.DataParallel(auto_shard_dataset=False))
    keras.utils.set_random_seed(0)  # Every host must start from the same weights.
    model = keras.Sequential([keras.Input((64,)), keras.layers.Dense(10, "softmax")])
    model.compile(keras.optimizers.Adam(0.03), "categorical_crossentropy", metrics=["accuracy"])
    history = model.fit(
        *host_share(*load_split("train"), batch_size=batch_size),
        batch_size=batch_size // jax.process_count(),
        epochs=epochs,
        shuffle=False,
        callbacks=[ReportAndResume(interval="10s")],
        verbose=0,
    )
    return history.history["accuracy"][-1]


if __name__ == "__main__":
    print(f"accuracy: {train():.3f}")
