"""A conditional space: a choice among three scikit-learn models, really trained."""

import warnings
from functools import cache

import optuna
from search_simulator import Simulation, Trainer, minimizing
from sklearn import datasets
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from tuneline import Choice, Float, Int
from tuneline.params.conditions import is_active, settled

TRIALS = 40
SPACE = settled(
    {
        "model": Choice(["neighbours", "trees", "svm"]),
        "n_neighbors": Int(1, 50, log=True, when={"model": "neighbours"}),
        "weights": Choice(["uniform", "distance"], when={"model": "neighbours"}),
        "max_depth": Int(2, 32, log=True, when={"model": "trees"}),
        "max_features": Float(0.05, 1, log=True, when={"model": "trees"}),
        "min_samples_leaf": Int(1, 20, log=True, when={"model": "trees"}),
        "C": Float(1e-3, 1e3, log=True, when={"model": "svm"}),
        "kernel": Choice(["linear", "poly", "rbf"], when={"model": "svm"}),
        "gamma": Float(1e-5, 10, log=True, when={"kernel": ["poly", "rbf"]}),
        "degree": Int(2, 4, when={"kernel": "poly"}),
    }
)
_MODELS = {
    "neighbours": KNeighborsClassifier,
    "trees": lambda **params: ExtraTreesClassifier(20, random_state=0, **params),
    "svm": lambda **params: SVC(max_iter=20_000, **params),
}
DATA = {
    "Digits": lambda: [each[:900] for each in datasets.load_digits(return_X_y=True)],
    "Breast cancer": lambda: datasets.load_breast_cancer(return_X_y=True),
    "Synthetic clusters": lambda: datasets.make_classification(
        600, 20, n_informative=6, n_classes=3, n_clusters_per_class=3, random_state=0
    ),
}


@cache
def _loaded(data):
    return DATA[data]()


def error(data, model, **params):
    """In percent, by three-fold cross-validation."""
    pipeline = make_pipeline(StandardScaler(), _MODELS[model](**params))
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return 100 * (1 - cross_val_score(pipeline, *_loaded(data), cv=folds, error_score="raise").mean())


def ours(data, seed):
    trainer = Trainer(lambda point: [error(data, **point)], reports=False)
    ran = Simulation(minimizing(SPACE, max_trials=TRIALS), trainer, seed).run()
    return min(trial.loss for trial in ran.trials)


def tpe(data, seed):
    def objective(trial):
        point = {}
        for name, each in SPACE.items():
            if not is_active(each, point):
                continue
            if isinstance(each, Choice):
                point[name] = trial.suggest_categorical(name, each.values)
            else:
                suggest = trial.suggest_int if isinstance(each, Int) else trial.suggest_float
                point[name] = suggest(name, each.low, each.high, log=each.log)
        return error(data, **point)

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(objective, n_trials=TRIALS)
    return study.best_value
