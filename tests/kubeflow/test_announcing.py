"""What the webhook hears from a pipeline on this machine, and from `doctor`."""

import pytest
from small_pipelines import resting
from webhook_server import Webhook

from tuneline import kubeflow
from tuneline.doctor import examine
from tuneline.errors import TunelineError


def test_a_local_run_that_fails_is_announced():
    with Webhook() as webhook:
        with pytest.raises(TunelineError, match="rest"):
            kubeflow.run_pipeline(resting, {"seconds": -1}, notify=webhook.url)
        (notice,) = webhook.got(1)
    assert (notice["event"], notice["pipeline"]) == ("pipeline.failed", "resting")
    assert notice["id"].startswith("resting-") and "must be non-negative" in notice["message"]


def test_doctor_posts_a_test_message():
    with Webhook() as webhook:
        webhook.answers = [404]
        checks = [list(examine(notify=webhook.url))[-1] for _ in range(2)]
    assert [(check.name, check.state) for check in checks] == [("notify", "failed"), ("notify", "ok")]
    assert [notice["event"] for notice in webhook.notices] == ["test"]
