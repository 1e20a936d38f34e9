"""A pod that cannot start says why, and what can be known beforehand is refused."""

import socket

import pod_tasks
import pytest
from cluster_fixtures import open_sandbox
from helpers import eventually

import tuneline
from tuneline import State
from tuneline.cluster.resources import NAMESPACES, Resource

pytestmark = pytest.mark.cluster
bowl = tuneline.run(pod_tasks.bowl)


def stalled(job, reason):
    status = eventually(lambda: (status := job.status()).reason == reason and status)
    assert status.state is State.PENDING
    return status.message


def test_a_missing_secret_is_named(kubernetes, nothing_left):
    job = bowl.options(secrets=["late"]).run_async(3)

    assert "has no secret 'late'" in stalled(job, "MissingSecret")
    job.cancel()


def test_the_drivers_missing_service_account_is_named(kubernetes, nothing_left):
    job = bowl.options(driver_service_account="nobody").run_async(3)

    message = stalled(job, "MissingServiceAccount")

    assert "has no serviceaccount 'nobody'" in message
    assert "tuneline init --print-rbac" in message
    assert job.cancel().state is State.CANCELLED


def test_a_driver_without_the_role_says_so(kubernetes, nothing_left):
    job = bowl.options(driver_service_account="default").run_async(3)

    message = stalled(job, "DriverRestarting")

    assert 'cannot list resource "jobs"' in message
    assert "tuneline init --print-rbac" in message
    assert job.cancel().state is State.CANCELLED


def test_an_image_that_cannot_be_pulled_is_named(kubernetes, nothing_left):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        image = f"127.0.0.1:{closed.getsockname()[1]}/none:1"
        job = bowl.options(image=image).run_async(3)

        assert f"Cannot pull the image {image}" in stalled(job, "ImagePull")
        job.delete()


def test_an_image_without_tuneline_fails_with_a_plain_message(kubernetes, bare_image, nothing_left):
    with pytest.raises(tuneline.TaskFailed, match=r"has no python3 on its PATH") as caught:
        bowl.options(image=bare_image)(3)

    assert caught.value.reason == "ImageWithoutTuneline"


def test_quota_is_explained_to_an_account_that_may_not_read_events(tmp_path, monkeypatch, workspace):
    sandbox = open_sandbox(tmp_path)
    admin, roles = sandbox.admin, Resource("rbac.authorization.k8s.io/v1", "Role")
    try:
        like_pipeline_runner = {
            "apiGroups": ["", "batch"],
            "resources": ["pods", "pods/log", "jobs"],
            "verbs": ["*"],
        }
        admin.patch(roles, "tuneline", {"rules": [like_pipeline_runner]})
        quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "small"}}
        admin.create(quota | {"spec": {"hard": {"pods": "1"}}})
        for name, value in sandbox.env.items():
            monkeypatch.setenv(name, value)

        job = bowl.run_async(4)

        assert "exceeded quota: small" in stalled(job, "QuotaExceeded")
        admin.delete(Resource.of(quota), "small")
        assert job.result() == 4
    finally:
        admin.delete(NAMESPACES, sandbox.namespace)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"memory": "lots"}, "quantities must match"),
        ({"namespace": "default"}, 'cannot create resource "jobs".*tuneline init --print-rbac'),
        ({"context": "tunelime"}, "Did you mean 'tuneline'"),
    ],
)
def test_what_the_cluster_would_refuse_starts_nothing(kubernetes, nothing_left, options, words):
    with pytest.raises(tuneline.TunelineError, match=words) as caught:
        bowl.options(**options).run_async(1)

    assert caught.value.exit_code == 2
    assert tuneline.list_runs() == []
