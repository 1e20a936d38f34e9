"""What a resume refuses, drops and survives. `behaviour/test_resume.py` has the plain cases."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import cli
from katib_bench import experiment

import tuneline
from tuneline import Choice, Float, InputError, Int
from tuneline.options import SearchOptions, parse
from tuneline.tuning import resuming
from tuneline.tuning.algorithms.base import Fate, Reading
from tuneline.tuning.algorithms.registry import open_algorithm
from tuneline.tuning.from_python import read_search

ECHO = "echo loss={x}"


def search_of(trainer=ECHO, x=None, **options):
    options = {"minimize": "loss", "algorithm": "random", "max_concurrent": 1} | options
    search = tuneline.tune_async(trainer, {"x": x or Float(0, 1)}, **options)
    search.follow()
    return search


def test_what_cannot_go_on_is_refused_with_the_fix_and_changes_nothing():
    search = search_of(x=Choice([1, 2, 3]), algorithm="grid", max_trials=2, id="grid")
    for totals, words in [
        ({}, r"spent 2 of max_trials=2.* Give a larger total"),
        ({"max_duration": "1h"}, "spent 2 of max_trials=2"),
        ({"max_trials": 1}, "for 1 more give max_trials=3"),
        ({"max_trials": 3, "max_total_steps": 2}, "spent 2 of max_total_steps=2"),
        ({"max_trials": 3, "max_duration": "1ms"}, "leaves it no time"),
        ({"max_trials": "many"}, "max_trials is 'many'"),
    ]:
        with pytest.raises(InputError, match=words):
            search.resume(**totals)
    assert (search.status().state, search.folder.reopenings()) == ("SUCCEEDED", [])

    result = search.resume(max_trials=10).wait()
    assert (sorted(trial.params["x"] for trial in result.trials), result.status.total) == ([1, 2, 3], 3)
    assert "warm_start='grid'" in cli("resume", "grid", "--max-trials", 11, code=2).stderr
    assert search_of(x=Choice([1, 2, 3]), algorithm="grid", max_trials=2, id="grid").run.count == 3
    header, row = map(str.split, cli("list").stdout.splitlines())
    assert (header[4], row[5]) == ("BEST", "loss=1")


def test_a_reached_goal_is_dropped_and_failures_get_room():
    search = search_of(goal=1, max_trials=3)
    result = search.resume().wait()
    assert (len(result.trials), result.status.reason) == (3, "MaxTrialsReached")
    assert "ended on its goal, 1." in result.warnings[0]

    search = search_of("sh -c 'exit 1' {x}", max_failed_trials=2, max_trials=9)
    status = search.resume().follow()
    assert (status.reason, status.counts["FAILED"]) == ("TooManyFailures", 4)
    assert "As many may fail again" in status.warnings[0]


def test_the_time_that_a_search_stood_still_does_not_count():
    search = search_of("sh -c 'sleep 600' {x}", max_duration=1)
    with pytest.raises(InputError, match="has run for 1s, so max_duration=1s leaves it no time"):
        search.resume(max_trials=5)
    time.sleep(2)
    began = time.time()
    status = search.resume(max_duration=3).follow()
    assert status.finished - began >= 2 and "max_duration" in status.message


def test_a_resume_that_was_cut_short_is_completed_and_two_at_once_are_one():
    search = search_of(max_trials=1)
    reopening = resuming.plan(search.run, search.folder, search.status(), {"max_trials": 2})
    reopening.time -= 60
    reopening.create(search.folder.store, search.folder.reopening_key(1))
    with pytest.raises(InputError, match="came first, and it goes on with max_trials=2"):
        tuneline.attach(search.id).resume(max_trials=7)
    assert len(search.wait().trials) == 2

    def resume(handle):
        try:
            return handle.resume(max_trials=4).id
        except InputError as error:
            return error.reason

    with ThreadPoolExecutor(3) as pool:
        answers = set(pool.map(resume, [tuneline.attach(search.id) for _ in range(3)]))
    assert answers - {"StillRunning", "NoBudget"} == {search.id}
    assert [trial.state for trial in search.wait().trials] == ["SUCCEEDED"] * 4
    assert [each.limits["max_trials"] for each in search.folder.reopenings()] == [2, 4]


def test_a_trial_that_replaces_a_lost_one_is_told_its_own_name():
    manifest = experiment("named", "echo I am $NAME; echo loss=$X", ["1", "2"], maxTrialCount=1)
    manifest["spec"] |= {"parallelTrialCount": 1}
    template = manifest["spec"]["trialTemplate"]
    template["trialParameters"].append({"name": "name", "reference": "${trialSpec.Name}"})
    container = template["trialSpec"]["spec"]["template"]["spec"]["containers"][0]
    container["env"].append({"name": "NAME", "value": "${trialParameters.name}"})
    search = tuneline.KatibController().submit(manifest)
    search.wait()
    shutil.rmtree(search.folder.store.local_path(search.folder.units_prefix))

    replaced = search.resume(max_trials=2).wait().trials[0]
    assert replaced.name.endswith("-0b") and f"I am {replaced.name}\n" in search.logs(0)


def test_hyperband_promotes_the_best_newcomer_of_a_bracket_that_has_widened():
    hyperband = ("hyperband", {"resource_name": "epochs", "r_l": 9, "eta": 3})
    options = parse(SearchOptions, {"minimize": "loss", "algorithm": hyperband})
    spec, proposals = read_search({"x": Float(0, 1), "epochs": Int(1, 9)}, options, "auto")[0], []
    for total in (7, 13):
        algorithm = open_algorithm(spec.model_copy(update={"max_trials": total}), 0)
        for number in range(total):
            if number < len(proposals):
                algorithm.adopt(proposals[number])
            else:
                proposals.append(algorithm.ask())
            algorithm.tell(number, Fate.FINISHED, Reading(loss=-number))  # Each beats those before it.
    assert [each.point["epochs"] for each in proposals] == [1] * 4 + [3, 3, 9] + [1] * 5 + [3]
    assert proposals[-1].point["x"] == proposals[-2].point["x"]
