"""A Keras classifier for handwritten digits: a trainer and an evaluator, and a command for Katib's trials.

python3 -m tuneline.katib_experiments.digits --learning-rate 0.01 --units 128
"""

import argparse
import inspect
import os
from pathlib import Path

from tuneline.errors import import_extra

os.environ.setdefault("KERAS_BACKEND", "jax")  # Keras reads it once, at import, and defaults to TensorFlow.
jax = import_extra("jax", "train", "The digits trainer")
keras = import_extra("keras", "train", "The digits trainer")

from tuneline.katib_experiments.digits_data import CLASSES, PIXELS, load_split  # noqa: E402
from tuneline.keras import ReportAndResume  # noqa: E402
from tuneline.runtime.hosts_data import host_share  # noqa: E402

__all__ = ["MODEL_FILE", "evaluate", "train"]

MODEL_FILE = "model.keras"


def train(
    data: str | None = None,
    learning_rate: float = 0.005,
    units: int = 128,
    activation: str = "relu",
    dropout: float = 0.1,
    batch_size: int = 32,
    epochs: int = 20,
    seed: int = 0,
) -> None:
    """Fit on the train split, report `val_accuracy` and `val_loss` each epoch, and save `model.keras`."""
    hosts = jax.process_count()
    training, validation = load_split("train", data), load_split("validation", data)
    if hosts > 1:
        keras.distribution.set_distribution(keras.distribution.DataParallel(auto_shard_dataset=False))
        training = host_share(*training, batch_size=batch_size)
        validation = host_share(*validation, batch_size=jax.device_count())

    keras.utils.set_random_seed(seed)
    hidden = [keras.layers.Dense(units, activation), keras.layers.Dropout(dropout)]
    model = keras.Sequential([keras.Input((PIXELS,)), *hidden, keras.layers.Dense(CLASSES, "softmax")])
    loss = keras.losses.CategoricalCrossentropy(label_smoothing=0.1)
    model.compile(keras.optimizers.Adam(learning_rate), loss, metrics=["accuracy"])
    model.fit(
        *training,
        validation_data=validation,
        validation_batch_size=len(validation[1]),
        batch_size=batch_size // hosts,
        epochs=epochs,
        callbacks=[ReportAndResume()],
        verbose=0,
    )
    if (outputs := os.environ.get("TUNELINE_OUTPUT_DIR")) and jax.process_index() == 0:
        keras.distribution.set_distribution(None)  # Else saving starts a collective on this host alone.
        model.save(Path(outputs, MODEL_FILE))


def evaluate(model: str, data: str | None = None) -> dict[str, float]:
    """Score a folder that `train` wrote on the test split, which neither tuning nor training has seen."""
    images, labels = load_split("test", data)
    loaded = keras.saving.load_model(Path(model, MODEL_FILE))
    scores = loaded.evaluate(images, labels, batch_size=len(labels), verbose=0, return_dict=True)
    return {name: float(value) for name, value in scores.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=train.__doc__)
    for name, parameter in inspect.signature(train).parameters.items():
        kind = str if parameter.default is None else type(parameter.default)
        parser.add_argument(f"--{name.replace('_', '-')}", type=kind, default=parameter.default)
    train(**vars(parser.parse_args()))


if __name__ == "__main__":
    main()
