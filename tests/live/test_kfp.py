"""Pipelines and schedules on real Kubeflow Pipelines, with real Katib.

Beside the variables of `cluster_fixtures.py`, whose image must have the `pipelines` extra:

    TUNELINE_TEST_KFP_HOST       the API's address
    TUNELINE_TEST_KFP_NAMESPACE  where its steps run, labelled for Katib; by default, kubeflow

Run with `-s` to see each command and what it printed.
"""

import json
import os
import secrets
import shlex
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from helpers import REPO, TUNELINE, cli, eventually

import tuneline
from tuneline import kubeflow
from tuneline.cluster.apiserver import Cluster
from tuneline.cluster.rbac import rbac_manifests
from tuneline.cluster.resources import JOBS, PODS, Resource, name_of
from tuneline.kubeflow.client import server as client
from tuneline.models import ModelRegistry
from tuneline.settings import Settings, load_settings
from tuneline.store import Store

pytestmark = [pytest.mark.live, pytest.mark.timeout(2400), pytest.mark.xdist_group("kfp")]  # One at a time.

EXPERIMENTS, TRIALS = (Resource("kubeflow.org/v1beta1", kind) for kind in ("Experiment", "Trial"))
ECHO, RESTING = "small_pipelines.py:echo", "small_pipelines.py:resting"
AWKWARD = 'it\'s "$$5" $(KFP_POD_NAME) {{workflow.name}} [[RunUUID]] python3 ${trialParameters.x}\nnaïve: 007'


@pytest.fixture(autouse=True)
def admin(workspace, monkeypatch):
    """Sets up KFP's namespace as the manual does, and a project with a profile in the working folder."""
    test = {name.removeprefix("TUNELINE_TEST_"): value for name, value in os.environ.items()}
    if "KFP_HOST" not in test:
        pytest.skip("TUNELINE_TEST_KFP_HOST is not set")
    name = f"tuneline-test-{secrets.token_hex(3)}"
    settings = Settings(
        backend="kubernetes",
        context=test["CONTEXT"],
        namespace=test.get("KFP_NAMESPACE", "kubeflow"),
        image=test["IMAGE"],
        store=f"{test['STORE']}/{name}",
        store_endpoint=test.get("STORE_ENDPOINT"),
        store_secret=name,
        driver_service_account=name,
        kfp_host=test["KFP_HOST"],
    )
    for variable, value in settings.to_env().items():
        monkeypatch.setenv(variable, value)
    for module in ("small_pipelines.py", "line_model.py", "endless.py"):
        shutil.copy(REPO / "tests/support/project" / module, workspace)

    cluster = Cluster(settings)
    keys = {key: value for key, value in os.environ.items() if key.startswith("AWS_")}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": keys}
    made = [cluster.create(manifest) for manifest in (secret, *rbac_manifests(cluster.namespace, name))]
    yield cluster
    for schedule in kubeflow.list_schedules():
        if schedule.name.startswith(name):
            kubeflow.delete_schedule(schedule.name)
    for each in made:
        cluster.delete(Resource.of(each), name_of(each))


@pytest.fixture
def name(admin):
    return admin.settings.store_secret


def shell(line, code=0):
    done = cli(*shlex.split(line), code=code)
    print(f"\n$ tuneline {line}\n{done.stderr}{done.stdout}", end="", flush=True)
    return done.stdout + done.stderr


def patiently(probe):
    return eventually(lambda: probe() or time.sleep(2), timeout=1200)


def server():
    return client.Server(load_settings())


def schedule(name):
    return next(each for each in kubeflow.list_schedules() if each.name == name)


def next_run(name, after=None):
    """Wait for the schedule's next tick."""
    return patiently(lambda: (run := schedule(name).last_run) and run.id != after and run).id


def test_upload_versions_and_paging(name):
    assert "created, version v1-" in shell(f"pipeline upload {ECHO} --name {name}")
    assert "unchanged, version v1-" in shell(f"pipeline upload {ECHO} --name {name}")
    assert "updated, version v2-" in shell(f"pipeline upload {ECHO} --name {name} --set text=hello")
    uploads = [kubeflow.upload_pipeline(ECHO, {"times": times}, name=name) for times in range(2, 13)]
    assert "unchanged, version v13-" in shell(f"pipeline upload {ECHO} --name {name} --set times=12")
    assert "updated, version v14-" in shell(f"pipeline upload {ECHO} --name {name}")

    kfp = server()
    method = kfp.api.pipelines.pipeline_service_list_pipeline_versions
    rows = kfp.rows(method, "pipeline_versions", pipeline_id=uploads[0].pipeline_id, page_size=3)
    assert sorted(int(row["display_name"][1:].partition("-")[0]) for row in rows) == list(range(1, 15))


def test_every_schedule_command(name, monkeypatch):
    assert shell(f"schedule create {name} {ECHO} --cron '0 2 * * 7' --set text=a").count("02:00 UTC") == 3
    shell(f"schedule create {name}-b {ECHO} --cron '*/10 3 1,15 jan-mar sat-sun' --set text=a")
    shell(f"schedule create {name} {ECHO} --every 6h --set text=b")
    assert "Paused" in shell(f"schedule pause {name}")
    assert "paused" in shell("schedule list")
    assert "Next runs" in shell(f"schedule resume {name}")

    monkeypatch.setattr(client, "PAGE_SIZE", 1)
    ours = [(each.name, each.when) for each in kubeflow.list_schedules() if each.name.startswith(name)]
    assert ours == [(name, "every 6h"), (f"{name}-b", "*/10 3 1,15 JAN-MAR SAT-7")]
    shell(f"schedule delete {name}")
    assert "No schedule" in shell(f"schedule pause {name}", code=2)


def test_ticks_do_not_overlap_and_a_run_outlives_its_schedule(name):
    shell(f"schedule create {name} {RESTING} --every 5s --set seconds=30")
    run_id = next_run(name)
    patiently(lambda: any(step.state == "RUNNING" for step in schedule(name).last_run.steps))
    time.sleep(15)
    assert schedule(name).last_run.id == run_id
    assert run_id in shell(f"schedule delete {name}")
    shell(f"pipeline wait {run_id}")


def test_a_failed_step_is_quoted():
    said = shell(f"pipeline run {RESTING} --set seconds=-1", code=1)
    assert "The step rest failed" in said and "sleep length must be non-negative" in said


def test_a_step_that_cannot_start_says_why(monkeypatch):
    monkeypatch.setenv("TUNELINE_STORE_SECRET", "no-such-secret")
    run = kubeflow.submit_pipeline("tune_and_train")
    stalled = patiently(lambda: (status := run.status()).reason and status)
    print(stalled.state, stalled.message)
    assert "no-such-secret" in stalled.message
    shell(f"pipeline cancel {run.id}")
    patiently(lambda: run.status().state.final)
    assert "terminated" in shell(f"pipeline wait {run.id}", code=1)


def write_values(**values):
    """A grid of two slopes, each with a one-entry list of each awkward kind."""
    lists = {
        "slope": ("discrete", ["1.5", "2.0"]),
        "units": ("discrete", ["3"]),
        "tag": ("categorical", ["007"]),
    }
    spec = {
        "objective": {"type": "minimize", "objectiveMetricName": "error"},
        "algorithm": {"algorithmName": "grid"},
        "maxTrialCount": 2,
        "parallelTrialCount": 2,
        "parameters": [
            {"name": key, "parameterType": kind, "feasibleSpace": {"list": entries}}
            for key, (kind, entries) in lists.items()
        ],
    }
    experiment = {"apiVersion": "kubeflow.org/v1beta1", "kind": "Experiment", "metadata": {"name": "line"}}
    Path("line.yaml").write_text(json.dumps(experiment | {"spec": spec}))
    values |= {"trainer": "line_model:train", "evaluator": "line_model:evaluate", "experiment": "line.yaml"}
    Path("values.json").write_text(json.dumps(values | {"options": {"cpu": "10m"}}))


def put_data(slope):
    store = Store.open(load_settings())
    store.put("line/train.json", json.dumps([[1, slope], [2, 2 * slope]]).encode())
    store.put("line/test.json", json.dumps([[3, 3 * slope]]).encode())
    return store.uri("line")


def test_tune_and_train_from_upload_to_a_model(name, admin):
    fixed = {"note": AWKWARD, "big": 2**53 + 1, "whole": 2.0, "nothing": None}
    write_values(data=put_data(2), fixed=json.dumps(fixed))
    upload = json.loads(
        cli(
            "pipeline", "upload", "tune_and_train", "--name", name, "--values", "values.json", "--json"
        ).stdout
    )
    print(upload)

    # As the UI starts it: the uploaded version, with its defaults.
    kfp = server()
    version = {"pipeline_id": upload["pipeline_id"], "pipeline_version_id": upload["version_id"]}
    body = {
        "display_name": name,
        "experiment_id": kfp.experiment(name),
        "pipeline_version_reference": version,
    }
    run = kfp.send(kfp.api.runs.run_service_create_run, body)
    assert "[evaluate] SUCCEEDED" in shell(f"pipeline wait {run['run_id']}")

    runs = {each.id.partition("-")[0]: each.id for each in tuneline.list_runs()}
    assert admin.get(EXPERIMENTS, runs["line"])["status"]["trialsSucceeded"] == 2
    shell(f"status {runs['line']}")
    model = json.loads((tuneline.attach(runs["train"]).download() / "model.json").read_text())
    print("The model:", model)
    expected = {"slope": 2.0, "units": 3, "tag": "007", **fixed}
    assert json.dumps(model, sort_keys=True) == json.dumps(expected, sort_keys=True)


def test_two_ticks_of_a_scheduled_retrain(name):
    write_values(name="line", data=put_data(2), metric="error", direction="minimize")
    shell(f"schedule create {name} retrain --cron '* * * * *' --values values.json")
    first = next_run(name)
    shell(f"schedule pause {name}")
    shell(f"pipeline wait {first}")
    shell("models list")

    put_data(1.5)
    shell(f"schedule resume {name}")
    second = next_run(name, first)
    shell(f"schedule pause {name}")
    shell(f"pipeline wait {second}")
    shell("models list")
    registry = ModelRegistry()
    versions = [registry.version("line", number) for number in (1, 2)]
    assert [(each.params["slope"], each.run_id) for each in versions] == [(2.0, first), (1.5, second)]
    assert registry.last_decision("line").current == 2

    shell(f"schedule resume {name}")
    third = next_run(name, second)
    shell(f"schedule pause {name}")
    assert "[tune]" not in shell(f"pipeline wait {third}")
    shell("schedule list")


def test_a_terminated_run_leaves_no_trial_or_job_running(admin):
    write_values()

    def work():
        ids = [each.id for each in tuneline.list_runs()]
        found = (each for kind in (EXPERIMENTS, TRIALS, JOBS, PODS) for each in admin.list(kind))
        ours = (each for each in found if any(run_id in json.dumps(each["metadata"]) for run_id in ids))
        return sorted(
            f"{each['kind']} {name_of(each)} {each.get('status', {}).get('phase', '')}" for each in ours
        )

    def all_started():
        statuses = [tuneline.attach(each.id).status() for each in tuneline.list_runs()]
        return sum(status.counts["RUNNING"] for status in statuses) == 3

    command = [*TUNELINE, "pipeline", "run", "endless.py", "--set", "experiment=line.yaml"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as follower:
        run_id = follower.stderr.readline().split()[1].rstrip(":")
        patiently(lambda: follower.poll() or all_started())
        print("Before:", *(before := work()), sep="\n  ")
        assert sum(line.startswith("Trial") for line in before) == 2
        assert sum(line.endswith("Running") for line in before) >= 3
        shell(f"pipeline cancel {run_id}")
        terminated = time.monotonic()
        print(said := follower.stderr.read())
        assert follower.wait() == 1 and "terminated" in said

    patiently(
        lambda: (
            not any(
                line.startswith(("Experiment", "Trial")) or line.endswith(("Running", "Pending"))
                for line in work()
            )
        )
    )
    print(f"After {time.monotonic() - terminated:.0f} s:", work())
    shell("list")
