"""The embedded engine on a cluster that has no Katib."""

import pytest
from helpers import eventually

import tuneline
from tuneline import State
from tuneline.jobs.kubernetes.labels import run_labels
from tuneline.jobs.kubernetes.pods import restricted_pod

pytestmark = [pytest.mark.cluster, pytest.mark.usefixtures("nothing_left")]


def experiment(image, script, values, **spec):
    """A grid over `x`, whose trials are a shell script in an image with no tuneline."""
    template = restricted_pod(image, [])
    template["spec"]["containers"][0] |= {
        "command": ["sh", "-c", script],
        "env": [{"name": "X", "value": "${trialParameters.x}"}],
    }
    return {
        "apiVersion": "kubeflow.org/v1beta1",
        "kind": "Experiment",
        "metadata": {"name": "by-hand"},
        "spec": {
            "objective": {"type": "minimize", "objectiveMetricName": "loss"},
            "algorithm": {"algorithmName": "grid"},
            "maxTrialCount": len(values),
            "maxFailedTrialCount": len(values),
            "parallelTrialCount": len(values),
            "parameters": [{"name": "x", "parameterType": "discrete", "feasibleSpace": {"list": values}}],
            "trialTemplate": {
                "primaryContainerName": "main",
                "trialParameters": [{"name": "x", "reference": "x"}],
                "trialSpec": {"apiVersion": "batch/v1", "kind": "Job", "spec": {"template": template}},
            },
            **spec,
        },
    }


def test_a_hand_written_trial_is_held_to_its_task_timeout(bare_image):
    source = experiment(bare_image, "echo stuck; sleep 600", ["1"])

    with pytest.raises(tuneline.ExperimentFailed) as caught:
        tuneline.KatibController().submit(source, task_timeout=1).wait()

    (trial,) = caught.value.result.trials
    assert (trial.reason, trial.log_tail) == ("Timeout", "stuck")


def test_a_hand_written_trial_is_stopped_early(bare_image):
    script = "echo loss=$X; echo loss=$X; test $X = 1 || sleep 600"
    settings = [{"name": "min_trials_required", "value": "1"}, {"name": "start_step", "value": "2"}]
    stopping = {"algorithmName": "medianstop", "algorithmSettings": settings}
    source = experiment(bare_image, script, ["1", "9"], earlyStopping=stopping, parallelTrialCount=1)

    result = tuneline.KatibController().submit(source, initial={"x": 1}).wait()

    assert [trial.state for trial in result.trials] == [State.SUCCEEDED, State.EARLY_STOPPED]
    assert result.trials[1].metrics == {"loss": 9}


def test_an_evicted_hand_written_trial_runs_again_and_is_not_a_failure(kubernetes, bare_image):
    script = "echo started; case $HOSTNAME in *-u0-*) sleep 600;; esac; echo loss=$X"
    handle = tuneline.KatibController().submit(experiment(bare_image, script, ["1"]))
    eventually(lambda: "started" in handle.logs())

    kubernetes.evict(*kubernetes.pods(run_labels(handle.run, "u0")))

    (trial,) = handle.wait().trials
    assert (trial.state, trial.attempts) == (State.SUCCEEDED, 2)
    assert handle.logs(trial.name) == "started\n[tuneline] attempt 2\nstarted\nloss=1\n"
