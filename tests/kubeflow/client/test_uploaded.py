"""Uploaded pipelines: their form, runs and schedules by name, the list, links, and old servers."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner
from kfp import compiler, dsl
from line_model import SEARCH
from small_pipelines import echo, write

from tuneline import kubeflow
from tuneline.cli.main import root
from tuneline.components import check_model, tune
from tuneline.doctor import examine
from tuneline.errors import InputError, NotFound, SetupError
from tuneline.kubeflow.compile.experiment_input import read_experiment
from tuneline.kubeflow.compile.pipeline_spec import Spec
from tuneline.kubeflow.escaping import restore
from tuneline.kubeflow.verdicts import Verdict, write_verdict
from tuneline.settings import Settings
from tuneline.store import Store

PROFILE = {"image": "team/train:1", "store_claim": "shared"}


@dsl.pipeline
def search(experiment: str, trainer: str = "model:fit", fixed: str = "", code: str = ""):
    tune(experiment=experiment, trainer=trainer, fixed=fixed, code=code)


def invoke(line):
    return CliRunner().invoke(root, line, catch_exceptions=False)


def defaults(version):
    inputs = version["pipeline_spec"]["pipeline_spec"]["root"]["inputDefinitions"]["parameters"]
    return {name: each.get("defaultValue") for name, each in inputs.items()}


def test_a_version_is_run_by_its_number_name_or_id(kfp):
    first, second = (kubeflow.upload_pipeline(echo, {"text": text}, name="greet") for text in "ab")
    wanted = {"v1": first, "1": first, first.version: first, first.version_id: first, "latest": second}
    for version, upload in (wanted | {None: second}).items():
        kubeflow.submit_pipeline("greet", {"times": "3"}, version=version)
        run = kfp.rows["runs"][-1]
        assert run["pipeline_version_reference"]["pipeline_version_id"] == upload.version_id
        assert run["runtime_config"]["parameters"] == {"times": 3}

    said = invoke("schedule create weekly greet --version v1 --every 7d").stdout
    assert f"greet@{first.version}" in said
    (row,) = kfp.rows["recurringruns"]
    assert row["pipeline_version_reference"]["pipeline_version_id"] == first.version_id


@pytest.mark.parametrize(
    ("name", "given", "message"),
    [
        ("gret", {}, "Did you mean 'greet'"),
        ("retrian", {}, "Did you mean 'retrain'"),
        ("retrain", {"version": "latest"}, "No pipeline 'retrain' is on"),
        ("greet", {"version": "v2"}, "no version 'v2'"),
        ("greet", {}, "needs the parameter 'text'"),
        ("greet", {"image": "other:1"}, "keeps the image"),
        (echo, {"version": "v1"}, "Give the name"),
    ],
)
def test_what_names_no_version_or_does_not_fit_it_is_refused(kfp, name, given, message):
    kubeflow.upload_pipeline(echo, name="greet")
    with pytest.raises(InputError, match=message):
        kubeflow.submit_pipeline(name, **given)
    assert kfp.rows["runs"] == []


def test_a_version_keeps_its_code_and_store_unless_told_otherwise(kfp, caplog):
    Path("model.py").write_text("def fit(): ...\n")
    kubeflow.upload_pipeline(search, {"experiment": SEARCH, "trainer": "python3 model.py"}, **PROFILE)
    Path("model.py").write_text("def fit(): return 1\n")

    def sent(**given):
        kubeflow.submit_pipeline("search", **given)
        return kfp.rows["runs"][-1]["runtime_config"]["parameters"]

    assert sent() == {}
    assert sent(code_dir=".") == {"code": kubeflow.snapshot()}
    assert sent(store="elsewhere") == {} and "keeps its code and results in" in caplog.text
    with pytest.raises(SetupError, match="use that store"):
        sent(store="elsewhere", code_dir=".")


def test_a_version_from_kfps_own_compiler_is_refused_without_a_profile(kfp):
    compiler.Compiler().compile(search, "plain.yaml")
    pipeline = kfp.add("pipelines", display_name="plain")
    spec = Spec(Path("plain.yaml").read_text()).pipeline
    kfp.add("versions", pipeline_id=pipeline["pipeline_id"], display_name="first", pipeline_spec=spec)
    with pytest.raises(SetupError, match="upload it again"):
        kubeflow.submit_pipeline("plain", {"experiment": "digits-random"})


def test_defaults_survive_an_edit_in_the_form_and_parameters_are_described(kfp, caplog):
    Path("search.yaml").write_text(SEARCH)
    values = {"experiment": "search.yaml", "trainer": "sh -c 'a\nb'", "code": ""}
    kubeflow.upload_pipeline(search, values, **PROFILE)
    (version,) = kfp.rows["versions"]
    form = {name: text.replace("\n", "") for name, text in defaults(version).items()}

    assert restore(form["trainer"]) == values["trainer"]
    assert "trialTemplate" not in json.loads(form["experiment"])["spec"]
    assert read_experiment(form["experiment"], Settings()) == read_experiment(SEARCH, Settings())
    with pytest.raises(InputError, match="lost its line breaks"):
        read_experiment(SEARCH.replace("\n", ""), Settings())
    assert "- `fixed`: A JSON object of parameters that every trial gets.\n" in version["description"]

    kubeflow.upload_pipeline(echo, {"text": "two\nlines"})
    assert "The default of text has line breaks" in caplog.text


def test_the_list_has_pipelines_versions_and_runs(kfp):
    kfp.multi_user, team = True, {"namespace": "team"}
    uploads = [kubeflow.upload_pipeline(echo, {"text": text}, name="greet", **team) for text in "ab"]
    shared = kfp.add("pipelines", display_name="shared")
    kfp.add("versions", pipeline_id=shared["pipeline_id"], display_name="first")
    by_name, direct = (kubeflow.submit_pipeline(each, {"text": "c"}, **team) for each in ("greet", echo))
    kfp.termination = [("FAILED", {})]
    by_name.cancel()
    by_name.status()

    rows = [line.split()[:3] for line in invoke("pipeline list --namespace team").stdout.splitlines()]
    assert [row[:2] for row in rows[1:3]] == [["greet", uploads[1].version], ["shared", "first"]]
    assert sorted(rows[5:]) == sorted([[by_name.id, "greet", "CANCELLED"], [direct.id, "echo", "PENDING"]])

    one = kubeflow.list_pipelines("greet", **team)
    assert [each.url for each in one.pipelines] == [uploads[1].url, uploads[0].url]
    assert [run.id for run in one.runs] == [by_name.id]
    with pytest.raises(NotFound, match="Did you mean 'greet'"):
        kubeflow.list_pipelines("gret", **team)


def test_a_run_and_its_schedule_end_with_the_decision(kfp):
    @dsl.pipeline
    def checking():
        check_model(name="churn", fingerprint="f")

    run = kubeflow.submit_pipeline(checking, **PROFILE)
    kubeflow.create_schedule("weekly", checking, every="7d", **PROFILE)
    kfp.rows["runs"][0]["recurring_run_id"] = kfp.rows["recurringruns"][0]["recurring_run_id"]
    verdict = Verdict(model="churn", outcome="rejected", version=2, current=1, message="0.8 is below 0.9.")
    write_verdict(Store(".tuneline"), run.id, verdict)

    assert invoke(f"pipeline wait {run.id}").stdout.endswith("churn: rejected. 0.8 is below 0.9.\n")
    listed = invoke("schedule list").output
    assert "SUCCEEDED  rejected" in listed and "weekly: 0.8 is below 0.9." in listed


def test_a_webhook_gives_any_pipeline_one_exit_handler_and_is_never_sent(kfp, monkeypatch):
    monkeypatch.setenv("TUNELINE_NOTIFY", "https://chat.invalid/hooks/s3cr3t")
    with pytest.raises(InputError, match="notify_secret"):
        kubeflow.submit_pipeline(echo, {"text": "a"}, **PROFILE)

    profile = PROFILE | {"notify_secret": "webhook"}
    kfp.story = [("SUCCEEDED", dict.fromkeys(["all-steps", "write", "tuneline-announce"], "SUCCEEDED"))]
    status = kubeflow.run_pipeline(kubeflow.with_profile(echo, **profile), {"text": "a"}, **profile)
    assert [step.name for step in status.steps] == ["write"]
    sent = kfp.rows["runs"][0]["pipeline_spec"]["pipeline_spec"]
    assert sent["root"]["dag"]["tasks"].keys() == {"all-steps", "tuneline-announce"}
    assert sent["components"]["comp-all-steps"]["dag"]["tasks"].keys() == {"write"}
    assert "s3cr3t" not in json.dumps(kfp.rows)


def test_a_link_is_given_only_where_there_are_pages(kfp, monkeypatch):
    def link(**settings):
        return kubeflow.attach_pipeline("r", namespace="team", **settings).url

    assert link() == f"{kfp.url}/#/runs/details/r"
    kfp.behind_ui = False
    assert link() is link(dashboard="https://katib.example") is None
    assert "serves no pages" in next(check for check in examine() if check.name == "kfp").message
    kfp.multi_user = True
    assert link(dashboard="https://kf.example/katib") == "https://kf.example/pipeline/#/runs/details/r"
    monkeypatch.setenv("KF_PIPELINES_UI_ENDPOINT", "http://ui.example/")
    assert link() == "http://ui.example/#/runs/details/r"


def test_doctor_says_that_a_server_refuses_the_credential_or_a_step_fails(kfp):
    kfp.story = [("FAILED", {"self-check": "FAILED"})]
    checks = {check.name: check for check in examine(**PROFILE)}
    assert (checks["kfp"].state, checks["steps"].state) == ("ok", "failed")
    assert "2.17.0" in checks["kfp"].message and "self-check failed" in checks["steps"].message
    assert kfp.rows["runs"] == kfp.rows["experiments"] == []

    kfp.faults = [("GET experiments", 401)]
    assert [check.state for check in examine(**PROFILE)][-2:] == ["failed", "skipped"]


@pytest.mark.parametrize(
    ("version", "has_both"), [("2.0.5", False), ("2.4.0", False), ("2.5.0", True), ("unknown", True)]
)
def test_an_old_server_gets_names_as_it_knows_them(kfp, version, has_both):
    kfp.version = version
    kubeflow.submit_pipeline(search, {"experiment": SEARCH, "code": ""}, store_secret="keys", **PROFILE)
    platform = json.dumps(kfp.rows["runs"][0]["pipeline_spec"]["platform_spec"])
    assert '"secretName": "keys"' in platform and '"constant": "shared"' in platform
    assert ("NameParameter" in platform) == has_both


def test_a_server_that_would_ignore_the_gpus_model_is_refused(kfp):
    @dsl.pipeline
    def placed():
        kubeflow.with_accelerator(write(text="a", times=1), "gpu-a100", provider="nvidia")

    kfp.version = "2.5.0"
    with pytest.raises(SetupError, match=r"nodeAffinity, which needs Kubeflow Pipelines 2\.14"):
        kubeflow.submit_pipeline(placed)
    kfp.version = "2.14.3"
    kubeflow.submit_pipeline(placed)
    assert "nodeAffinity" in json.dumps(kfp.rows["runs"])
