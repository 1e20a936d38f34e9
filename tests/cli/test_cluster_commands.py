"""`init`, `doctor`, `accelerators` and `pool add`, as far as they go without a cluster."""

import json
import os
import socket
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner
from helpers import cli, cli_json

from tuneline.cli.main import root
from tuneline.cluster.apiserver import Cluster
from tuneline.cluster.pools import add_pool_commands
from tuneline.errors import InputError, SetupError
from tuneline.settings import Settings, load_settings

GKE = "gke_my-project_europe-west4_main"


def invoke(*args, **options):
    """In this process, so that the Kubernetes client is imported only once."""
    return CliRunner().invoke(root, args, catch_exceptions=False, **options)


def kubeconfig(server, current=GKE):
    config = {
        "current-context": current,
        "clusters": [{"name": "c", "cluster": {"server": server}}],
        "users": [{"name": "u", "user": {"token": "a-private-token"}}],
        "contexts": [{"name": GKE, "context": {"cluster": "c", "user": "u", "namespace": "ml"}}],
    }
    Path(os.environ["KUBECONFIG"]).write_text(json.dumps(config))


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def test_init_writes_a_profile_and_prints_the_role(closed_port):
    kubeconfig(closed_port)

    done = invoke("init", "--image", "img:1", "--store", 's3://b/é "x"', "--user", "ada@example.com")

    settings = load_settings()
    assert (settings.backend, settings.context, settings.namespace) == ("kubernetes", GKE, "ml")
    assert settings.store == 's3://b/é "x"'
    account, role, binding = yaml.safe_load_all(done.stdout)
    assert account["metadata"] == {"name": "tuneline", "namespace": "ml"}
    assert [subject["name"] for subject in binding["subjects"]] == ["tuneline", "ada@example.com"]
    assert not {"*", "secrets"} & {
        word for rule in role["rules"] for word in rule["resources"] + rule["verbs"]
    }


@pytest.mark.parametrize(
    ("flags", "accounts"),
    [
        ([], {"kubeflow:pipeline-runner", "ml:default-editor"}),
        (["--kfp-namespace", "kfp"], {"kfp:pipeline-runner", "kfp:default-editor"}),
    ],
)
def test_the_role_is_bound_to_the_accounts_that_run_steps(flags, accounts):
    done = invoke("init", "--namespace", "ml", "--kfp-host", "http://kfp.invalid", *flags)

    *_, binding = yaml.safe_load_all(done.stdout)
    assert {"{namespace}:{name}".format(**each) for each in binding["subjects"]} == {"ml:tuneline", *accounts}


def test_the_role_shrinks_to_what_is_used():
    done = invoke("init", "--print-rbac", "--namespace", "ml", "--engine", "embedded", "--no-multi-host")

    _, role, _ = yaml.safe_load_all(done.stdout)
    resources = [resource for rule in role["rules"] for resource in rule["resources"]]
    assert resources == ["jobs", "pods", "pods/log", "events", "configmaps"]
    assert not Path("tuneline.toml").exists()


def test_init_changes_only_what_it_is_given():
    text = '# Ours.\n[profiles.gke]\nimage = "old:1"  # Nightly.\nqueue = "team"\n'
    text += '\n[profiles.mine]\nstore = "here"\n'
    Path("tuneline.toml").write_text(text.replace("\n", "\r\n"), encoding="utf-16")

    invoke("init", "--profile", "gke", "--image", "new:2", "--default")

    assert (load_settings().image, load_settings().queue) == ("new:2", "team")
    assert load_settings("mine").backend == "local"
    assert "# Nightly." in Path("tuneline.toml").read_text()


@pytest.mark.parametrize(
    ("text", "args", "words"),
    [("[broken", [], "not a valid tuneline.toml"), ("", ["--store", "s3://me:pw@b"], "password")],
)
def test_init_leaves_the_file_alone_when_it_refuses(text, args, words):
    Path("tuneline.toml").write_text(text)

    with pytest.raises(InputError, match=words):
        invoke("init", *args)

    assert Path("tuneline.toml").read_text() == text


def test_doctor_passes_locally_and_fails_on_a_bad_store():
    assert cli_json("doctor")["ok"]
    Path("file").write_text("")

    assert "failed  store" in cli("doctor", "--store", "file/store", code=2).stdout


def test_doctor_names_an_unreachable_cluster_and_skips_what_needs_it(closed_port):
    kubeconfig(closed_port)

    done = invoke("doctor", "--backend", "kubernetes", "--json")

    checks = {check["name"]: check for check in json.loads(done.stdout)["checks"]}
    assert f"no answer from {closed_port}" in checks["cluster"]["message"]
    assert [checks[name]["state"] for name in ("store", "cluster", "image")] == [
        "failed",
        "failed",
        "skipped",
    ]


def test_a_context_can_be_named_when_none_is_current(closed_port):
    kubeconfig(closed_port, current="")

    assert Cluster(Settings(context=GKE)).namespace == "ml"
    with pytest.raises(SetupError, match=f"no current context. Its contexts are: {GKE}"):
        Cluster(Settings()).connection  # noqa: B018


def test_a_broken_kubeconfig_is_not_quoted():
    Path(os.environ["KUBECONFIG"]).write_text("users: [{token: a-private-token: }")

    with pytest.raises(SetupError, match="kubectl config view") as caught:
        Cluster(Settings()).connection  # noqa: B018

    assert "a-private-token" not in str(caught.value)


def test_accelerators_are_listed_with_their_rates(monkeypatch):
    monkeypatch.setenv("TUNELINE_RATES", '{"gpu-l4": 0.5}')

    lines = [line.split() for line in invoke("accelerators", "l4").stdout.splitlines()]

    assert lines[2] == ["gpu-l4x2", "2", "1", "nvidia-l4", "g2-standard-24", "1.0"]
    assert len(lines) == 5


@pytest.mark.parametrize(("answer", "runs"), [("y\n", True), ("n\n", False), ("", False)])
def test_pool_add_runs_gcloud_only_on_confirmation(tmp_path, monkeypatch, answer, runs):
    gcloud = tmp_path / "gcloud"
    gcloud.write_text('#!/bin/sh\necho gcloud "$@" > called\n')
    gcloud.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))

    done = cli("pool", "add", "gpu-l4x2:spot", "--context", GKE, input=answer)

    assert done.stdout == (
        "gcloud container node-pools create gpu-l4x2-spot --cluster=main --location=europe-west4 "
        "--project=my-project --machine-type=g2-standard-24 "
        "--accelerator=type=nvidia-l4,count=2,gpu-driver-version=latest "
        "--enable-autoscaling --num-nodes=0 --min-nodes=0 --max-nodes=4 --spot\n"
    )
    assert [path.read_text() for path in Path().glob("called")] == [done.stdout] * runs


def test_only_a_slice_of_several_hosts_gets_a_topology():
    def commands(name):
        return add_pool_commands(name, Settings(context=GKE), zone="europe-west4-a")

    (one_host,), (four_hosts,), (policy, ironwood) = map(commands, ["tpu-v5e-4", "tpu-v5e-16", "tpu-v7-8"])

    assert not any("topology" in word or "placement" in word for word in one_host)
    assert {"--tpu-topology=4x4", "--placement-type=COMPACT", "--max-nodes=4"} <= set(four_hosts)
    assert {"--accelerator-topology=2x2x2", "--region=europe-west4"} <= set(policy)
    assert f"--placement-policy={policy[5]}" in ironwood


@pytest.mark.parametrize(
    ("name", "context", "words"),
    [
        ("gpu-h100", GKE, "only with --spot"),
        ("tpu-v5e-16", GKE, "Give --zone"),
        ("gpu-l4", "kind", "--cluster"),
    ],
)
def test_a_pool_that_gke_would_refuse_is_refused(name, context, words):
    with pytest.raises(InputError, match=words):
        add_pool_commands(name, Settings(context=context))
