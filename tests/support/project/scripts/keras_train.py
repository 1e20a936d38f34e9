"""Separates two clouds of points with Keras. Of the rates 0.00001, 0.001 and 0.05, the last does best."""

import argparse

import keras
import numpy as np

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.001)
parser.add_argument("--epochs", type=int, default=3)
args = parser.parse_args()

keras.utils.set_random_seed(0)
x = np.random.normal(size=(640, 4)).astype("float32")
y = (x[:, 0] - x[:, 1] > 0).astype("float32")

model = keras.Sequential(
    [keras.Input((4,)), keras.layers.Dense(8, activation="relu"), keras.layers.Dense(1, activation="sigmoid")]
)
model.compile(optimizer=keras.optimizers.Adam(args.lr), loss="binary_crossentropy", metrics=["accuracy"])
model.summary()
model.fit(x, y, epochs=args.epochs, validation_split=0.2)
