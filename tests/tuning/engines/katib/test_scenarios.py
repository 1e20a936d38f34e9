"""What is particular to the Katib engine. `tests/behaviour/test_searches.py` has what both engines do."""

import json
import shutil
import signal

import pytest
import trainers
import yaml
from helpers import REPO, cli, cli_json
from katib_bench import INJECTION_LABEL, LIMIT, algorithm, container_of, experiment, states
from katib_double import EXPERIMENTS, NO_NODE

import tuneline
from tuneline import State
from tuneline.cluster.resources import CONFIG_MAPS, JOBS, NAMESPACES, condition, name_of
from tuneline.jobs.kubernetes.pod_outcomes import has_ended
from tuneline.settings import load_settings
from tuneline.tuning.engines.katib import form
from tuneline.tuning.engines.katib.objects import experiment_end
from tuneline.tuning.engines.katib.stored_templates import store_template, whole_experiment
from tuneline.tuning.from_values import describe

pytestmark = pytest.mark.timeout(1200)

PROJECT = REPO / "tests" / "support" / "project"
KFP_RUN = "kubeflow-kale.org/kfp-run-uuid"
ONE_IS_QUICK = "echo loss=0.$X; [ $X = 1 ] || sleep 600"


def one_done_one_running(status):
    return states(status.tasks) == {1: State.SUCCEEDED, 2: State.RUNNING}


def test_a_lapsed_lease_stops_the_trials_and_a_retry_keeps_the_finished_ones(bench):
    # A trial with x=2 hangs in the first Experiment. The second has the Secret, and it ends.
    script = 'echo loss=0.$X; [ $X = 1 -o -n "$GO" ] || sleep 600'
    manifest = experiment("lease", script)
    container_of(manifest)["envFrom"] = [{"secretRef": {"name": "lease-go", "optional": True}}]
    bench.until(bench.controller.submit(manifest, lease=600), one_done_one_running)
    first = bench.get("lease")["metadata"]
    assert first["ownerReferences"][0]["kind"] == "Pod"

    bench.controller.submit(manifest, lease=600)
    assert bench.get("lease")["metadata"]["uid"] == first["uid"], "a retry within the lease attaches"
    bench.controller.submit(manifest, lease=10)  # Nothing waits, so nothing renews it.
    bench.soon(lambda: not bench.get("lease") and not bench.running("lease"))
    lapsed = bench.controller.attach("lease").status()
    assert (lapsed.state, lapsed.reason) == (State.CANCELLED, "LeaseLapsed")
    assert states(lapsed.tasks) == {1: State.SUCCEEDED, 2: State.CANCELLED}

    secret = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "lease-go"},
        "stringData": {"GO": "1"},
    }
    bench.admin.create(secret)
    result = bench.controller.submit(manifest, lease=120).wait(LIMIT)
    assert [(trial.params["x"], trial.state) for trial in result.trials] == [
        (1, "SUCCEEDED"),
        (2, "SUCCEEDED"),
    ]
    assert result.best_trial == lapsed.best_task.name
    assert len(bench.trials("lease")) == 1
    assert "ownerReferences" not in bench.get("lease")["metadata"]
    assert bench.admin.get(JOBS, "lease-lease") is None


def test_a_search_is_submitted_once_and_its_result_outlives_the_experiment(bench):
    """Its trials end at once, which Katib alone would fail."""
    manifest = experiment("success", "echo loss=0.9; echo loss=0.$X; echo done with $X", ["3", "2"])
    handle = bench.controller.submit(manifest)
    uid = bench.get("success")["metadata"]["uid"]
    assert bench.controller.submit(manifest).id == "success"
    assert bench.get("success")["metadata"]["uid"] == uid
    result = handle.wait(LIMIT)
    assert (result.params, type(result.params["x"]), result.objective.value) == ({"x": 2}, int, 0.2)
    assert states(result.trials) == {2: State.SUCCEEDED, 3: State.SUCCEEDED}
    space = bench.namespace
    assert result.status.url == f"https://kubeflow.example.com/katib/experiment/{space}/success?ns={space}"
    curve = result.trials[result.status.best].curves["loss"]
    assert curve == [(1, 0.9), (2, 0.2)]

    elsewhere = tuneline.KatibController(store="other-store")
    with pytest.raises(tuneline.InputError, match="already has an Experiment success, with another spec"):
        elsewhere.submit(experiment("success", "echo loss=1"))
    assert elsewhere.submit(manifest).wait(LIMIT).best_trial == result.best_trial

    bench.admin.delete(EXPERIMENTS, "success")
    bench.soon(lambda: not bench.trials("success"))
    again = bench.controller.attach("success")
    assert again.wait().params == {"x": 2}
    assert again.logs(result.best_trial) == "loss=0.9\nloss=0.2\ndone with 2\n"


def test_running_trials_can_be_left_to_finish_after_the_goal(bench):
    objective = {"type": "minimize", "objectiveMetricName": "loss", "goal": 0.15}
    manifest = experiment("finish", "[ $X = 1 ] || sleep 15; echo loss=0.$X", objective=objective)
    result = bench.controller.submit(manifest, finish_running=True).wait(LIMIT)
    assert (result.status.reason, result.status.counts[State.SUCCEEDED]) == ("GoalReached", 2)


def test_an_initial_point_runs_beside_the_search(bench):
    parameters = [{"name": "x", "parameterType": "double", "feasibleSpace": {"min": "5", "max": "9"}}]
    manifest = experiment(
        "initial", "echo loss=$X", ["1"], parameters=parameters, algorithm=algorithm("random")
    )
    manifest["spec"]["objective"]["type"] = "maximize"
    result = bench.controller.submit(manifest, initial={"x": 9.0}).wait(LIMIT)
    assert (result.params, result.status.total, result.status.counts[State.SUCCEEDED]) == ({"x": 9.0}, 2, 2)


def test_a_hyperband_that_stalls_is_ended_with_the_fix(bench):
    settings = algorithm("hyperband", eta=2, r_l=2, resource_name="x")
    manifest = experiment("rungs", "echo loss=0.$X", algorithm=settings, maxTrialCount=6)
    error = bench.failure(bench.controller.submit(manifest))
    assert error.reason == "SearchStalled" and "Set it to 3" in str(error)
    assert error.result.best_trial is not None


def test_a_hyperband_that_fits_its_budget_finishes(bench):
    settings = algorithm("hyperband", eta=2, r_l=2, resource_name="x")
    manifest = experiment("hyperband", "echo loss=0.$((5 - X))", algorithm=settings, maxTrialCount=3)
    result = bench.controller.submit(manifest).wait(LIMIT)
    assert (result.status.reason, len(result.trials), result.params) == ("MaxTrialsReached", 3, {"x": 2})


def test_katibs_collector_stops_a_hand_written_trial_early(bench):
    # Whichever value comes first sets the threshold, and the clock makes the next trial worse.
    script = "t=$(date +%s); for i in 1 2 3 4 5 6; do echo loss=$t; sleep 1; done"
    rule = algorithm("medianstop", min_trials_required=1, start_step=2)
    manifest = experiment("early", script, earlyStopping=rule, parallelTrialCount=1)
    result = bench.controller.submit(manifest).wait(LIMIT)
    first, second = result.trials
    assert (first.state, second.state, result.best_trial) == (
        State.SUCCEEDED,
        State.EARLY_STOPPED,
        first.name,
    )
    assert second.metrics["loss"] > first.metrics["loss"]


def test_an_evicted_trial_goes_on_from_its_checkpoint(bench):
    space = {"x": tuneline.Choice([1])}
    options = {"minimize": "loss", "algorithm": "grid", "id": "evicted", "code_dir": PROJECT}
    handle = tuneline.tune_async(trainers.saves_when_warned, space, **options)
    bench.soon(lambda: bench.running("evicted"))
    bench.soon(lambda: "waiting for the warning" in handle.logs())
    bench.sandbox.evict(bench.running("evicted")[0])
    result = handle.wait(LIMIT)
    [trial], [katibs] = result.trials, bench.trials("evicted")
    assert (trial.state, trial.attempts, result.objective.value) == (State.SUCCEEDED, 2, 0.25)
    assert "resumed from the warning" in handle.logs()
    [metric] = katibs["status"]["observation"]["metrics"]
    assert (metric["min"], metric["latest"]) == ("0.25", "0.25"), "the score goes last"
    assert metric["max"] == "0.75"


def test_a_search_outlives_a_killed_client(bench):
    path = bench.file(experiment("killed", "echo loss=0.$X", parallelTrialCount=1))
    with bench.spawn("tune", path) as client:
        bench.soon(lambda: bench.trials("killed") or client.poll() is not None)
        client.kill()
    waiting = bench.spawn("wait", "killed", "--json", TUNELINE_KFP_RUN_ID="run-1")
    output, errors = waiting.communicate(timeout=LIMIT)
    assert waiting.returncode == 0, errors
    document = json.loads(output)
    assert (document["params"], len(document["trials"])) == ({"x": 1}, 2)
    assert [trial["metadata"]["annotations"][KFP_RUN] for trial in bench.trials("killed")] == ["run-1"] * 2


def test_a_wait_outlasts_an_unreliable_api_server(bench):
    path = bench.file(experiment("flaky", "echo loss=0.$X", parallelTrialCount=1))
    with bench.proxied() as (proxy, env):
        proxy.script(503, "lose", only=r"POST \S+/experiments\??$")
        client = bench.spawn("tune", path, "--json", **env)
        bench.soon(
            lambda: sum("watch=true" in each for each in proxy.requests) >= 3 or client.poll() is not None
        )
        assert proxy.faults == [503, "lose"]

        proxy.fault = lambda *_: "drop"  # The server is away for as long as Katib needs.
        proxy.cut()
        bench.soon(lambda: condition(bench.get("flaky"), "Succeeded"))
        proxy.script("expire", "expire", only="watch=true")
        output, errors = client.communicate(timeout=LIMIT)
    assert client.returncode == 0, errors
    assert (json.loads(output)["params"], len(bench.trials("flaky"))) == ({"x": 1}, 2)


def test_a_cancelled_search_can_be_submitted_again(bench):
    manifest = experiment("again", "sleep 600; echo loss=1", ["1"])
    handle = bench.controller.submit(manifest)
    [first] = bench.until(handle, lambda status: status.tasks).tasks
    assert handle.cancel().state is State.CANCELLED
    handle = bench.controller.submit(manifest)
    status = bench.until(handle, lambda status: len(status.tasks) == 2)
    assert [task.name for task in status.tasks if task.state.final] == [first.name]
    handle.delete()


@pytest.mark.parametrize("policy", ["LongRunning", "Never"])
def test_a_finished_search_is_resumed_by_katib_where_its_policy_allows(bench, policy):
    name, counts = f"resumed-{policy.lower()}", {"maxTrialCount": 1, "parallelTrialCount": 1}
    handle = bench.controller.submit(experiment(name, "echo loss=0.$X", "12", resumePolicy=policy, **counts))
    [first], uid = handle.wait(LIMIT).trials, bench.get(name)["metadata"]["uid"]
    with pytest.raises(tuneline.InputError, match="spent 1 of max_trials=1"):
        handle.resume()

    assert not bench.controller.attach(name).resume(max_trials=2).status().state.final
    result = handle.wait(LIMIT)  # A handle from before the resume.
    assert (result.trials[0], result.params, result.status.total) == (first, {"x": 1}, 2)
    assert sorted((trial.params["x"], trial.state) for trial in result.trials) == [
        (x, State.SUCCEEDED) for x in (1, 2)
    ]
    now, remembers = bench.get(name), policy == "LongRunning"
    assert (now["metadata"]["uid"] == uid, bool(condition(now, "Restarting"))) == (remembers, remembers)
    assert any("in a new Experiment" in warning for warning in result.warnings) != remembers


def test_a_cancelled_search_is_resumed_with_its_remaining_budget(bench):
    manifest = experiment("cut", 'echo loss=0.$X; [ $X = 1 -o -n "$GO" ] || sleep 600')
    container_of(manifest)["envFrom"] = [{"secretRef": {"name": "cut-go", "optional": True}}]
    handle = bench.controller.submit(manifest)
    bench.until(handle, one_done_one_running)
    handle.cancel()
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "cut-go"}}
    bench.admin.create(secret | {"stringData": {"GO": "yes"}})
    trials = cli_json("resume", "cut")["trials"]
    ends = [(1, "SUCCEEDED"), (2, "CANCELLED"), (2, "SUCCEEDED")]
    assert sorted((trial["params"]["x"], trial["state"]) for trial in trials) == ends
    with pytest.raises(tuneline.InputError, match="runs what its image holds"):
        handle.rerun(0)
    with pytest.raises(tuneline.InputError, match="only reads it"):
        bench.from_the_ui(experiment("theirs", "echo loss=1", "1")).resume(max_trials=2)


def test_ctrl_c_stops_the_trials_and_keeps_their_logs(bench):
    client = bench.spawn("tune", bench.file(experiment("interrupted", ONE_IS_QUICK)))
    bench.soon(lambda: bench.trials("interrupted") or client.poll() is not None)
    handle = bench.controller.attach("interrupted")
    bench.until(handle, one_done_one_running)
    bench.soon(lambda: "loss=0.2" in handle.logs())
    client.send_signal(signal.SIGINT)
    errors = client.communicate(timeout=LIMIT)[1]
    assert client.returncode == 130, errors
    assert not bench.running("interrupted") and not bench.get("interrupted")
    status = handle.status()
    assert (status.state, status.best_task.params, status.url) == (State.CANCELLED, {"x": 1}, None)
    assert "loss=0.2" in handle.logs(), "a stopped trial's log is kept"


def test_deleting_the_experiment_ends_the_wait(bench):
    handle = bench.controller.submit(experiment("deleted", "sleep 600; echo loss=1", ["1"]))
    with pytest.raises(tuneline.ExperimentFailed) as caught:
        handle.wait(LIMIT, lambda status: status.tasks and bench.admin.delete(EXPERIMENTS, "deleted"))
    assert (caught.value.reason, states(caught.value.result.trials)) == ("Deleted", {1: State.CANCELLED})


def test_max_duration_returns_the_best_so_far(bench):
    handle = bench.controller.submit(experiment("duration", ONE_IS_QUICK), max_duration="30s")
    # Only a client that looks enforces the limit, so slow pods cannot miss it.
    bench.soon(lambda: any(condition(trial, "Succeeded") for trial in bench.trials("duration")))
    result = handle.wait(LIMIT)
    assert (result.status.reason, result.params) == ("MaxDurationReached", {"x": 1})
    bench.soon(lambda: not bench.running("duration") and not bench.get("duration"))


def test_a_name_can_be_used_again_at_once(bench):
    """The last suggestion service of that name must be gone first, or it may answer from its own space."""
    first = bench.controller.submit(experiment("reused", "echo loss=0.$X", ["7"]))
    first.wait(LIMIT)
    first.delete()
    old = {name_of(pod) for pod in bench.pods("reused")}
    second = bench.controller.submit(experiment("reused", "echo loss=0.$X", ["8"]))
    assert not old & {name_of(pod) for pod in bench.pods("reused") if not has_ended(pod)}
    assert second.wait(LIMIT).params == {"x": 8}


def test_an_experiment_made_in_the_ui_is_followed(bench):
    """Its name is then used again, and the store must not answer for the old one."""
    for value in ("7", "8"):
        manifest = experiment("from-ui", "sleep 8; echo loss=0.$X", [value])
        result = bench.from_the_ui(manifest).wait(LIMIT)
        assert result.params == {"x": int(value)}
        bench.admin.delete(EXPERIMENTS, "from-ui")
        bench.soon(lambda: not bench.get("from-ui") and not bench.trials("from-ui"))
        bench.soon(lambda: not bench.pods("from-ui"))
        assert bench.controller.wait("from-ui").params == result.params


def test_templates_are_installed_for_the_ui(bench):
    """A new version takes the old one's place in the form, and the old one stays for its Experiments."""
    label = {"katib.kubeflow.org/component": "trial-templates"}
    released = {"name": "tuneline-trial-templates", "labels": label}
    bench.admin.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": released})
    settings, into = load_settings(context="boss"), bench.namespace
    try:
        for image in ("first:1", "second:2"):
            form.publish(form.offer_shipped(settings.model_copy(update={"image": image}), into), settings)
            [found] = bench.admin.list(CONFIG_MAPS, label)
            job = yaml.safe_load(found["data"]["job-cpu.yaml"])
            assert job["spec"]["template"]["spec"]["containers"][0]["image"] == image
        names = []
        for command in ("train {lr}", "train --again {lr}", "train {lr}"):
            submission = describe("tpe", command, {"parameters": {"lr": [1, 2]}}, {"context": "boss"})
            form.publish(offer := form.offer_trainer(submission, into), settings)
            names.append(name_of(offer.config_map))
            assert set(map(name_of, bench.admin.list(CONFIG_MAPS, label))) == {name_of(found), names[-1]}
        assert names[0] == names[2] != names[1] and bench.admin.get(CONFIG_MAPS, names[1])
        assert "add --print" in cli("templates", "install", "--into", into, code=2).stderr
    finally:
        for each in bench.admin.list(CONFIG_MAPS, label):
            bench.admin.delete(CONFIG_MAPS, name_of(each))


def test_a_rendered_trainer_runs_with_no_client_and_is_then_followed(bench):
    shutil.copy(PROJECT / "trainers.py", ".")
    values = {"name": "pasted", "parameters": {"layers": ["64, 32"], "units": [8]}, "fixed": {"epochs": 3}}
    submission = describe("grid", "trainers:descends", values, {})
    bench.admin.create(whole_experiment(store_template(submission, submission.run.settings)).manifest)
    bench.soon(lambda: experiment_end(bench.get("pasted")))

    result = bench.controller.wait("pasted", LIMIT)
    assert (result.params, result.objective.value) == (
        {"layers": "64, 32", "units": 8},
        pytest.approx(1 / 8 + 1 / 3),
    )
    assert json.loads((result.download() / "seen.json").read_text()) == [0.1, 8, "64, 32"]
    [trial] = bench.trials("pasted")
    assert {each["name"] for each in trial["status"]["observation"]["metrics"]} == {"loss", "accuracy"}


def test_a_missing_service_account_is_named(bench):
    manifest = experiment("no-pods", "echo loss=1", ["1"], pod={"serviceAccountName": "nobody"})
    error = bench.failure(bench.controller.submit(manifest))
    assert error.reason == "MissingServiceAccount" and "create serviceaccount nobody" in str(error)


def test_a_bad_algorithm_setting_is_named(bench):
    manifest = experiment("settings", "echo loss=1", algorithm=algorithm("random", seed=1))
    with pytest.raises(tuneline.InputError, match="seed"):
        bench.controller.submit(manifest)
    error = bench.failure(bench.from_the_ui(manifest))
    assert error.reason == "SuggestionFailed" and "unknown setting seed" in str(error)


def test_a_wait_for_capacity_is_explained(bench):
    handle = bench.controller.submit(
        experiment("capacity", "echo loss=1", ["1"]), accelerator="gpu-h100", spot=True
    )
    status = bench.until(handle, lambda status: status.reason == "Unschedulable")
    assert status.state is State.PENDING and "nvidia.com/gpu" in status.message and "spot" in status.message
    handle.delete()
    assert not bench.get("capacity") and not bench.running("capacity")


def test_an_image_that_cannot_be_pulled_is_named(bench):
    manifest = experiment("no-image", "echo loss=1", ["1"])
    container_of(manifest).update(image="local/absent:1", imagePullPolicy="Never")
    error = bench.failure(bench.controller.submit(manifest))
    assert error.reason == "ImagePull" and "local/absent:1" in str(error)
    bench.soon(lambda: not bench.get("no-image") and not bench.running("no-image"))


def test_an_account_that_may_not_watch_polls(bench):
    controller = tuneline.KatibController(context="bare", poll_interval=1)
    result = controller.submit(experiment("polled", "echo loss=0.$X", ["4"])).wait(LIMIT)
    assert (result.params, result.objective.value) == ({"x": 4}, 0.4)
    with pytest.raises(
        tuneline.SetupError, match=r"may not create, get, list, delete experiments.*print-rbac"
    ):
        controller.submit(experiment("forbidden", "echo loss=1"), context="default")


def test_a_missing_namespace_label_is_named(bench, request):
    """An account that may read its namespace is told before Katib is asked; any other, by the webhook."""
    name = f"{bench.namespace}-plain"
    bench.admin.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
    try:
        for account in ["boss", "tuneline"] if request.node.get_closest_marker("live") else ["boss"]:
            bench.grant(account, name, "cluster-admin" if account == "boss" else None)
            with pytest.raises(tuneline.SetupError) as caught:
                bench.controller.submit(experiment("plain", "echo loss=1"), context=account, namespace=name)
            assert f"kubectl label --overwrite namespace {name} {INJECTION_LABEL}=enabled" in str(
                caught.value
            )
    finally:
        bench.admin.delete(NAMESPACES, name)


def test_a_template_that_katib_cannot_render_is_named(bench):
    manifest = experiment("unreferenced", "echo loss=1", ["1"])
    manifest["spec"]["parameters"].append(
        {"name": "y", "parameterType": "discrete", "feasibleSpace": {"list": ["1"]}}
    )
    error = bench.failure(bench.from_the_ui(manifest))
    assert error.reason == "RenderError" and "unable to find parameter" in str(error)
    assert bench.get("unreferenced"), "someone else's Experiment must stay"
    bench.admin.delete(EXPERIMENTS, "unreferenced")


def test_what_the_webhook_refuses_leaves_no_run(bench):
    """Lint only warns of this collector, since a Katib may have been given an image for it."""
    manifest = experiment(
        "refused", "echo loss=1", metricsCollectorSpec={"collector": {"kind": "PrometheusMetric"}}
    )
    with pytest.raises(tuneline.InputError, match=r"Katib refused refused: .*PrometheusMetric"):
        bench.controller.submit(manifest)
    assert "refused" not in [status.id for status in tuneline.list_runs()]


@pytest.mark.cluster
@pytest.mark.katib
def test_a_suggestion_service_without_a_node_is_explained(doubled_katib):
    manifest = experiment("no-service", "echo loss=1")
    manifest["metadata"]["annotations"] = {NO_NODE: "true"}
    handle = doubled_katib.controller.submit(manifest)
    status = doubled_katib.until(handle, lambda status: status.reason == "Unschedulable")
    assert status.state is State.PENDING and "The suggestion service is not running" in status.message
    assert handle.cancel().state is State.CANCELLED


@pytest.mark.cluster
@pytest.mark.katib
def test_a_cluster_without_katib_is_told_how_to_install_it(no_katib):
    """It comes last, since it waits until no other test needs Katib's kinds."""
    with pytest.raises(tuneline.SetupError, match=r"no Katib.*kubectl apply -k"):
        no_katib.controller.submit(experiment("too-soon", "echo loss=1"))
