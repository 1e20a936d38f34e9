"""The benchmarks drive the pure algorithm, so the product must do just the same."""

import pytest
import stepping
from search_simulator import Simulation, Trainer, minimizing

import tuneline
from tuneline import Float
from tuneline.tuning.algorithms.base import Fate


@pytest.mark.parametrize("saves", [True, False])
def test_tune_gives_the_trials_of_the_pure_algorithm(saves):
    space, budget = {"level": Float(0, 1)}, {"trial_steps": 8, "max_total_steps": 40 if saves else 60}
    trainer = Trainer(lambda point: [point["level"] + 1 / step for step in range(1, 9)], saves=saves)
    pure = Simulation(minimizing(space, **budget), trainer, seed=7).run()
    assert any("kernel" in proposal.notes for proposal in pure.proposals), "the model has had its say"

    options = {"fixed": {"saves": saves}, "seed": 7, "max_concurrent": 1, "reuse_workers": True}
    result = tuneline.tune(stepping.train, space, minimize="loss", **budget, **options)
    assert [(t.params, t.steps, t.state == "SUCCEEDED") for t in result.trials] == [
        (t.point, t.spent, t.fate is Fate.FINISHED) for t in pure.trials
    ]
