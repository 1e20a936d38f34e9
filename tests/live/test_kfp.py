"""Pipelines and schedules on real Kubeflow Pipelines, with real Katib.

Beside the variables of `cluster_fixtures.py`, whose image must have the `pipelines` extra:

    TUNELINE_TEST_KFP_HOST       the API's address
    TUNELINE_TEST_KFP_NAMESPACE  where its steps run, labelled for Katib; by default, kubeflow

Run with `-s` to see each command and what it printed.
"""

import json
import os
import re
import secrets
import shlex
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
from helpers import REPO, TUNELINE, cli, eventually
from kfp import compiler, dsl
from package_index import PackageIndex
from webhook_server import Webhook

import tuneline
from tuneline import kubeflow
from tuneline.cluster.apiserver import Cluster
from tuneline.cluster.rbac import rbac_manifests
from tuneline.cluster.resources import JOBS, NAMESPACES, PODS, Resource, name_of
from tuneline.components import load_dataset, promote, train
from tuneline.doctor.kfp_check import check_steps
from tuneline.errors import NotFound, SetupError
from tuneline.kubeflow.client import server as client
from tuneline.models import ModelRegistry, current_path
from tuneline.settings import Settings, load_settings
from tuneline.store import Store

pytestmark = [pytest.mark.live, pytest.mark.timeout(2400), pytest.mark.xdist_group("kfp")]  # One at a time.

EXPERIMENTS, TRIALS = (Resource("kubeflow.org/v1beta1", kind) for kind in ("Experiment", "Trial"))
SECRETS = Resource("v1", "Secret")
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
        kfp_namespace=test.get("KFP_NAMESPACE", "kubeflow"),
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
    for schedule in kubeflow.list_schedules(kfp_host=settings.kfp_host):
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


def test_an_uploaded_version_is_run_scheduled_and_listed_by_name(name):
    shell(f"pipeline upload {RESTING} --name {name} --set seconds=0")
    shell(f"pipeline upload {RESTING} --name {name} --set seconds=-1")
    assert "[rest] SUCCEEDED" in shell(f"pipeline run {name} --version v1")
    said = shell(f"pipeline run {name}", code=1)
    assert "The step rest failed" in said and "sleep length must be non-negative" in said

    assert f"{name}@v2-" in shell(
        f"schedule create {name} {name} --version latest --every 5s --set seconds=1"
    )
    tick = next_run(name)
    shell(f"schedule pause {name}")
    assert "[rest] SUCCEEDED" in shell(f"pipeline wait {tick}")

    assert name in shell("pipeline list")
    listing = kubeflow.list_pipelines(name)
    assert [each.version[:2] for each in listing.pipelines] == ["v2", "v1"]
    assert [run.state for run in listing.runs[-3:]] == ["SUCCEEDED", "FAILED", "SUCCEEDED"]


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


def test_a_failed_run_announces_itself_and_no_other_does(name, admin, monkeypatch):
    with Webhook(os.environ["TUNELINE_TEST_ADDRESS"]) as webhook:
        secret = {"metadata": {"name": f"{name}-hook"}, "stringData": {"TUNELINE_NOTIFY": webhook.url}}
        admin.create({"apiVersion": "v1", "kind": "Secret", **secret})
        monkeypatch.setenv("TUNELINE_NOTIFY_SECRET", f"{name}-hook")
        try:
            good = kubeflow.submit_pipeline(ECHO, {"text": name})
            bad = kubeflow.submit_pipeline(RESTING, {"seconds": -1})
            assert [step.name for step in good.wait().steps] == ["write"]
            assert "The step rest failed" in shell(f"pipeline wait {bad.id}", code=1)
        finally:
            admin.delete(SECRETS, f"{name}-hook")
        (notice,) = webhook.notices
    assert (notice["event"], notice["pipeline"], notice["id"]) == ("pipeline.failed", "resting", bad.id)
    assert "The step rest failed" in notice["message"] and "must be non-negative" in notice["message"]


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


def test_kfps_own_compiler_and_client_keep_the_model_or_fail_first(name, admin):
    def fit(image=None):
        @dsl.pipeline(name="own-compiler")
        def pipeline(data: str, code: str = ""):
            loaded = load_dataset(source=data)
            job = {"dataset": loaded.outputs["dataset"], "code": code, "options": '{"cpu": "10m"}'}
            trained = train(trainer="line_model:train", params='{"slope": 2.0}', **job)
            for task in (loaded, trained, promote(name="line", model=trained.outputs["model"])):
                if image:
                    task.set_container_image(image)

        return pipeline

    def start(pipeline):
        compiler.Compiler().compile(pipeline, "own.yaml")
        kfp = server()
        values = {"data": put_data(2), "code": kubeflow.snapshot()}
        return kfp.api.run_pipeline(kfp.experiment(name), name, "own.yaml", values).run_id

    said = shell(f"pipeline wait {start(fit(admin.settings.image))}", code=1)
    assert "The step load-dataset failed" in said and "with_profile" in said

    shell(f"pipeline wait {start(kubeflow.with_profile(fit()))}")
    assert json.loads((current_path("line") / "model.json").read_text())["slope"] == 2.0


@pytest.fixture
def index(monkeypatch):
    with PackageIndex(os.environ["TUNELINE_TEST_ADDRESS"]) as served:
        monkeypatch.setenv("TUNELINE_PACKAGE_INDEX", served.url)
        yield


def test_the_guide_ends_with_a_promoted_model(name, admin, index, monkeypatch):
    """The commands of `docs/schedules.md` from its second step on, with jobs in a new namespace."""
    guide = (REPO / "docs/schedules.md").read_text().partition("**2. ")[2].partition("\n## ")[0]
    script = "".join(re.findall(r"^```sh\n(.*?)^```", guide, re.MULTILINE | re.DOTALL))
    shutil.copytree(REPO / "examples/own_pipeline", ".", dirs_exist_ok=True)
    settings = admin.settings
    places = {"TEAM": name, "STEPS": admin.namespace, "STORE": settings.store, "KFP": settings.kfp_host}
    for variable in settings.to_env().keys() - {
        "TUNELINE_CONTEXT",
        "TUNELINE_IMAGE",
        "TUNELINE_STORE_ENDPOINT",
    }:
        monkeypatch.delenv(variable)
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    kubectl = 'kubectl() { command kubectl --context "$TUNELINE_CONTEXT" "$@"; }\n'
    labels = {"katib.kubeflow.org/metrics-collector-injection": "enabled"}
    admin.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
    try:
        command = ["bash", "-evo", "pipefail", "-c", kubectl + script]
        subprocess.run(command, env=os.environ | places | path, check=True)
        assert (current_path("houses") / "weights.npy").stat().st_size
        assert ModelRegistry().version("houses").metrics["error"] < 3
        assert schedule("houses").when == "0 2 * * 1"

        Cluster(load_settings()).delete(Resource("rbac.authorization.k8s.io/v1", "RoleBinding"), "tuneline")
        with pytest.raises(SetupError, match=r"may not get jobs.*tuneline init --kfp-namespace"):
            check_steps(server(), name, 600)
        admin.delete(SECRETS, "tuneline-store")
        with pytest.raises(SetupError, match=r"cannot start.*has no secret 'tuneline-store'"):
            check_steps(server(), name, 600)
    finally:
        with suppress(NotFound):
            kubeflow.delete_schedule("houses", kfp_host=settings.kfp_host)
        admin.delete(SECRETS, "tuneline-store")
        admin.delete(NAMESPACES, name)


def test_two_ticks_of_a_scheduled_retrain(name):
    write_values(name="line", data=put_data(2), metric="error", direction="minimize")
    shell(f"schedule create {name} retrain --cron '* * * * *' --values values.json")
    first = next_run(name)
    shell(f"schedule pause {name}")
    assert "line: promoted" in shell(f"pipeline wait {first}")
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
    said = shell(f"pipeline wait {third}")
    assert "[tune]" not in said and "line: unchanged" in said
    assert "unchanged" in shell("schedule list")
    assert "[check-model] The data, code and settings of line are unchanged" in shell(f"schedule logs {name}")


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
