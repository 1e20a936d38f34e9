import math
import random

import pytest
from search_simulator import Simulation, Trainer, minimizing

from tuneline import Float, Int
from tuneline.tuning.algorithms.base import Fate
from tuneline.tuning.algorithms.registry import faults
from tuneline.tuning.spec import MedianStop

SPACE = {"x": Float(0, 1)}


def falling(point, reports=48):
    return [point["x"] + 1 / report for report in range(1, reports + 1)]


def run(trainer=None, seed=0, workers=1, duration=10**6, **options):
    spec = minimizing(SPACE, "random", **{"trial_steps": 48} | options)
    return Simulation(spec, trainer or Trainer(falling), seed, workers, duration=duration).run()


def finished(ran):
    return [trial for trial in ran.trials if trial.fate is Fate.FINISHED]


@pytest.mark.parametrize("workers", [1, 3, 8])
@pytest.mark.parametrize("budget", [{"max_trials": n} for n in (1, 3, 30)] + [{"max_total_steps": 400}])
def test_the_best_trial_is_trained_to_the_end_and_no_step_runs_twice(budget, workers):
    for seed in range(5):
        ran = run(seed=seed, workers=workers, **budget)
        assert min(ran.trials, key=lambda trial: trial.point["x"]) in finished(ran)
        assert all(trial.spent == trial.step for trial in ran.trials)
        assert ran.spent <= budget.get("max_total_steps", 48 + 15 * len(ran.trials))


@pytest.mark.parametrize("saves", [True, False])
@pytest.mark.parametrize("first", [0, 1])
def test_the_winner_is_finished_however_the_curves_cross(saves, first):
    def wandering(point):
        draw = random.Random(point["x"])
        return [draw.gauss(point["x"], 1) for _ in range(48)]

    for seed in range(25):
        total, workers = 48 + 7 * seed, 1 + seed % 5
        ran = run(Trainer(wandering, saves=saves, first=first), seed, workers, max_total_steps=total)
        assert min(ran.trials, key=lambda trial: trial.loss).fate is Fate.FINISHED
        assert ran.spent <= total and all(trial.spent == trial.step + 1 - first for trial in ran.trials)


def test_a_stream_of_ever_better_trials_is_still_halved():
    spec = minimizing({"n": Int(1, 64)}, "grid", trial_steps=48)
    ran = Simulation(spec, Trainer(lambda point: falling({"x": -point["n"] / 1000}))).run()
    assert sum(trial.step > 3 for trial in ran.trials[:48]) == 12
    assert ran.trials[-1].fate is Fate.FINISHED


def test_a_repeated_training_goes_on_only_once():
    spec = minimizing({"x": Int(1, 8), "unused": Int(1, 4)}, "grid", trial_steps=48)
    ran = Simulation(spec, Trainer(falling)).run()
    assert [trial.point["x"] for trial in finished(ran)] == [1, 2]


def test_trials_that_all_start_alike_are_still_promoted():
    ran = run(Trainer(lambda point: [9] * 5 + falling(point, 43)), max_trials=32)
    assert sum(trial.step > 3 for trial in ran.trials) == 8


@pytest.mark.parametrize("total", [48, 49, 60, 100])
@pytest.mark.parametrize("saves", [True, False])
@pytest.mark.parametrize("first", [0, 1])
def test_a_small_budget_still_finishes_a_trial(total, saves, first):
    ran = run(Trainer(falling, saves=saves, first=first), workers=4, max_total_steps=total)
    assert finished(ran) and ran.spent <= total


def test_a_trainer_that_counts_from_0_up_to_trial_steps_keeps_to_the_budget():
    for total in range(49, 200, 3):
        ran = run(Trainer(lambda point: falling(point, 49), first=0), total, max_total_steps=total)
        assert finished(ran) and ran.spent <= total


@pytest.mark.parametrize("workers", [1, 4])
def test_no_steps_are_left_over_that_would_finish_a_paused_trial(workers):
    for total in range(48, 300, 7):
        ran = run(seed=total, workers=workers, max_total_steps=total)
        assert all(48 - t.step > total - ran.spent for t in ran.trials if t.fate is Fate.PAUSED)


def test_no_worker_waits_for_a_rung():
    ran = run(workers=8, max_duration=1.0, duration=200)
    assert ran.spent == 8 * 200


@pytest.mark.parametrize("workers", [1, 3, 8])
@pytest.mark.parametrize("duration", [72, 100, 400])
def test_with_only_a_duration_a_trial_finishes_in_time(duration, workers):
    for seed in range(10):
        assert finished(run(seed=seed, workers=workers, max_duration=duration, duration=duration))


def test_with_ample_time_trials_are_compared_before_one_is_trained_to_the_end():
    for seed in range(10):
        ran = run(seed=seed, max_duration=1000, duration=48)
        assert len(ran.trials) > 4 and not finished(ran)


def test_a_trainer_that_saves_nothing_is_stopped_instead():
    ran = run(Trainer(falling, saves=False), max_trials=30)
    assert {trial.fate for trial in ran.trials} == {Fate.FINISHED, Fate.STOPPED}
    assert min(ran.trials, key=lambda trial: trial.point["x"]) in finished(ran)
    assert ran.spent < 30 * 48 / 2


def test_a_trial_that_runs_past_its_length_is_stopped():
    ran = run(Trainer(lambda point: falling(point, 99)), max_total_steps=300)
    assert max(trial.step for trial in ran.trials) == 49 and ran.spent <= 300


def test_min_trial_steps_is_the_first_rung():
    assert min(trial.step for trial in run(max_trials=20, min_trial_steps=7).trials) == 7
    assert len(finished(run(max_trials=5, min_trial_steps=48))) == 5


def test_the_next_best_goes_on_when_the_best_crashes():
    def losses(point):
        return [*falling(point, 30), MemoryError()] if point["x"] < 0.3 else falling(point)

    ran = run(Trainer(losses), max_trials=20)
    assert min((t for t in ran.trials if t.point["x"] >= 0.3), key=lambda t: t.point["x"]) in finished(ran)


def test_only_the_next_in_line_keep_their_checkpoints():
    ran = run(max_total_steps=1000)
    paused = [trial for trial in ran.trials if trial.fate is Fate.PAUSED]
    assert 0 < len(paused) <= 10 < len(ran.trials) / 4


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"min_trial_steps": 3}, "needs trial_steps"),
        ({"trial_steps": 5, "min_trial_steps": 6}, "Lower it"),
        ({"trial_steps": 5, "max_total_steps": 4}, "does not cover one training"),
        ({"trial_steps": 5, "median_stop": MedianStop()}, "Leave out early_stopping"),
    ],
)
def test_refusals(options, words):
    (fault,) = faults(minimizing(SPACE, **options))
    assert words in fault


def test_a_small_space_gets_the_budget_that_is_left():
    def slow_starter(point):
        return [1 / step if point["n"] == 2 else 0.5 + point["n"] / 10 for step in range(1, 17)]

    spec = minimizing({"n": Int(0, 2)}, trial_steps=16, max_total_steps=1000)
    ran = Simulation(spec, Trainer(slow_starter)).run()
    assert (len(finished(ran)), ran.spent) == (3, 48)


def test_trials_that_end_by_themselves_do_not_keep_the_others_from_going_on():
    def bailing(point):
        return falling({"x": 1 - point["x"]}, 2 if point["x"] > 0.6 else 16)

    for seed in range(5):
        ran = run(Trainer(bailing), seed, trial_steps=16, max_total_steps=100)
        assert 16 in [trial.step for trial in finished(ran)]


def test_a_region_that_diverges_late_does_not_take_the_whole_budget():
    def late(point):
        return [
            math.nan if point["x"] > 0.4 and step > 9 else 1 - point["x"] + 1 / step for step in range(1, 17)
        ]

    for seed in range(5):
        ran = Simulation(minimizing(SPACE, trial_steps=16, max_total_steps=240), Trainer(late), seed).run()
        assert any(trial.point["x"] <= 0.4 for trial in finished(ran))


@pytest.mark.parametrize(("start", "goes_on"), [([1.5, 1.1], True), ([1.1, 1.1], False), ([1e9, 9], False)])
def test_a_trial_that_still_falls_fast_goes_on_but_not_for_a_huge_first_loss(start, goes_on):
    curves = [[1, 1], start, [2, 2], [3, 3]]
    spec = minimizing({"n": Int(0, 3)}, "grid", trial_steps=8, min_trial_steps=2, max_trials=4)
    ran = Simulation(spec, Trainer(lambda point: [*curves[point["n"]], *[0.5] * 6])).run()
    assert (ran.trials[1].step == 8) == goes_on
