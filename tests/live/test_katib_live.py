"""What only real Katib can show. The Katib scenarios and the behaviour suite run on it too.

TUNELINE_TEST_KATIB_SDK_PYTHON names the interpreter of an environment with tuneline's extra `katib-sdk`.
"""

import json
import os
import subprocess

import pytest
from helpers import REPO
from katib_bench import LIMIT, SHELL_IMAGE, algorithm, experiment

from tuneline import Float, State, tune_async
from tuneline.jobs.kubernetes.pod_outcomes import has_ended

pytestmark = [pytest.mark.live, pytest.mark.katib, pytest.mark.timeout(3600)]


@pytest.fixture
def bench(real_katib):
    return real_katib


def test_the_digits_experiment_learns(bench):
    """As it is rendered, which is how the Katib UI would send it."""
    rendered = bench.controller.render("digits-random", image=bench.sandbox.settings.image)
    result = bench.from_the_ui(rendered.manifest).wait(4 * LIMIT)
    assert result.status.counts[State.SUCCEEDED] == rendered.max_trials
    assert result.objective.value > 0.9
    assert type(result.params["units"]) is int


def test_katibs_own_sdk_sees_the_same_result(bench):
    python = os.environ.get("TUNELINE_TEST_KATIB_SDK_PYTHON") or pytest.skip("no environment has the SDK")
    command = [python, REPO / "tests" / "live" / "katib_sdk_user.py", SHELL_IMAGE]
    done = subprocess.run(command, capture_output=True, text=True, timeout=LIMIT)
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert seen == {"ours": {"x": 2}, "theirs": {"x": "2"}, "succeeded": True, "same_trial": True}


def test_a_template_in_a_config_map_is_run(bench):
    manifest = experiment("config-map", "sleep 8; echo loss=0.$X", ["5"])
    template = manifest["spec"]["trialTemplate"]
    data = {"job": json.dumps(template.pop("trialSpec"))}
    bench.admin.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "trial"}, "data": data})
    template["configMap"] = {
        "configMapName": "trial",
        "configMapNamespace": bench.namespace,
        "templatePath": "job",
    }
    for key, kind in (("successCondition", "Complete"), ("failureCondition", "Failed")):
        template[key] = f'status.conditions.#(type=="{kind}")#|#(status=="True")#'
    result = bench.controller.submit(manifest).wait(LIMIT)
    assert (result.params, result.objective.value) == ({"x": 5}, 0.5)


@pytest.mark.parametrize(("name", "restarts"), [("tpe", True), ("grid", False)])
def test_from_a_volume_katib_restarts_only_an_algorithm_that_learns_the_trials_again(bench, name, restarts):
    """The claim of the suggestion service needs a default StorageClass, or a free volume."""
    spec = {"algorithm": algorithm(name), "maxTrialCount": 1, "parallelTrialCount": 1}
    manifest = experiment(f"volume-{name}", "echo loss=0.$X", "123", resumePolicy="FromVolume", **spec)
    handle = bench.controller.submit(manifest)
    handle.wait(LIMIT)
    uid = bench.get(handle.id)["metadata"]["uid"]
    bench.soon(lambda: not [pod for pod in bench.pods(handle.id) if not has_ended(pod)])

    result = handle.resume(max_trials=2).wait(LIMIT)
    assert [trial.state for trial in result.trials] == [State.SUCCEEDED] * 2
    assert (bench.get(handle.id)["metadata"]["uid"] == uid) == restarts


def test_a_generated_experiment_is_resumed_and_its_trial_runs_again_here(bench):
    space = {"x": Float(0, 1)}
    handle = tune_async("sh -c 'echo loss={x}'", space, minimize="loss", max_trials=1, name="generated")
    [first] = handle.wait(LIMIT).trials
    result = handle.resume(max_trials=2).wait(LIMIT)
    assert result.trials[0] == first and result.trials[1].params != first.params
    assert "does not know the earlier trials" in result.warnings[0]
    assert handle.rerun(first) is None


def test_a_wrong_primary_container_is_named(bench):
    manifest = experiment("primary", "echo loss=1", ["1"])
    manifest["spec"]["trialTemplate"]["primaryContainerName"] = "other"
    handle = bench.from_the_ui(manifest)
    error = bench.failure(handle)
    handle.delete()
    assert "no container named 'other'. Correct primaryContainerName." in str(error)
