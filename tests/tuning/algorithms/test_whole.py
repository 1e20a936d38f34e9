from search_simulator import Simulation, Trainer, minimizing

from tuneline import Choice, Float
from tuneline.tuning.algorithms.base import Fate
from tuneline.tuning.spec import MedianStop


def test_median_stopping_is_not_disarmed_by_a_large_first_loss():
    spec = minimizing({"level": Choice([0.1, 0.11, 50, 9, 0.105])}, "grid", median_stop=MedianStop())
    ran = Simulation(spec, Trainer(lambda point: [100] + [point["level"]] * 7, stride=10)).run()
    assert [proposal.until for proposal in ran.proposals] == [None, None, None, 4, 4]
    assert [len(trial.curve) for trial in ran.trials] == [8, 8, 8, 4, 8]
    assert ran.trials[3].fate is Fate.STOPPED


def test_no_trial_is_started_that_the_steps_left_could_not_finish():
    spec = minimizing({"x": Float(0, 1)}, "random", max_total_steps=35)
    ran = Simulation(spec, Trainer(lambda point: [point["x"]] * 10)).run()
    assert [trial.fate for trial in ran.trials] == [Fate.FINISHED] * 3
