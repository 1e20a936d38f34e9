"""Reads digits with an SVM that a YAML file describes. Of the gammas 1e-6, 0.001 and 1, 0.001 does best."""

import argparse
import logging

import yaml
from sklearn.datasets import load_digits
from sklearn.metrics import accuracy_score, classification_report
from sklearn.model_selection import train_test_split
from sklearn.svm import SVC

logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s:%(name)s:%(message)s")

parser = argparse.ArgumentParser()
parser.add_argument("--config", required=True)
with open(parser.parse_args().config) as file:
    config = yaml.safe_load(file)
logging.info("Config: %s", config)

x_train, x_test, y_train, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
model = SVC(**config["model"]).fit(x_train, y_train)
predicted = model.predict(x_test)

print(classification_report(y_test, predicted, zero_division=0))
logging.info("Train accuracy: %.4f", model.score(x_train, y_train))
logging.info("Test accuracy: %.4f", accuracy_score(y_test, predicted))
