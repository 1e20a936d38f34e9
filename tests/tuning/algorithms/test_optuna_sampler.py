"""A user's Optuna sampler gives the points that it gives in Optuna, whatever happens to the driver."""

import json
import math
import random
import warnings
from pathlib import Path

import optuna
import pytest
from optuna import samplers
from samplers import Climbing
from search_simulator import Simulation, Trainer, minimizing

import tuneline
from tuneline import Choice, Float, InputError, Int
from tuneline.tuning.algorithms.base import Fate, SamplerFailed
from tuneline.tuning.algorithms.optuna_pickles import pack
from tuneline.tuning.algorithms.optuna_rehearsal import rehearse

pytestmark = pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")

SPACE = {"x": Float(1e-3, 1, log=True), "n": Int(1, 4), "kind": Choice(["a", "b", None])}
SAMPLERS = {
    "random": lambda: samplers.RandomSampler(seed=1),
    "tpe": lambda: samplers.TPESampler(seed=1, n_startup_trials=3),
    "nsga": lambda: samplers.NSGAIISampler(seed=1, population_size=3, mutation_prob=0.9),
    "cma": lambda: samplers.CmaEsSampler(seed=1, popsize=4, warn_independent_sampling=False),
    "qmc": lambda: samplers.QMCSampler(seed=1, scramble=True, warn_independent_sampling=False),
    "grid": lambda: samplers.GridSampler({"x": [0.01, 0.1], "n": [1, 4], "kind": ["a", None]}, seed=1),
    "fixed": lambda: samplers.PartialFixedSampler({"x": 0.01}, samplers.RandomSampler(seed=1)),
    "own": lambda: Climbing(stop_at=9),
    "large": lambda: Climbing(random.Random(0).randbytes(50_000)),
}


def loss(point):
    return math.nan if point["n"] == 4 else abs(point["x"] - 0.1) + point["n"] / 9


def simulated(sampler, space=SPACE, losses=lambda point: [loss(point)], workers=1, death=0, **options):
    spec = minimizing(space, "optuna", sampler=pack(sampler), **{"max_trials": 14} | options)
    return Simulation(spec, Trainer(losses), workers=workers, death=death).run()


@pytest.mark.parametrize("name", SAMPLERS)
def test_it_suggests_what_it_does_in_optuna_though_the_driver_keeps_dying(name):
    def objective(trial):
        x, n = trial.suggest_float("x", 1e-3, 1, log=True), trial.suggest_int("n", 1, 4)
        return loss({"x": x, "n": n, "kind": trial.suggest_categorical("kind", ["a", "b", None])})

    study = optuna.create_study(sampler=SAMPLERS[name]())
    study.enqueue_trial(first := {"x": 0.5, "n": 2, "kind": "b"})
    with warnings.catch_warnings(action="ignore"):
        study.optimize(objective, 12)
    ran = simulated(SAMPLERS[name](), death=0.4, initial=[first], max_trials=12)
    assert [trial.point for trial in ran.trials] == [trial.params for trial in study.trials]
    assert sum(len(json.dumps(proposal.notes)) for proposal in ran.proposals) < 12 * 18_000


@pytest.mark.parametrize("name", ["nsga", "cma", "grid", "large"])
def test_with_halving_and_workers_a_new_driver_goes_on_as_the_last_would_have(name):
    def losses(point):
        return [loss(point) + 1 / step for step in range(1, 4)] + [MemoryError() if point["n"] == 1 else 0.2]

    options = {"losses": losses, "workers": 3, "trial_steps": 4}
    runs = [simulated(SAMPLERS[name](), death=death, **options) for death in (0, 0.2)]
    whole, broken = ([(each.trial, each.point, each.until) for each in ran.proposals] for ran in runs)
    assert broken == whole and len(whole) > len(runs[0].trials) >= 8


@pytest.mark.parametrize("kind", [samplers.BruteForceSampler, samplers.GridSampler])
def test_many_workers_try_each_point_once_and_then_it_is_exhausted(kind):
    space = {"b": Float(0.1, 0.3, step=0.1, when={"a": [1, 2]}), "a": Int(1, 3)}
    sampler, count = (
        (kind({"a": [1, 2], "b": [0.1, 0.3]}), 4) if kind is samplers.GridSampler else (kind(0), 7)
    )
    ran = simulated(sampler, space, lambda point: [1.0] * point["a"], workers=9, death=0.3)
    assert len({repr(trial.point) for trial in ran.trials}) == len(ran.trials) == count
    assert ran.algorithm.exhausted and {trial.fate for trial in ran.trials} == {Fate.FINISHED}


def test_a_value_outside_the_space_is_not_bent_into_it():
    with (
        pytest.raises(SamplerFailed, match=r"suggested x=5, which is not in Float"),
        pytest.warns(UserWarning),
    ):
        simulated(samplers.PartialFixedSampler({"x": 5}, samplers.RandomSampler()))


def test_code_from_another_python_is_not_loaded():
    sampler = pack(Climbing()).model_copy(update={"versions": {"Python": "3.1", "Optuna": "1.0"}})
    with pytest.raises(SamplerFailed, match=r"code for Python 3\.1, .* made with Optuna 1\.0"):
        Simulation(minimizing(SPACE, "optuna", sampler=sampler), Trainer(loss)).run()


def test_equal_samplers_have_one_digest_and_a_seed_or_a_setting_changes_it():
    digests = [pack(make()).digest for make in SAMPLERS.values()]
    assert digests == [pack(make()).digest for make in SAMPLERS.values()]
    options = [{}, {}, {"seed": 1}, {"seed": 2}, {"seed": 2, "population_size": 9}]
    assert len({pack(samplers.NSGAIISampler(**each)).digest for each in options}) == 4


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (
            {"objectives": {"loss": "minimize", "size": "minimize"}},
            "CmaEsSampler cannot run .* multi-objective",
        ),
        (
            {"engine": "katib"},
            r'(?s)Katib cannot run a sampler object such as CmaEsSampler.*engine="embedded"',
        ),
        ({"algorithm": samplers.TPESampler}, r"algorithm is <class .* such as TPESampler\(\)"),
        ({"algorithm": Climbing(each for each in ())}, "Climbing cannot be sent .* 'generator'"),
        ({"space": {"x": Float(0, 1, normal=True)}}, "Leave out normal=True"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_stored(options, words):
    given = {"space": SPACE, "algorithm": samplers.CmaEsSampler(), "minimize": "loss", "max_trials": 3}
    with pytest.raises(InputError, match=words):
        tuneline.tune("echo {*}", **given | options)
    assert not list(Path().rglob("run.json"))


def test_the_rehearsal_passes_on_what_the_sampler_warns_of():
    sampler = pack(samplers.CmaEsSampler())
    (warning,) = rehearse(minimizing(SPACE, "optuna", sampler=sampler))
    assert warning.startswith("CmaEsSampler: ") and "kind" in warning and "sampled independently" in warning
