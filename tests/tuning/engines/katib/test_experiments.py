"""What is sent to Katib, and what is refused before that."""

import copy
import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st
from katib_bench import algorithm, experiment
from kubernetes import client
from made import TRAINER, exported, katib_run

import tuneline
from tuneline.cluster.apiserver import Cluster
from tuneline.params import grid_points
from tuneline.records import PodTemplate, TaskOptions
from tuneline.settings import Settings
from tuneline.tuning.engines.katib.experiments import search_manifest, side_manifests
from tuneline.tuning.engines.katib.preflight import check_distributions, check_options
from tuneline.tuning.engines.katib.trial_logs import TrialLog
from tuneline.tuning.engines.katib.trial_outcomes import attempt_of
from tuneline.tuning.engines.katib.ui import experiment_url
from tuneline.tuning.experiment.load import as_experiment, lint_source
from tuneline.tuning.experiment.manifest import is_waiting
from tuneline.tuning.experiment.protections import for_katib, without_wait

SETTINGS = Settings(backend="kubernetes", image="trainer:1", store="s3://bucket")


def run_of(manifest, *, work=None, initial=(), settings=SETTINGS, **options):
    return katib_run(
        manifest,
        work=work or PodTemplate(),
        initial=initial,
        settings=settings,
        options=TaskOptions(**options),
    )


def job_of(manifest):
    return manifest["spec"]["trialTemplate"]["trialSpec"]


def pytorch_job():
    manifest = experiment("torch", "train")
    pod = job_of(manifest)["spec"]["template"]
    roles = {role: {"replicas": 1, "template": {"spec": dict(pod["spec"])}} for role in ("Master", "Worker")}
    job = {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "spec": {"pytorchReplicaSpecs": roles}}
    manifest["spec"]["trialTemplate"]["trialSpec"] = job
    return manifest


def test_what_people_forget_is_filled_in():
    sent = search_manifest(
        run_of(experiment("plain", "train", maxTrialCount=20, algorithm=algorithm("random")))
    )
    job = job_of(sent)["spec"]
    assert (sent["spec"]["trialTemplate"]["retain"], sent["spec"]["maxFailedTrialCount"]) == (True, 10)
    assert job["template"]["metadata"]["labels"] == {"sidecar.istio.io/inject": "false"}
    assert (job["backoffLimit"], job["podFailurePolicy"]["rules"][0]["action"]) == (0, "Ignore")


def test_what_people_say_is_kept():
    manifest = experiment("stated", "train", maxFailedTrialCount=0)
    manifest["spec"]["trialTemplate"]["retain"] = False
    job_of(manifest)["spec"]["backoffLimit"] = 2
    job_of(manifest)["spec"]["template"]["metadata"] = {"annotations": {"sidecar.istio.io/inject": "true"}}
    sent = search_manifest(run_of(manifest))
    assert (sent["spec"]["trialTemplate"]["retain"], sent["spec"]["maxFailedTrialCount"]) == (False, 0)
    assert job_of(sent)["spec"]["backoffLimit"] == 2
    assert "labels" not in job_of(sent)["spec"]["template"]["metadata"]


@pytest.mark.parametrize(
    ("labels", "waiting"),
    [({}, ["Master"]), ({"training.kubeflow.org/job-role": "master"}, ["Master"]), ({"own": "yes"}, [])],
)
def test_another_kind_of_trial_passes_through_and_its_master_waits_for_the_collector(labels, waiting):
    manifest = pytorch_job()
    manifest["spec"]["trialTemplate"]["primaryPodLabels"] = labels
    sent = tuneline.Experiment(search_manifest(run_of(manifest)))
    roles = job_of(sent.manifest)["spec"]["pytorchReplicaSpecs"]
    assert [name for name in roles if is_waiting(roles[name]["template"]["spec"]["containers"][0])] == waiting
    assert for_katib(sent) == sent
    rest = job_of(without_wait(sent).manifest)
    for role in rest["spec"]["pytorchReplicaSpecs"].values():
        assert role["template"].pop("metadata") == {"labels": {"sidecar.istio.io/inject": "false"}}
    assert rest == job_of(pytorch_job())


@pytest.mark.parametrize("work", [None, TRAINER])
def test_trials_take_an_accelerator_and_a_queue(work):
    settings = SETTINGS.model_copy(update={"queue": "team"})
    run = run_of(experiment("gpu", "train"), work=work, settings=settings, accelerator="gpu-l4", spot=True)
    job = job_of(search_manifest(run))
    pod = job["spec"]["template"]["spec"]
    assert int(pod["containers"][0]["resources"]["limits"]["nvidia.com/gpu"]) == 1
    assert pod["nodeSelector"]["cloud.google.com/gke-spot"] == "true"
    assert job["metadata"]["labels"] == {"kueue.x-k8s.io/queue-name": "team"}


def test_a_trainer_gets_a_hand_written_list_as_labels():
    parameters = [{"name": "x", "parameterType": "categorical", "feasibleSpace": {"list": ['a "b"', "c"]}}]
    run = run_of(experiment("mixed", "train", parameters=parameters), work=TRAINER, initial=[{"x": "c"}])
    sent, [side] = search_manifest(run), side_manifests(run)
    assert sent["spec"]["parameters"][0]["feasibleSpace"]["list"] == ["a 'b'", "c"]
    assert side["spec"]["parameters"][0]["feasibleSpace"]["list"] == ["c"]
    for text in ("a 'b'", "0"):  # The first release sent indexes.
        assert tuneline.Experiment(sent).typed({"x": text}) == {"x": 'a "b"'}


@pytest.mark.parametrize("work", [None, TRAINER])
def test_what_is_sent_passes_lint(work):
    run = run_of(experiment("a" * 40, "train"), work=work, initial=[{"x": 2}], retries=1, task_timeout=5)
    names = [as_experiment(each, "katib").name for each in [search_manifest(run), *side_manifests(run)]]
    assert len(set(names)) == 2


GRID = [{"x": x, "y": y} for x, y in itertools.product([1, 2, 3], [0.1, 0.2])]


@given(st.lists(st.sampled_from(GRID), unique_by=str))
def test_a_resumed_grid_covers_every_untried_point(tried):
    parameters = [
        {"name": "x", "parameterType": "int", "feasibleSpace": {"min": "1", "max": "3"}},
        {
            "name": "--y",
            "parameterType": "double",
            "feasibleSpace": {"min": "0.1", "max": "0.2", "step": "0.1"},
        },
    ]
    sent = search_manifest(run_of(experiment("grid", "train", "abcdef", parameters=parameters)), tried)
    untried = [point for point in GRID if point not in tried]
    if not untried:
        assert sent is None
        return
    xs, ys = (grid_points(each) for each in tuneline.Experiment(sent).space.values())
    assert (set(xs), set(ys)) == ({point["x"] for point in untried}, {point["y"] for point in untried})
    assert sent["spec"]["maxTrialCount"] == len(xs) * len(ys) >= sent["spec"]["parallelTrialCount"]


def test_a_resumed_search_runs_the_remaining_budget_with_another_seed():
    run = run_of(experiment("seeded", "train", "12345", algorithm=algorithm("random", random_state=7)))
    spec = search_manifest(run, [{"x": 1}] * 3)["spec"]
    assert [spec[key] for key in ("maxTrialCount", "parallelTrialCount", "maxFailedTrialCount")] == [2, 2, 2]
    assert spec["algorithm"]["algorithmSettings"] == [{"name": "random_state", "value": "10"}]
    assert search_manifest(run, [{"x": 1}] * 5) is None


def test_options_that_katib_cannot_honour_are_refused_together():
    with pytest.raises(tuneline.InputError, match=r"(?s)honour reuse_workers.*honour pack.*honour hosts"):
        check_options(
            run_of(experiment("packed", "train"), work=TRAINER, reuse_workers=True, pack=2, hosts=2)
        )
    with pytest.raises(tuneline.InputError, match="task_timeout cannot be applied to a PyTorchJob"):
        check_options(run_of(pytorch_job(), task_timeout=5))


def test_only_a_trainer_needs_a_shared_store():
    settings = Settings(backend="kubernetes", image="trainer:1")
    assert check_options(run_of(experiment("own", "train"), settings=settings)) == []
    with pytest.raises(tuneline.SetupError, match="pods cannot reach"):
        check_options(run_of(experiment("own", "train"), work=TRAINER, settings=settings))


def test_a_trial_built_from_the_kubernetes_clients_models_has_only_what_was_set():
    manifest = experiment("models", "train")
    container = client.V1Container(name="trial", image="trainer:1", command=["train", "${trialParameters.x}"])
    pod = client.V1PodTemplateSpec(spec=client.V1PodSpec(restart_policy="Never", containers=[container]))
    job = client.V1Job(api_version="batch/v1", kind="Job", spec=client.V1JobSpec(template=pod))
    manifest["spec"]["trialTemplate"]["trialSpec"] = job
    assert list(job_of(as_experiment(manifest, "katib").manifest)["spec"]) == ["template"]


@pytest.mark.parametrize(
    "command", [["sh", "-c", "train $X; echo loss=1"], ["python3", "train.py", "--x=$X"]]
)
def test_what_is_rendered_has_the_trial_that_is_submitted(command):
    manifest = experiment("pasted", "")
    job_of(manifest)["spec"]["template"]["spec"]["containers"][0]["command"] = command
    rendered = as_experiment(tuneline.KatibController().to_yaml(as_experiment(manifest)))
    assert rendered.spec == search_manifest(run_of(as_experiment(manifest).manifest))["spec"]
    assert rendered.spec == search_manifest(run_of(rendered.manifest))["spec"], "it is not protected twice"
    assert lint_source(rendered.to_yaml()) == []


def test_lint_sees_a_rendered_commands_faults():
    manifest = experiment("faulty", "")
    job_of(manifest)["spec"]["template"]["spec"]["containers"][0]["command"] = ["/bin/sh", "-c", "train now"]
    [finding] = lint_source(for_katib(tuneline.Experiment(manifest)).to_yaml())
    assert "this script falls apart" in finding.message


def test_a_rendered_grid_keeps_its_last_point():
    axis = {"min": "0.001", "max": "0.01", "step": "0.001"}
    manifest = experiment(
        "grid", "train", parameters=[{"name": "x", "parameterType": "double", "feasibleSpace": axis}]
    )
    assert for_katib(tuneline.Experiment(manifest)).space["x"].values[-1] == 0.01


def test_a_trials_job_gets_the_profiles_labels_and_a_config_maps_gets_a_warning():
    settings = SETTINGS.model_copy(
        update={"labels": {"team": "a", "own": "no"}, "annotations": {"cost": "1"}}
    )
    manifest = experiment("labelled", "train")
    job_of(manifest)["metadata"] = {"labels": {"own": "yes"}}
    sent = job_of(search_manifest(run_of(manifest, settings=settings)))
    assert sent["metadata"] == {"labels": {"team": "a", "own": "yes"}, "annotations": {"cost": "1"}}
    del manifest["spec"]["trialTemplate"]["trialSpec"]
    assert "do not get labels, annotations" in check_options(run_of(manifest, settings=settings))[0]


def test_a_katib_that_drops_a_log_scale_is_refused():
    sent = exported(
        {"lr": tuneline.Float(0.01, 1, log=True), "x": tuneline.Float(0, 1)}, max_trials=2
    ).manifest
    old = copy.deepcopy(sent)
    del old["spec"]["parameters"][0]["feasibleSpace"]["distribution"]
    check_distributions(sent, sent)
    with pytest.raises(tuneline.SetupError, match=r"older than 0\.18, and would draw lr uniformly"):
        check_distributions(sent, old)
    sent["spec"]["algorithm"]["algorithmName"] = "bayesianoptimization"  # It has a log scale of its own.
    check_distributions(sent, old)


def test_pbt_gets_its_volume_and_lint_knows_its_limits():
    made = exported({"n": tuneline.Int(1, 5)}, algorithm="pbt", max_trials=9)
    assert [finding.severity for finding in lint_source(made.to_yaml())] == ["warning"]
    del made.spec["resumePolicy"]
    errors = [each.path for each in lint_source(made.renamed("a" * 27).to_yaml()) if each.severity == "error"]
    assert sorted(errors) == ["metadata.name", "spec.resumePolicy"]


LATEST = {
    "type": "minimize",
    "objectiveMetricName": "loss",
    "metricStrategies": [{"name": "loss", "value": "latest"}],
}


@pytest.mark.parametrize(
    ("log", "latest", "warning"),
    [
        ("loss=1\nloss=3\nloss=2\n", 2, "not the last in a trial's log"),
        ("2026-01-31T12:00:00Z loss=3\n2026-01-31T12:00:00Z loss=2\n", 2, "not the last in a trial's log"),
        ("loss=1\nloss=3\n", 3, None),
        ("2026-01-31T12:00:00.000001Z loss=1\n", 3, None),  # The collector did not get to print the last.
        ("", 3, "not there to confirm"),
    ],
)
def test_the_log_is_trusted_over_katibs_latest(log, latest, warning):
    end = {"type": "Succeeded", "status": "True", "lastTransitionTime": "2026-01-31T12:00:09Z"}
    observation = {"metrics": [{"name": "loss", "min": "1", "max": "3", "latest": "3"}]}
    trial = {"metadata": {"creationTimestamp": "2026-01-31T12:00:00Z"}}
    trial["status"] = {"conditions": [end], "observation": observation}
    search = tuneline.Experiment(experiment("latest", "train", objective=LATEST))
    attempt = attempt_of(trial, None, TrialLog(log, log), search)
    assert attempt.metrics["loss"].latest == latest
    assert [warning in each for each in attempt.warnings] == [True] * bool(warning)


def test_lint_warns_of_latest_on_katib():
    text = tuneline.Experiment(experiment("latest", "train", objective=LATEST)).to_yaml()
    assert ["picks any of the lines" in finding.message for finding in lint_source(text)] == [True]
    assert lint_source(text, engine="embedded") == lint_source("digits-random") == []


@pytest.mark.parametrize("page", ["", "/", "/katib", "/katib/", "/_/katib/?ns=other", "/_/pipeline/#/runs"])
@pytest.mark.parametrize("site", ["https://example.com", "http://katib", "http://katib.test:8080/proxy"])
def test_a_link_is_the_same_from_any_page(site, page):
    cluster = Cluster(Settings(dashboard=site + page, namespace="team"))
    assert experiment_url(cluster, "name") == f"{site}/katib/experiment/team/name?ns=team"
