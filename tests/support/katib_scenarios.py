"""What tuneline does with Katib. CI runs these against the double, and `make test-live` against real Katib.

A scenario returns what it saw, which `pytest -rP` shows. The slow ones come first.
"""

import json
import signal

import katib_trainers
import pytest
import yaml
from helpers import REPO
from katib_bench import LIMIT, algorithm, experiment

import tuneline
from tuneline import State
from tuneline.cluster.resources import CONFIG_MAPS, JOBS, NAMESPACES, condition, name_of
from tuneline.jobs.kubernetes.pod_outcomes import has_ended
from tuneline.settings import load_settings
from tuneline.tuning.engines.katib.objects import EXPERIMENTS, INJECTION_LABEL
from tuneline.tuning.engines.katib.ui import KFP_RUN, install_templates

SCENARIOS = []
PROJECT = REPO / "tests" / "support" / "project"
ONE_IS_QUICK = "echo loss=0.$X; [ $X = 1 ] || sleep 600"


def scenario(function):
    SCENARIOS.append(function)
    return function


def states(trials):
    return {trial.params["x"]: trial.state for trial in trials}


def one_done_one_running(status):
    return states(status.tasks) == {1: State.SUCCEEDED, 2: State.RUNNING}


@scenario
def lapsed_lease(bench):
    # A trial with x=2 hangs in the first Experiment. The second has the Secret, and it ends.
    script = 'echo loss=0.$X; [ $X = 1 -o -n "$GO" ] || sleep 600'
    manifest = experiment("lease", script)
    container = manifest["spec"]["trialTemplate"]["trialSpec"]["spec"]["template"]["spec"]["containers"][0]
    container["envFrom"] = [{"secretRef": {"name": "lease-go", "optional": True}}]
    bench.until(bench.controller.submit(manifest, lease=600), one_done_one_running)
    first = bench.get("lease")["metadata"]
    assert first["ownerReferences"][0]["kind"] == "Pod"

    retry = bench.controller.submit(manifest, lease=600)
    assert bench.get("lease")["metadata"]["uid"] == first["uid"], "a retry within the lease attaches"
    retry.tracker.renew(1)  # Its last renewal.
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
    return f"{lapsed.reason}; the retry ran 1 trial and kept {result.best_trial}"


@scenario
def evicted_trial(bench):
    space = {"x": tuneline.Choice([1])}
    options = {"minimize": "loss", "algorithm": "grid", "id": "evicted", "code_dir": PROJECT}
    handle = tuneline.tune_async(katib_trainers.saves_when_warned, space, **options, **bench.settings)
    bench.soon(lambda: bench.running("evicted"))
    bench.soon(lambda: "waiting for the warning" in handle.logs())
    bench.sandbox.evict(bench.running("evicted")[0])
    result = handle.wait(LIMIT)
    [trial], [katibs] = result.trials, bench.trials("evicted")
    assert (trial.state, trial.attempts, result.objective.value) == (State.SUCCEEDED, 2, 0.25)
    assert "resumed from the warning" in handle.logs()
    [metric] = katibs["status"]["observation"]["metrics"]
    assert (metric["min"], metric["latest"]) == ("0.25", "0.75")
    return f"2 attempts; Katib has {metric}"


@scenario
def hyperband_that_stalls(bench):
    settings = algorithm("hyperband", eta=2, r_l=2, resource_name="x")
    manifest = experiment("rungs", "echo loss=0.$X", algorithm=settings, maxTrialCount=6)
    error = bench.failure(bench.controller.submit(manifest))
    assert error.reason == "SearchStalled" and "Set it to 3" in str(error)
    assert error.result.best_trial is not None
    return error


@scenario
def function_stopped_early(bench):
    result = tuneline.tune(
        katib_trainers.slow_unless_first,
        {"x": tuneline.Choice([1, 2])},
        minimize="loss",
        algorithm="grid",
        max_concurrent=1,
        early_stopping={"min_trials_required": 1, "start_step": 2},
        id="stop-function",
        code_dir=PROJECT,
        **bench.settings,
    )
    seen = [(trial.state, trial.metrics["loss"]) for trial in result.trials]
    assert seen == [(State.SUCCEEDED, 1.0), (State.EARLY_STOPPED, 9.0)]
    return seen


@scenario
def function_with_awkward_choices(bench):
    values = ['say "hi" \\ $(HOME) $$ `id`; exit 3\n é', "", {"layers": [64, None], "on": True}]
    (bench.folder / "data.txt").write_text("rows")
    handle = tuneline.tune_async(
        katib_trainers.echo,
        {"value": tuneline.Choice(values)},
        fixed={"data": tuneline.Data(bench.folder / "data.txt")},
        maximize="score/val",
        algorithm="grid",
        max_concurrent=3,
        id="awkward",
        code_dir=PROJECT,
        **bench.settings,
    )
    result = handle.wait(LIMIT)
    assert result.status.counts[State.SUCCEEDED] == 3
    assert sorted(json.dumps(trial.params["value"]) for trial in result.trials) == sorted(
        map(json.dumps, values)
    )
    for trial in result.trials:
        assert f"got {json.dumps(trial.params['value'])}\n" in handle.logs(trial.name)
    seen = json.loads((result.download() / "seen.json").read_text())
    assert (seen["value"], seen["data"]) == (values[0], "rows") and result.params == {"value": values[0]}
    assert bench.get("awkward")["status"]["currentOptimalTrial"]["bestTrialName"] == result.best_trial
    return result


@scenario
def job_without_pods(bench):
    manifest = experiment("no-pods", "echo loss=1", ["1"], pod={"serviceAccountName": "nobody"})
    error = bench.failure(bench.controller.submit(manifest))
    assert error.reason == "MissingServiceAccount" and "create serviceaccount nobody" in str(error)
    return error


@scenario
def render_error(bench):
    manifest = experiment("unreferenced", "echo loss=1", ["1"])
    manifest["spec"]["parameters"].append(
        {"name": "y", "parameterType": "discrete", "feasibleSpace": {"list": ["1"]}}
    )
    error = bench.failure(bench.from_the_ui(manifest))
    assert error.reason == "RenderError" and "unable to find parameter" in str(error)
    assert bench.get("unreferenced"), "someone else's Experiment must stay"
    bench.admin.delete(EXPERIMENTS, "unreferenced")
    return error


@scenario
def hyperband_that_finishes(bench):
    settings = algorithm("hyperband", eta=2, r_l=2, resource_name="x")
    manifest = experiment("hyperband", "echo loss=0.$((5 - X))", algorithm=settings, maxTrialCount=3)
    result = bench.controller.submit(manifest).wait(LIMIT)
    assert (result.status.reason, len(result.trials), result.params) == ("MaxTrialsReached", 3, {"x": 2})
    return [trial.params for trial in result.trials]


@scenario
def early_stopping(bench):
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
    return [(trial.state, trial.metrics) for trial in result.trials]


@scenario
def success(bench):
    """Its trials end at once, which Katib alone would fail."""
    manifest = experiment("success", "echo loss=0.9; echo loss=0.$X; echo done with $X", ["3", "2"])
    handle = bench.controller.submit(manifest)
    uid = bench.get("success")["metadata"]["uid"]
    assert bench.controller.submit(manifest).id == "success"
    assert bench.get("success")["metadata"]["uid"] == uid
    result = handle.wait(LIMIT)
    assert (result.params, type(result.params["x"]), result.objective.value) == ({"x": 2}, int, 0.2)
    assert states(result.trials) == {2: State.SUCCEEDED, 3: State.SUCCEEDED}
    assert result.status.url == f"https://kubeflow.example.com/katib/experiment/{bench.namespace}/success"
    curve = handle.folder.attempt(result.best_trial, 1).metrics["loss"].curve
    assert curve == [(1, 0.9), (2, 0.2)]

    elsewhere = tuneline.KatibController(**bench.settings | {"store": str(bench.folder / "other-store")})
    with pytest.raises(tuneline.InputError, match="already has an Experiment success, with another spec"):
        elsewhere.submit(experiment("success", "echo loss=1"))
    assert elsewhere.submit(manifest).wait(LIMIT).best_trial == result.best_trial

    bench.admin.delete(EXPERIMENTS, "success")
    bench.soon(lambda: not bench.trials("success"))
    again = bench.controller.attach("success")
    assert again.wait().params == {"x": 2}
    assert again.logs(result.best_trial) == "loss=0.9\nloss=0.2\ndone with 2\n"
    return result


@scenario
def same_params_on_both_engines(bench):
    """Katib's own stepping ends this grid at 0.30000000000000004."""
    space = {"min": "0.1", "max": "0.3", "step": "0.1"}
    parameters = [{"name": "x", "parameterType": "double", "feasibleSpace": space}]
    objective = {"type": "maximize", "objectiveMetricName": "loss"}
    manifest = experiment("both", "echo loss=$X", "abc", parameters=parameters, objective=objective)
    on_katib = bench.controller.submit(manifest).wait(LIMIT)
    local = tuneline.KatibController(backend="local", store=bench.folder / "local-store")
    embedded = local.submit(manifest).wait(LIMIT)
    assert on_katib.params == embedded.params == {"x": 0.3}
    assert on_katib.objective == embedded.objective
    assert states(on_katib.trials) == states(embedded.trials)
    return f"katib {on_katib.params}, embedded {embedded.params}"


@scenario
def goal_reached(bench):
    objective = {"type": "minimize", "objectiveMetricName": "loss", "goal": 0.15}
    result = bench.controller.submit(experiment("goal", ONE_IS_QUICK, objective=objective)).wait(LIMIT)
    assert (result.status.reason, result.params) == ("GoalReached", {"x": 1})
    assert states(result.trials) == {1: State.SUCCEEDED, 2: State.CANCELLED}
    bench.soon(lambda: not bench.running("goal"))
    assert bench.get("goal"), "it stays for the UI"
    return result.status.message


@scenario
def goal_with_trials_left_to_finish(bench):
    objective = {"type": "minimize", "objectiveMetricName": "loss", "goal": 0.15}
    manifest = experiment("finish", "[ $X = 1 ] || sleep 15; echo loss=0.$X", objective=objective)
    result = bench.controller.submit(manifest, finish_running=True).wait(LIMIT)
    assert (result.status.reason, result.status.counts[State.SUCCEEDED]) == ("GoalReached", 2)
    return states(result.trials)


@scenario
def all_trials_fail(bench):
    error = bench.failure(bench.controller.submit(experiment("failing", "echo out of cheese; exit 3")))
    assert error.reason == "NoUsableTrial" and "exited with code 3: out of cheese" in str(error)
    assert [(trial.exit_code, trial.log_tail) for trial in error.result.trials] == [(3, "out of cheese")] * 2
    return error


@scenario
def no_metric(bench):
    error = bench.failure(bench.controller.submit(experiment("silent", "echo val_loss=0.3 acc=1", ["1"])))
    assert error.reason == "NoUsableTrial"
    assert "never printed loss=NUMBER. The metrics that it did print: acc, val_loss." in str(error)
    assert error.result.trials[0].log_tail == "val_loss=0.3 acc=1"
    return error


@scenario
def nan(bench):
    manifest = experiment("nan", "[ $X = 1 ] && echo loss=nan || echo loss=0.$X")
    result = bench.controller.submit(manifest).wait(LIMIT)
    assert result.params == {"x": 2}
    assert {trial.params["x"]: trial.reason for trial in result.trials} == {1: "NonFiniteMetric", 2: None}
    return result, bench.get("nan")["status"]["currentOptimalTrial"]


@scenario
def bad_algorithm_settings(bench):
    manifest = experiment("settings", "echo loss=1", algorithm=algorithm("random", seed=1))
    with pytest.raises(tuneline.InputError, match="seed"):
        bench.controller.submit(manifest)
    error = bench.failure(bench.from_the_ui(manifest))
    assert error.reason == "SuggestionFailed" and "unknown setting seed" in str(error)
    return error


@scenario
def killed_client(bench):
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
    return {key: document[key] for key in ("state", "params", "objective", "best_trial")}


@scenario
def unreliable_api_server(bench):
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
    return f"{len(proxy.faults)} requests broken"


@scenario
def cancelled_and_submitted_again(bench):
    manifest = experiment("again", "sleep 600; echo loss=1", ["1"])
    handle = bench.controller.submit(manifest)
    [first] = bench.until(handle, lambda status: status.tasks).tasks
    assert handle.cancel().state is State.CANCELLED
    handle = bench.controller.submit(manifest)
    status = bench.until(handle, lambda status: len(status.tasks) == 2)
    assert [task.name for task in status.tasks if task.state.final] == [first.name]
    handle.delete()
    return [task.state.value for task in status.tasks]


@scenario
def ctrl_c(bench):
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
    assert (status.state, status.best_task.params) == (State.CANCELLED, {"x": 1})
    assert "loss=0.2" in handle.logs(), "a stopped trial's log is kept"
    return states(status.tasks)


@scenario
def max_duration(bench):
    handle = bench.controller.submit(experiment("duration", ONE_IS_QUICK), max_duration="1h")
    bench.until(handle, one_done_one_running)
    handle.run.created -= 3600
    result = handle.wait(LIMIT)
    assert (result.status.reason, result.params) == ("MaxDurationReached", {"x": 1})
    bench.soon(lambda: not bench.running("duration") and not bench.get("duration"))
    return states(result.trials)


@scenario
def deleted_while_waiting(bench):
    handle = bench.controller.submit(experiment("deleted", "sleep 600; echo loss=1", ["1"]))
    with pytest.raises(tuneline.ExperimentFailed) as caught:
        handle.wait(LIMIT, lambda status: status.tasks and bench.admin.delete(EXPERIMENTS, "deleted"))
    assert (caught.value.reason, states(caught.value.result.trials)) == ("Deleted", {1: State.CANCELLED})
    return caught.value


@scenario
def image_that_cannot_be_pulled(bench):
    manifest = experiment("no-image", "echo loss=1", ["1"])
    container = manifest["spec"]["trialTemplate"]["trialSpec"]["spec"]["template"]["spec"]["containers"][0]
    container |= {"image": "local/absent:1", "imagePullPolicy": "Never"}
    error = bench.failure(bench.controller.submit(manifest))
    assert error.reason == "ImagePull" and "local/absent:1" in str(error)
    bench.soon(lambda: not bench.get("no-image") and not bench.running("no-image"))
    return error


@scenario
def waiting_for_capacity(bench):
    handle = bench.controller.submit(
        experiment("capacity", "echo loss=1", ["1"]), accelerator="gpu-h100", spot=True
    )
    status = bench.until(handle, lambda status: status.reason == "Unschedulable")
    assert status.state is State.PENDING and "nvidia.com/gpu" in status.message and "spot" in status.message
    handle.delete()
    assert not bench.get("capacity") and not bench.running("capacity")
    return status.message


@scenario
def initial_point_beside_the_search(bench):
    parameters = [{"name": "x", "parameterType": "double", "feasibleSpace": {"min": "5", "max": "9"}}]
    manifest = experiment(
        "initial", "echo loss=$X", ["1"], parameters=parameters, algorithm=algorithm("random")
    )
    manifest["spec"]["objective"]["type"] = "maximize"
    result = bench.controller.submit(manifest, initial={"x": 9.0}).wait(LIMIT)
    assert (result.params, result.status.total, result.status.counts[State.SUCCEEDED]) == ({"x": 9.0}, 2, 2)
    return [trial.params for trial in result.trials]


@scenario
def name_used_again_at_once(bench):
    """The last suggestion service of that name must be gone first, or it may answer from its own space."""
    first = bench.controller.submit(experiment("reused", "echo loss=0.$X", ["7"]))
    first.wait(LIMIT)
    first.delete()
    old = {name_of(pod) for pod in bench.pods("reused")}
    second = bench.controller.submit(experiment("reused", "echo loss=0.$X", ["8"]))
    assert not old & {name_of(pod) for pod in bench.pods("reused") if not has_ended(pod)}
    assert second.wait(LIMIT).params == {"x": 8}
    return f"It waited for {sorted(old)}."


@scenario
def made_in_the_ui(bench):
    """Its name is then used again, and the store must not answer for the old one."""
    for value in ("7", "8"):
        manifest = experiment("from-ui", "sleep 8; echo loss=0.$X", [value])
        result = bench.from_the_ui(manifest).wait(LIMIT)
        assert result.params == {"x": int(value)}
        bench.admin.delete(EXPERIMENTS, "from-ui")
        bench.soon(lambda: not bench.get("from-ui") and not bench.trials("from-ui"))
        bench.soon(lambda: not bench.pods("from-ui"))
        assert bench.controller.wait("from-ui").params == result.params
    return result


@scenario
def account_that_may_not_watch(bench):
    controller = tuneline.KatibController(**bench.settings | {"context": "bare", "poll_interval": 1})
    result = controller.submit(experiment("polled", "echo loss=0.$X", ["4"])).wait(LIMIT)
    assert (result.params, result.objective.value) == ({"x": 4}, 0.4)
    with pytest.raises(
        tuneline.SetupError, match=r"may not create, get, list, delete experiments.*print-rbac"
    ):
        controller.submit(experiment("forbidden", "echo loss=1"), context="default")
    return result


@scenario
def missing_namespace_label(bench):
    """An account that may read its namespace is told before Katib is asked; any other, by the webhook."""
    name = f"{bench.namespace}-plain"
    bench.admin.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
    try:
        for account in ["boss", "tuneline"] if bench.live else ["boss"]:
            bench.grant(account, name, "cluster-admin" if account == "boss" else None)
            with pytest.raises(tuneline.SetupError) as caught:
                bench.controller.submit(experiment("plain", "echo loss=1"), context=account, namespace=name)
            assert f"kubectl label --overwrite namespace {name} {INJECTION_LABEL}=enabled" in str(
                caught.value
            )
    finally:
        bench.admin.delete(NAMESPACES, name)
    return caught.value


@scenario
def refused_by_the_webhook(bench):
    """Lint knows the algorithm, and this cluster's Katib has no service for it."""
    settings = algorithm("pbt", suggestion_trial_dir="/pbt", n_population=5, truncation_threshold=0.2)
    with pytest.raises(tuneline.InputError, match=r"Katib refused refused: .*pbt") as caught:
        bench.controller.submit(experiment("refused", "echo loss=1", algorithm=settings))
    assert "refused" not in [status.id for status in tuneline.list_runs(**bench.settings)]
    return caught.value


@scenario
def templates_for_the_ui(bench):
    for image in ("first:1", "second:2"):
        where = install_templates(load_settings(**bench.settings | {"context": "boss", "image": image}))
        [found] = bench.admin.list(CONFIG_MAPS, "katib.kubeflow.org/component=trial-templates")
        job = yaml.safe_load(found["data"]["job.yaml"])
        assert where == f"{bench.namespace}/{name_of(found)}"
        assert job["spec"]["template"]["spec"]["containers"][0]["image"] == image
    with pytest.raises(tuneline.SetupError, match="may not create and patch ConfigMaps"):
        install_templates(load_settings(**bench.settings))
    return f"{where}: {list(found['data'])}"
