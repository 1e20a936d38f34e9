"""Uploads, runs and recurring runs, through the real `kfp.Client`, against `kfp_server.py`."""

import json
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from helpers import REPO, TUNELINE, cli, cli_json
from kfp_server import now
from small_pipelines import echo

from tuneline import kubeflow
from tuneline.errors import InputError, NotFound, SetupError, WaitTimeout
from tuneline.kubeflow.client import server as client

ECHO = f"{REPO}/tests/support/project/small_pipelines.py:echo"
HELLO = {"text": "hello"}
RUNNING = (
    "RUNNING",
    {"root": "RUNNING", "write-driver": "SUCCEEDED", "write": "RUNNING", "executor": "RUNNING"},
)


def test_upload_creates_then_adds_versions_only_for_new_content(kfp, capsys):
    uploads = [kubeflow.upload_pipeline(echo, values) for values in ({}, {}, HELLO, HELLO, {})]
    assert [each.change for each in uploads] == ["created", "unchanged", "updated", "unchanged", "updated"]
    assert [each.version[:2] for each in uploads] == ["v1", "v1", "v2", "v2", "v3"]
    assert (len(kfp.rows["pipelines"]), len(kfp.rows["versions"])) == (1, 3)
    inputs = kfp.rows["versions"][1]["pipeline_spec"]["root"]["inputDefinitions"]["parameters"]
    assert inputs["text"]["defaultValue"] == "hello"
    assert capsys.readouterr().out == ""


def test_upload_pages_past_versions_that_others_added(kfp):
    first = kubeflow.upload_pipeline(echo)
    kfp.rows["versions"][0]["created_at"] = "2020-01-01T00:00:00Z"
    for number in range(12):
        kfp.add("versions", pipeline_id=first.pipeline_id, display_name=f"by-hand-{number}")
    assert kubeflow.upload_pipeline(echo).version == first.version.replace("v1", "v2")
    assert kubeflow.upload_pipeline(echo).change == "unchanged"


def test_uploads_at_once_make_one_version(kfp):
    with ThreadPoolExecutor(4) as pool:
        uploads = list(pool.map(lambda _: kubeflow.upload_pipeline(echo), range(4)))
    assert {each.version_id for each in uploads} == {
        row["pipeline_version_id"] for row in kfp.rows["versions"]
    }
    assert len(kfp.rows["versions"]) == 1


def test_a_shipped_pipeline_needs_a_store_that_pods_reach(kfp):
    with pytest.raises(SetupError, match="cannot reach the folder"):
        kubeflow.run_pipeline("tune_and_train", image="team/train:1")
    assert kfp.requests == []


def test_a_schedule_carries_the_code_snapshot_and_the_stores_claim(kfp, workspace):
    Path("model.py").write_text("def fit(data): ...\n")
    values = {"trainer": "model:fit", "data": "s3://data/digits"}
    kubeflow.create_schedule(
        "weekly", "retrain", values, every="7d", image="team/train:1", store_claim="shared"
    )
    (row,) = kfp.rows["recurringruns"]
    code = row["runtime_config"]["parameters"]["code"]
    assert list((workspace / ".tuneline").rglob(f"{code}*"))
    assert "shared" in json.dumps(row["pipeline_spec"]["platform_spec"])
    with pytest.raises(InputError, match="cannot see new data"):
        kubeflow.create_schedule(
            "weekly", "retrain", {"data": "model.py"}, every="7d", image="i", store_claim="c"
        )


def test_run_prints_its_link_and_its_steps_and_only_json_on_standard_output(kfp):
    kfp.story = [(None, {}), RUNNING, ("SUCCEEDED", {"write": "RUNNING", "write(0)": "SUCCEEDED"})]
    done = cli("pipeline", "run", ECHO, "--set", "text=3.10", "--set", "times=3", "--json")
    (run,) = kfp.rows["runs"]
    assert run["runtime_config"]["parameters"] == {"text": "3.10", "times": 3}
    assert done.stderr.splitlines() == [
        f"Run {run['run_id']}: {kfp.url}/#/runs/details/{run['run_id']}",
        "[write] RUNNING",
        "[write] SUCCEEDED",
    ]
    status = json.loads(done.stdout)
    assert (status["id"], status["state"]) == (run["run_id"], "SUCCEEDED")


def test_a_run_that_the_ui_started_from_a_version_shows_its_steps(kfp):
    upload = kubeflow.upload_pipeline(echo)
    version = {"pipeline_id": upload.pipeline_id, "pipeline_version_id": upload.version_id}
    nodes = {"task_details": [{"display_name": name} for name in ("echo-7hw8j", "root", "write")]}
    run = kfp.add("runs", display_name="By hand", pipeline_version_reference=version, run_details=nodes)
    status = kubeflow.attach_pipeline(run["run_id"]).status()
    assert (status.pipeline, [step.name for step in status.steps]) == ("echo", ["write"])


def test_parameters_are_checked_before_the_server_is_called(kfp):
    with pytest.raises(
        InputError, match=r"(?s)Did you mean 'text'.*whole number.*needs the parameter 'text'"
    ):
        kubeflow.run_pipeline(echo, {"txt": "a", "times": "1.5"})
    assert kfp.requests == []


@pytest.mark.parametrize(
    ("story", "state", "said"),
    [
        (
            [("FAILED", RUNNING[1]), ("FAILED", {"write": "FAILED", "root": "FAILED"})],
            "FAILED",
            "The step write failed.",
        ),
        ([("CANCELING", {}), ("FAILED", {"write": "FAILED"})], "CANCELLED", "terminated"),
        ([("CANCELED", {})], "CANCELLED", "terminated"),
    ],
)
def test_a_run_that_does_not_succeed_says_how_it_ended(kfp, story, state, said):
    kfp.story = story
    with pytest.raises(kubeflow.PipelineFailed, match=said) as failure:
        kubeflow.run_pipeline(echo, HELLO)
    assert failure.value.status.state == state
    assert {step.state for step in failure.value.status.steps} <= {state}


def test_ctrl_c_terminates_the_run_and_wait_then_exits_1(kfp):
    kfp.story = [RUNNING]
    command = [*TUNELINE, "pipeline", "run", ECHO, "--set", "text=a"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr.readline().startswith("Run ")
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    assert cli_json("pipeline wait", kfp.rows["runs"][0]["run_id"], code=1)["state"] == "CANCELLED"


def test_a_run_that_kfp_never_shows_as_cancelling_is_still_cancelled(kfp):
    kfp.story, kfp.termination = [RUNNING], [("FAILED", {})]
    handle = kubeflow.submit_pipeline(echo, HELLO)
    handle.cancel()
    assert cli_json("pipeline wait", handle.id, code=1)["state"] == "CANCELLED"


def test_a_timeout_leaves_the_run_going_and_cancel_is_safe_to_repeat(kfp):
    kfp.story = [RUNNING]
    with pytest.raises(WaitTimeout, match="tuneline pipeline wait"):
        kubeflow.run_pipeline(echo, HELLO, timeout=0.05)
    handle = kubeflow.attach_pipeline(kfp.rows["runs"][0]["run_id"])
    assert handle.status().state == "RUNNING"
    for _ in range(2):
        handle.cancel()
        handle.status()
    handle.cancel()
    assert handle.status().state == "CANCELLED"
    with pytest.raises(NotFound):
        kubeflow.attach_pipeline("no-such-run").wait()


@pytest.mark.parametrize("fault", [429, 500, 503, "lost"])
def test_passing_faults_make_nothing_twice(kfp, fault):
    creates = ["experiments", "pipelines$", "pipelines/upload_version", "runs", "recurringruns"]
    kfp.faults = [(f"POST {path}", fault) for path in creates] + [
        ("GET runs/", fault),
        ("GET healthz", fault),
    ]
    assert kubeflow.upload_pipeline(echo).change == "created"
    assert kubeflow.run_pipeline(echo, HELLO).state == "SUCCEEDED"
    kubeflow.create_schedule("nightly", echo, HELLO, cron="@daily")
    assert kfp.faults == []
    assert [len(rows) for rows in kfp.rows.values()] == [1] * 5


def test_waiting_outlasts_an_outage(kfp, caplog):
    handle = kubeflow.submit_pipeline(echo, HELLO)
    kfp.faults = [("GET runs/", 503)] * 15
    assert handle.wait().state == "SUCCEEDED"
    assert caplog.text.count("Still waiting") == 1


def test_a_wrong_address_is_named(kfp):
    with pytest.raises(SetupError, match="Check kfp_host"):
        kubeflow.list_schedules(kfp_host=f"{kfp.url}/elsewhere")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(SetupError, match=r"Cannot reach .*refused"):
            kubeflow.list_schedules(kfp_host=f"http://127.0.0.1:{closed.getsockname()[1]}")


def test_without_a_server_nothing_is_looked_for():
    with pytest.raises(SetupError, match="TUNELINE_KFP_HOST"):
        kubeflow.upload_pipeline(echo)
    with pytest.raises(InputError, match="needs kfp_host"):
        kubeflow.run_pipeline(echo, HELLO, timeout=5)


def test_each_users_things_stay_in_their_namespace(kfp):
    kfp.multi_user = True
    with pytest.raises(SetupError, match="--namespace"):
        kubeflow.upload_pipeline(echo)
    for where in ({"namespace": "kubeflow"}, {"namespace": "jobs", "kfp_namespace": "team"}):
        assert kubeflow.upload_pipeline(echo, **where).change == "created"
        kubeflow.run_pipeline(echo, HELLO, **where)
        kubeflow.create_schedule("nightly", echo, HELLO, cron="@daily", **where)
    for collection in ("pipelines", "experiments", "runs", "recurringruns"):
        assert [row["namespace"] for row in kfp.rows[collection]] == ["kubeflow", "team"]


@pytest.mark.parametrize(
    ("argument", "header", "form"),
    [("token", "Authorization", "Bearer {}"), ("cookies", "Cookie", "session={}")],
)
def test_credentials_are_sent_and_never_shown_or_stored(kfp, monkeypatch, argument, header, form):
    def given(secret):
        return form.format(secret).removeprefix("Bearer ")

    kfp.credential = header, form.format("the-right-secret")
    with pytest.raises(SetupError, match="TUNELINE_KFP_TOKEN") as refusal:
        kubeflow.list_schedules(**{argument: given("a-stale-secret")})
    assert "a-stale-secret" not in str(refusal.value)
    with pytest.raises(InputError, match="line break") as refusal:
        kubeflow.list_schedules(**{argument: "a-broken\nsecret"})
    assert "a-broken" not in str(refusal.value)
    kubeflow.upload_pipeline(echo, **{argument: given("the-right-secret")})
    monkeypatch.setenv(f"TUNELINE_KFP_{argument.upper()}", given("the-right-secret") + "\n")
    kubeflow.create_schedule("nightly", "retrain", cron="@daily", image="team/train:1", store_claim="shared")
    assert "the-right-secret" not in json.dumps(kfp.rows)


def test_the_service_account_token_is_read_again_as_it_is_renewed(kfp, monkeypatch, tmp_path):
    monkeypatch.setenv("KF_PIPELINES_SA_TOKEN_PATH", str(token := tmp_path / "token"))
    with pytest.raises(SetupError, match="holds no token"):
        kubeflow.list_schedules()
    token.write_text("first-token\n")
    kfp.credential = "Authorization", "Bearer first-token"
    handle = kubeflow.submit_pipeline(echo, HELLO)
    kfp.credential = "Authorization", "Bearer second-token"
    with pytest.raises(WaitTimeout, match=r"401.*The run goes on"):
        handle.wait()
    token.write_text("second-token\n")
    assert handle.wait().state == "SUCCEEDED"


@pytest.mark.parametrize(("status", "message"), [(200, "sign-in page"), (403, "403: a web page")])
def test_a_sign_in_page_is_neither_quoted_nor_taken_for_an_empty_list(kfp, status, message):
    kfp.credential, kfp.sign_in_page = ("Cookie", "session=1"), status
    with pytest.raises(SetupError, match=message):
        kubeflow.list_schedules()


def test_a_schedule_is_a_recurring_run_without_catch_up_or_overlap(kfp):
    done = cli("schedule", "create", "weekly", ECHO, "--cron", "0 2 * * 7", "--set", "text=a")
    (row,) = kfp.rows["recurringruns"]
    assert row["trigger"] == {"cron_schedule": {"cron": "0 0 2 * * 0"}}
    assert (row["no_catchup"], row["max_concurrency"], row["status"]) == (True, "1", "ENABLED")
    times = done.stdout.splitlines()[1:]
    assert len(times) == 3 and all(
        line.startswith("  Sun ") and line.endswith(" 02:00 UTC") for line in times
    )


def test_creating_a_name_again_replaces_it_and_spares_its_runs_and_strangers(kfp, caplog):
    stranger = kfp.add("recurringruns", display_name="weekly", description="Made in the UI")
    kubeflow.create_schedule("weekly", echo, HELLO, cron="@weekly")
    old = kfp.rows["recurringruns"][-1]["recurring_run_id"]
    run = kfp.add("runs", display_name="tick", recurring_run_id=old, state="RUNNING", scheduled_at=now())
    assert kubeflow.list_schedules()[0].last_run.id == run["run_id"]

    assert kubeflow.create_schedule("weekly", echo, HELLO, every="6h").when == "every 6h"
    assert kfp.rows["recurringruns"][1]["trigger"] == {"periodic_schedule": {"interval_second": "21600"}}
    assert kfp.rows["runs"] == [run] and f"pipeline cancel {run['run_id']}" in caplog.text

    assert kubeflow.pause_schedule("weekly").paused
    assert not kubeflow.resume_schedule("weekly").paused
    with pytest.raises(NotFound, match="Did you mean 'weekly'"):
        kubeflow.pause_schedule("weakly")
    kubeflow.delete_schedule("weekly")
    assert kfp.rows["recurringruns"] == [stranger]


def test_a_failed_replacement_keeps_the_old_schedule(kfp):
    kubeflow.create_schedule("weekly", echo, HELLO, cron="@weekly")
    kfp.faults = [("POST recurringruns", 400)]
    with pytest.raises(InputError, match="answered 400"):
        kubeflow.create_schedule("weekly", echo, HELLO, every="6h")
    assert [each.when for each in kubeflow.list_schedules()] == ["0 0 * * 0"]


def test_schedules_are_found_on_later_pages(kfp):
    for number in range(2 * client.PAGE_SIZE + 1):
        kfp.add("recurringruns", display_name=f"other-{number}")
    kubeflow.create_schedule("last", echo, HELLO, every="1d")
    assert [each.name for each in kubeflow.list_schedules()] == ["last"]


def test_what_kfp_cannot_honour_is_refused(kfp):
    with pytest.raises(InputError, match="one time zone"):
        kubeflow.create_schedule("a", echo, HELLO, cron="@daily", timezone="Asia/Tokyo")
    with pytest.raises(InputError, match="cannot read the L"):
        kubeflow.create_schedule("a", echo, HELLO, cron="0 0 L * *")
    with pytest.raises(InputError, match="five years"):
        kubeflow.create_schedule("a", echo, HELLO, cron="0 0 29 2 */7")
    with pytest.raises(InputError, match="by itself"):
        kubeflow.serve_schedules()
    assert kfp.requests == []
    tokyo = kubeflow.create_schedule("a", echo, HELLO, cron="@daily", kfp_timezone="Asia/Tokyo")
    assert tokyo.next_runs[0].endswith("T00:00:00+09:00")


def test_a_recurring_run_whose_description_was_edited_hides_no_other(kfp, caplog):
    for name in "ab":
        kubeflow.create_schedule(name, echo, HELLO, every="1d")
    kfp.rows["recurringruns"][0]["description"] += " (ask me first)"
    assert [each.name for each in kubeflow.list_schedules()] == ["b"]
    assert "recurring run a on" in caplog.text
    with pytest.raises(InputError, match="token is of type int"):
        kubeflow.list_schedules(token=5)
