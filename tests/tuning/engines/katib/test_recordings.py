"""What real Katib was recorded doing: the double must do the same, and tuneline must read it rightly."""

import json

import katib_double
import pytest
from helpers import shared
from made import katib_run

from tuneline import Experiment, State
from tuneline.cluster.resources import timestamp
from tuneline.jobs.summary import measure
from tuneline.records import RunStatus, TaskStatus
from tuneline.tuning.engines.katib.diagnosis import (
    CERTAIN,
    GIVE_UP,
    search_stall,
    suggestion_failure,
    unjudged,
)
from tuneline.tuning.engines.katib.objects import assignments
from tuneline.tuning.engines.katib.trial_logs import TrialLog
from tuneline.tuning.engines.katib.trial_outcomes import attempt_of
from tuneline.tuning.judging import judge

WITH_TRIALS = """success grid grid-of-doubles early-stopping evicted-and-replaced goal-reached all-trials-fail
no-metric trial-faster-than-collector nan nan-with-filter failure-budget evicted script-ends-in-newline
image-missing unschedulable hyperband""".split()  # noqa: SIM905


def recording(name):
    recorded = json.loads((shared("katib-recordings") / f"{name}.json").read_text())
    status = recorded["statuses"][-1]["status"]
    metadata = {"name": name, "namespace": "team", "creationTimestamp": status["startTime"]}
    experiment = recorded["submitted"] | {
        "metadata": metadata,
        "spec": recorded["stored_spec"],
        "status": status,
    }
    return experiment, recorded["trials"], recorded


def outline(status):
    return [(each["type"], each["status"], each["reason"]) for each in status["conditions"]]


@pytest.mark.parametrize("name", [*WITH_TRIALS, "bad-settings", "grid-too-small", "unreferenced-parameter"])
def test_the_double_gives_katibs_experiment_status(name):
    experiment, trials, recorded = recording(name)
    real = experiment.pop("status")
    refused = suggestion_failure({"status": recorded["suggestion_status"]}) is not None
    doubled = katib_double.experiment_status(experiment, trials, refused)

    def counters(status):
        active = ("trialsPending", "trialsRunning")  # Katib stops moving trials between these at the end.
        counts = {key: value for key, value in status.items() if isinstance(value, int) and key not in active}
        return counts, sum(status.get(key, 0) for key in active)

    def optimum(status):
        return status["currentOptimalTrial"]["observation"]

    assert outline(doubled) == outline(real)
    assert counters(doubled) == counters(real)
    if not name.startswith("nan"):  # There, it depends on the order in which Katib's cache lists trials.
        assert optimum(doubled) == optimum(real)


@pytest.mark.parametrize("name", WITH_TRIALS)
def test_the_double_gives_katibs_trial_conditions(name):
    for trial in recording(name)[1]:
        doubled = katib_double.trial_conditions({}, katib_double.phase(trial))
        assert outline({"conditions": doubled}) == outline(trial["status"])


@pytest.mark.parametrize(
    ("name", "x", "printed"),
    [("early-stopping", "7", ["7.6", "7.5"]), ("nan", "4", [""]), ("no-metric", None, [])],
)
def test_the_double_gives_katibs_observation(name, x, printed):
    trial = next(each for each in recording(name)[1] if x in (None, assignments(each)["x"]))
    doubled = katib_double.observation(["loss"], [("loss", text) for text in printed])
    assert doubled == trial["status"]["observation"]


def read(name):
    manifest, trials, _ = recording(name)
    experiment, run = Experiment(manifest), katib_run(manifest)
    status = RunStatus(id=name, kind="experiment", created=0, objective=experiment.objective)
    for trial in trials:
        attempt = attempt_of(trial, None, TrialLog(), experiment)
        task = TaskStatus(index=0, name=trial["metadata"]["name"], state=attempt.state, reason=attempt.reason)
        measure(task, attempt, run)
        judge(task, attempt, "", run)
        status.tasks.append(task)
    status.choose_best()
    return status, manifest["status"]["currentOptimalTrial"].get("bestTrialName")


@pytest.mark.parametrize(
    "name", ["success", "grid", "early-stopping", "evicted-and-replaced", "goal-reached"]
)
def test_the_best_trial_is_katibs_where_katib_is_right(name):
    status, katibs = read(name)
    assert status.best_value == next(task for task in status.tasks if task.name == katibs).metrics["loss"]
    assert status.counts[State.FAILED] == 0


def test_a_first_nan_that_pinned_katibs_minimum_does_not_hide_the_best():
    assert read("nan-with-filter")[0].best_value == 0.1


def test_a_trial_that_katib_passed_with_nan_has_failed():
    status, _ = read("nan")
    assert [task.reason for task in status.tasks if task.state is State.FAILED] == ["NonFiniteMetric"]
    assert status.best_task.state is State.SUCCEEDED


@pytest.mark.parametrize("name", ["all-trials-fail", "no-metric", "trial-faster-than-collector"])
def test_a_success_without_a_usable_trial_has_no_best(name):
    status, _ = read(name)
    assert status.best is None and status.counts[State.FAILED] == len(status.tasks) > 0


def stall(name, idle, *, sees_events=True):
    experiment, trials, recorded = recording(name)
    suggestion = {"status": recorded["suggestion_status"]}
    stamps = [c["lastTransitionTime"] for each in [suggestion, *trials] for c in each["status"]["conditions"]]
    errors = [
        {"involvedObject": {"kind": event["kind"]}, "message": event["message"], "lastTimestamp": max(stamps)}
        for event in recorded["warning_events"]
        if event["reason"] == "ReconcileError" and sees_events
    ]
    return search_stall(experiment, trials, suggestion, errors, timestamp(max(stamps)) + idle)


@pytest.mark.parametrize(
    ("name", "reason", "words"),
    [
        ("unreferenced-parameter", "RenderError", "unable to find parameter from ParameterAssignment"),
        ("cmaes-bad-sigma", "SuggestionFailed", 'parsing "wide"'),
        ("hyperband", "SearchStalled", "parallelTrialCount + 1"),
        ("early-stopping-no-retain", "SearchStalled", "retain: true"),
    ],
)
def test_a_stall_that_cannot_heal_fails_within_a_minute(name, reason, words):
    found = stall(name, 59)
    assert (found.reason, found.fatal) == (reason, True) and words in found.message
    early = stall(name, CERTAIN - 1)
    assert early is None or not early.fatal


def test_without_the_right_to_events_a_stall_is_reported_and_fails_later():
    soon, late = (stall("unreferenced-parameter", idle, sees_events=False) for idle in (59, GIVE_UP + 1))
    assert (soon.reason, soon.fatal, late.fatal) == ("SearchStalled", False, True)


def test_a_suggestion_service_that_is_not_ready_is_waited_for():
    found = stall("suggestion-unschedulable", 2 * GIVE_UP)
    assert (found.reason, found.fatal) == ("SuggestionPending", False)


@pytest.mark.parametrize("name", ["success", "grid", "early-stopping", "goal-reached"])
def test_the_errors_that_healthy_experiments_meet_are_no_stall(name):
    assert stall(name, CERTAIN + 1) is None


def test_the_cause_of_a_failed_suggestion_is_shown():
    suggestion = {"status": recording("grid-too-small")[2]["suggestion_status"]}
    assert "settings: Max Trial Count: 9 > all possible search combinations: 4." in suggestion_failure(
        suggestion
    )


@pytest.mark.parametrize(
    ("extra", "words"), [([], "katib-db-manager"), (["istio-proxy"], "istio-proxy never ends")]
)
def test_a_trial_that_outlasts_its_primary_container_is_explained(extra, words):
    states = recording("success")[2]["one_pod"]["status"]["containerStates"]
    statuses = [{"name": name, "state": state} for name, state in states.items()]
    statuses += [{"name": name, "state": {"running": {}}} for name in extra]
    trial, pods = {"spec": {"primaryContainerName": "trial"}}, [{"status": {"containerStatuses": statuses}}]
    ended = timestamp(states["trial"]["terminated"]["finishedAt"])
    assert unjudged(trial, pods, ended + 5) is None
    assert words in unjudged(trial, pods, ended + 59).message
    assert unjudged(trial, pods, ended + GIVE_UP + 1).fatal


def test_a_training_job_that_katib_does_not_watch_is_explained_once_its_workers_have_ended():
    states = recording("success")[2]["one_pod"]["status"]["containerStates"]
    statuses = [{"name": name, "state": state} for name, state in states.items()]
    master = {"status": {"phase": "Succeeded", "containerStatuses": statuses}}
    trial = {"spec": {"primaryContainerName": "trial", "runSpec": {"kind": "PyTorchJob"}}}
    later = timestamp(states["trial"]["terminated"]["finishedAt"]) + 59

    assert unjudged(trial, [master, {"status": {"phase": "Running"}}], later) is None
    stall = unjudged(trial, [master, {"status": {"phase": "Failed"}}], later)
    assert "If PyTorchJob was installed after Katib, restart katib-controller." in stall.message
