"""The digits classifier, with the parameters and metrics that the Katib UI's form starts with.

python3 -m tuneline.katib_experiments.digits_form --lr 0.01 --num-layers 2 --optimizer adam
"""

import argparse

from tuneline.katib_experiments.digits import keras
from tuneline.katib_experiments.digits_data import CLASSES, PIXELS, load_split
from tuneline.runtime.reporting import report

_UNITS = 64


def train(lr: float, num_layers: int, optimizer: str, epochs: int) -> None:
    keras.utils.set_random_seed(0)
    images = keras.Input((PIXELS,))
    hidden = keras.layers.Dense(_UNITS, "relu")(images)
    for _ in range(num_layers - 1):  # Residual, since the form goes up to 64.
        hidden = hidden + keras.layers.Dense(_UNITS, "relu")(hidden) / num_layers
    model = keras.Model(images, keras.layers.Dense(CLASSES, "softmax")(hidden))
    chosen = keras.optimizers.get({"class_name": optimizer, "config": {"learning_rate": lr}})
    model.compile(chosen, "categorical_crossentropy", metrics=["accuracy"])

    def show(epoch: int, logs: dict[str, float]) -> None:
        report(
            {"Validation-accuracy": logs["val_accuracy"], "Train-accuracy": logs["accuracy"]}, step=epoch + 1
        )

    callbacks = [keras.callbacks.LambdaCallback(on_epoch_end=show)]
    validation = load_split("validation", None)
    model.fit(
        *load_split("train", None), validation_data=validation, epochs=epochs, callbacks=callbacks, verbose=0
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lr", type=float, default=0.01)
    parser.add_argument("--num-layers", type=int, default=1)
    parser.add_argument("--optimizer", default="adam")
    parser.add_argument("--epochs", type=int, default=20)
    train(**vars(parser.parse_args()))


if __name__ == "__main__":
    main()
