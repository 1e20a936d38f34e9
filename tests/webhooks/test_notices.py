"""What a webhook is told, and that its URL is kept nowhere."""

import os
from pathlib import Path

import pod_tasks
import pytest
from helpers import cli, eventually
from made import TRAINER
from webhook_server import TOKEN, Webhook

import tuneline
from tuneline import State
from tuneline.errors import InputError, SetupError
from tuneline.jobs.driver import observers
from tuneline.layout import RunFolder
from tuneline.models import ModelRegistry
from tuneline.outcomes import Outcome, Reason
from tuneline.records import Run
from tuneline.settings import load_settings
from tuneline.store import Store
from tuneline.webhooks import post, post_and_wait


@pytest.fixture
def webhook():
    with Webhook() as server:
        yield server


def test_a_search_tells_of_its_end_with_no_client_and_is_not_held_up_by_a_mute_webhook(webhook, monkeypatch):
    monkeypatch.setenv("TUNELINE_NOTIFY", webhook.url)
    webhook.answers += [500, 429]
    webhook.gate.clear()
    command = ["sh", "-c", 'echo "$TUNELINE_NOTIFY" loss=1', "{note}"]
    space = {"note": tuneline.Choice(["<!channel> & @here"])}

    search = tuneline.tune_async(command, space, minimize="loss", algorithm="grid", id="told")

    assert search.wait().params == {"note": "<!channel> & @here"}
    assert webhook.notices == []
    assert not [path for path in Path().rglob("*") if path.is_file() and TOKEN.encode() in path.read_bytes()]
    search.delete()
    webhook.gate.set()
    (notice,) = webhook.got(1)
    assert (
        notice.items() >= {"event": "run.ended", "id": "told", "state": "SUCCEEDED", "best_value": 1}.items()
    )
    assert "loss=1" in notice["text"] and "&lt;!channel&gt; &amp; @\N{ZERO WIDTH SPACE}here" in notice["text"]


def test_a_failure_is_told_with_its_cause_and_again_after_a_retry(webhook):
    batch = tuneline.map(["sh", "-c", "exit {code}"], {"code": [3]}, notify=webhook.url)
    batch.wait()
    batch.retry_failed()
    batch.wait()

    for notice in webhook.got(2):
        assert (notice["state"], notice["reason"]) == ("FAILED", "CanaryFailed")
        assert f"tuneline status {batch.id}" in notice["text"]


def test_a_stall_is_told_once_even_by_two_drivers(webhook, monkeypatch):
    settings = load_settings(notify=webhook.url)
    run = Run(id="stuck", kind="job", created=0, settings=settings, work=TRAINER, announces="all")
    folder, status = RunFolder(Store.open(settings), run.id), run.first_status()
    status.outcome = Outcome(State.PENDING, Reason.UNSCHEDULABLE, "No node can take the pod.")
    observers.Announcer(run, folder).see(status)
    assert folder.store.list(folder.prefix) == []

    monkeypatch.setattr(observers, "_STALL_SECONDS", 0)
    for _ in range(2):
        observers.Announcer(run, folder).see(status)

    assert webhook.got(1)[0]["text"] == "The job stuck is stalled (Unschedulable). No node can take the pod."
    assert len(folder.store.list(folder.prefix)) == len(webhook.notices) == 1


def test_markdown_stays_text_and_a_refusal_reaches_the_senders_log(webhook, capfd):
    post(webhook.url, "test", "@ALL [pay](http://127.0.0.1/x)")
    assert webhook.got(1)[0]["text"].split("\N{ZERO WIDTH SPACE}") == [
        "@",
        "ALL [pay]",
        "(http://127.0.0.1/x)",
    ]

    webhook.answers.append(404)
    post(webhook.url, "test", "Lost.")
    eventually(lambda: "it answered 404" in capfd.readouterr().err)


def test_each_decision_on_a_model_is_told(webhook):
    registry = ModelRegistry(notify=webhook.url)
    Path("weights").touch()
    for score in (1, 0, 2):
        registry.promote("m", registry.add("m", "weights", metrics={"score": score}).number, metric="score")
    registry.rollback("m")

    assert sorted((each["event"], each["version"], each["current"]) for each in webhook.got(4)) == [
        *[("model.promoted", 1, 1), ("model.promoted", 3, 3)],
        *[("model.rejected", 2, 1), ("model.rolled_back", 1, 1)],
    ]


@pytest.mark.parametrize("code", [302, 404])
def test_a_webhook_that_does_not_take_the_notice_is_named_without_its_url(webhook, code):
    webhook.answers.append(code)
    with pytest.raises(SetupError, match=f"it answered {code}") as refusal:
        post_and_wait(webhook.url, "test", "Hello")
    assert TOKEN not in str(refusal.value)


def test_a_url_that_would_be_stored_or_lost_is_refused(webhook):
    for given, words in [
        ({"notify": f"hooks.example.com/{TOKEN}"}, "starts with https://"),
        ({"notify": webhook.url, "backend": "kubernetes"}, "notify_secret"),
    ]:
        with pytest.raises(InputError, match=words) as refusal:
            tuneline.map(["true"], **given)
        assert TOKEN not in str(refusal.value)
    Path("tuneline.toml").write_text(f'notify = "{webhook.url}"')
    refusal = cli("list", code=2).stderr
    assert "TUNELINE_NOTIFY" in refusal and TOKEN not in refusal


@pytest.fixture
def pods_webhook(monkeypatch):
    """Gives a webhook that the pods of a sandbox reach."""
    with Webhook(os.environ["NODE_IP"]) as server:

        def for_pods_of(sandbox):
            name = f"webhook-{server.server_port}"
            secret = {"metadata": {"name": name}, "stringData": {"TUNELINE_NOTIFY": server.url}}
            sandbox.admin.create({"apiVersion": "v1", "kind": "Secret"} | secret)
            monkeypatch.setenv("TUNELINE_NOTIFY_SECRET", name)
            return server

        yield for_pods_of


@pytest.mark.cluster
def test_a_run_on_a_cluster_tells_through_a_secret(kubernetes, pods_webhook, nothing_left):
    webhook = pods_webhook(kubernetes)
    job = tuneline.run(pod_tasks.bowl).run_async(5)
    assert webhook.got(1)[0]["text"] == f"The job {job.id} has succeeded."


@pytest.mark.live
def test_a_search_on_katib_tells_of_its_end_with_no_client(real_katib, pods_webhook):
    webhook = pods_webhook(real_katib.sandbox)
    space = {"x": tuneline.Choice([1, 2])}
    search = tuneline.tune_async(pod_tasks.bowl, space, minimize="loss", algorithm="grid")

    (notice,) = eventually(lambda: webhook.notices, timeout=900)
    assert (notice["id"], notice["state"], notice["params"]) == (search.id, "SUCCEEDED", {"x": 2})
