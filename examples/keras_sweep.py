"""A sweep of a Keras model: stream results, survive a bad input, attach again, and delete."""

import os

import tuneline

os.environ.setdefault("KERAS_BACKEND", "jax")


@tuneline.run(accelerator="cpu")
def train(units: int, lr: float = 0.01) -> float:
    import keras
    import numpy as np

    keras.utils.set_random_seed(0)
    x = np.random.default_rng(0).normal(size=(256, 4))
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(units, "relu"), keras.layers.Dense(1)])
    model.compile(keras.optimizers.Adam(lr), "mse")
    return model.fit(x, x.sum(axis=1), epochs=5, verbose=0).history["loss"][-1]


inputs = [{"units": 4}, {"units": 32}, {"units": -1}]  # Keras refuses the last.
batch = train.run_async_map(inputs, max_concurrent=1, tasks_per_pod=3)

for task in batch.as_completed():
    print(f"task {task.index} {task.status().state}")

# Any process that reaches the store can do this, at any later time.
batch = tuneline.attach_batch(batch.id)
for given, result in zip(inputs, batch.results(return_exceptions=True), strict=True):
    print(
        given, f"failed: {type(result).__name__}" if isinstance(result, Exception) else f"loss {result:.3f}"
    )

batch.delete()
