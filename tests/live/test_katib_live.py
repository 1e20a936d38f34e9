"""What only real Katib can show. The Katib scenarios and the behaviour suite run on it too.

TUNELINE_TEST_KATIB_SDK_PYTHON names the interpreter of an environment with tuneline's extra `katib-sdk`.
"""

import json
import os
import subprocess

import pytest
import trainers
from helpers import REPO
from katib_bench import LIMIT, SHELL_IMAGE, algorithm, container_of, experiment

from tuneline import Choice, Float, State, tune_async
from tuneline.cluster.resources import Resource, name_of
from tuneline.jobs.kubernetes.pod_outcomes import has_ended
from tuneline.tuning.experiment.protections import for_katib

pytestmark = [pytest.mark.live, pytest.mark.katib, pytest.mark.timeout(3600)]

PROJECT = REPO / "tests" / "support" / "project"
LATEST = {
    "type": "minimize",
    "objectiveMetricName": "loss",
    "metricStrategies": [{"name": "loss", "value": "latest"}],
}


@pytest.fixture
def bench(real_katib):
    return real_katib


def katibs_latest(bench, name, trial):
    [found] = (each for each in bench.trials(name) if name_of(each) == trial.name)
    return {each["name"]: float(each["latest"]) for each in found["status"]["observation"]["metrics"]}


def test_the_digits_experiment_learns(bench):
    """As it is rendered, which is how the Katib UI would send it."""
    rendered = bench.controller.render("digits-random", image=bench.sandbox.settings.image)
    result = bench.from_the_ui(for_katib(rendered).manifest).wait(4 * LIMIT)
    assert result.status.counts[State.SUCCEEDED] == rendered.max_trials
    assert result.objective.value > 0.9
    assert type(result.params["units"]) is int
    for trial in result.trials:
        assert katibs_latest(bench, result.id, trial)["val_loss"] == trial.curves["val_loss"][-1][1]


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


def test_latest_is_the_last_of_200_quick_reports(bench):
    """Each follows an unfinished progress bar, and the last is neither the lowest nor the highest."""
    code = "import tuneline; [(print(end='.'), tuneline.report(loss=n * 77 % 201)) for n in range(1, 201)]"
    manifest = experiment("reports", f'python3 -c "{code}"', ["1"], objective=LATEST)
    container_of(manifest)["image"] = bench.sandbox.settings.image
    result = bench.controller.submit(manifest).wait(LIMIT)
    assert (
        result.objective.value == katibs_latest(bench, "reports", result.trials[0])["loss"] == 200 * 77 % 201
    )


def test_the_log_gives_latest_where_200_lines_have_no_time(bench):
    script = "for n in $(seq 200); do echo loss=$((n * 77 % 201)); done"
    result = bench.controller.submit(experiment("lines", script, ["1"], objective=LATEST)).wait(LIMIT)
    assert result.objective.value == 200 * 77 % 201
    misled = katibs_latest(bench, "lines", result.trials[0])["loss"] != result.objective.value
    assert any("is not the last in a trial's log" in each for each in result.warnings) == misled


def test_katib_has_a_functions_score_metrics_and_choices(bench):
    space = {"layers": Choice([(64, 32)]), "units": Choice([4])}
    options = {"minimize": "loss", "algorithm": "grid", "fixed": {"epochs": 200}, "code_dir": PROJECT}
    result = tune_async(trainers.descends, space, name="function", **options).wait(LIMIT)
    [trial], [katibs] = result.trials, bench.trials("function")
    assert result.params == {"layers": [64, 32], "units": 4}
    assert {"name": "layers", "value": "[64 32]"} in katibs["spec"]["parameterAssignments"]
    assert katibs_latest(bench, "function", trial) == {
        name: trial.metrics[name] for name in ("loss", "accuracy")
    }


def test_in_pbt_a_child_starts_from_its_parents_checkpoint(bench):
    """The claim of the suggestion service needs a default StorageClass, or a free volume."""
    options = {
        "maximize": "rounds",
        "algorithm": "pbt",
        "max_trials": 9,
        "max_concurrent": 3,
        "code_dir": PROJECT,
    }
    handle = tune_async(trainers.goes_on, {"rate": Float(0.1, 0.5, step=0.1)}, name="population", **options)
    result = handle.wait(4 * LIMIT)
    labels = {name_of(each): each["metadata"]["labels"] for each in bench.trials("population")}
    parents = {name: each.get("pbt.suggestion.katib.kubeflow.org/parent") for name, each in labels.items()}
    assert parents[result.best_trial] and result.objective.value > 2
    for name, parent in parents.items():
        assert f"{parent or 'lineage:'} {name}\n" in handle.logs(name)
    assert not any("afresh" in warning for warning in result.warnings)


def test_a_pytorch_job_is_a_trial(bench):
    """The operator gives each pod its rank, and only the master's metrics count."""
    if not bench.admin.serves(Resource("kubeflow.org/v1", "PyTorchJob")):
        pytest.skip("this cluster has no training operator")
    manifest = experiment("torch", "sleep 15; echo loss=$RANK.$X; echo of $WORLD_SIZE", "35")
    template = manifest["spec"]["trialTemplate"]
    pod = {"spec": {"containers": [container_of(manifest) | {"name": "pytorch"}]}}
    roles = {
        role: {"replicas": 1, "restartPolicy": "Never", "template": pod} for role in ("Master", "Worker")
    }
    job = {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "spec": {"pytorchReplicaSpecs": roles}}
    template |= {"primaryContainerName": "pytorch", "trialSpec": job}
    handle = bench.controller.submit(manifest)
    result = handle.wait(2 * LIMIT)
    assert (result.params, result.objective.value) == ({"x": 3}, 0.3)
    assert result.status.counts[State.SUCCEEDED] == 2
    assert handle.logs(result.best_trial).startswith("loss=0.3\n")
