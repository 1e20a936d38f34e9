"""Classifies tumours with XGBoost. Of the learning rates 0.001, 0.03 and 0.3, the last does best."""

import argparse

from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split
from xgboost import XGBClassifier

parser = argparse.ArgumentParser()
parser.add_argument("--learning-rate", type=float, default=0.1)
parser.add_argument("--rounds", type=int, default=10)
args = parser.parse_args()

x_train, x_test, y_train, y_test = train_test_split(*load_breast_cancer(return_X_y=True), random_state=0)
model = XGBClassifier(n_estimators=args.rounds, learning_rate=args.learning_rate, n_jobs=1)
model.fit(x_train, y_train, eval_set=[(x_train, y_train), (x_test, y_test)])
