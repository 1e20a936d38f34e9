"""The settings that shape pods: how they are read, and where they arrive."""

import json
import secrets

import pod_tasks
import pytest
from cluster_fixtures import open_sandbox
from helpers import eventually
from made import TRAINER

import tuneline
from tuneline.cluster.openshift import with_assigned_user
from tuneline.cluster.resources import NAMESPACES
from tuneline.errors import InputError
from tuneline.jobs.kubernetes.manifests import driver_job, probe_jobs, trial_job, unit_manifests
from tuneline.records import Run, Task, TaskOptions
from tuneline.settings import load_settings

DEMANDS = {
    "node_selector": {"pool": "research"},
    "tolerations": ["sku=gpu:NoSchedule"],
    "labels": {"team": "vision", "billed": True},
    "annotations": {"example.com/owner": "Ada <ada@example.com>, see https://example.com"},
    "image_pull_secrets": "hub",
    "priority_class": "low",
    "pod": {"hostAliases": [{"ip": "10.0.0.1", "hostnames": ["licence"]}]},
}
SKU = {"key": "sku", "operator": "Equal", "value": "gpu", "effect": "NoSchedule"}


def run(options=None, **given):
    settings = load_settings(**{"backend": "kubernetes", "image": "img:1", "store": "gs://b/p"} | given)
    options = TaskOptions(**options or {})
    return Run(id="sweep", kind="batch", created=0, settings=settings, work=TRAINER, options=options)


def templates(value):
    match value:
        case {"spec": {"containers": list()}}:
            yield value
        case dict() | list() | tuple():
            for each in value.values() if isinstance(value, dict) else value:
                yield from templates(each)


def task_pod(sweep):
    return next(templates(unit_manifests(sweep, "u0")))["spec"]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"hosts": 2},
        {"accelerator": "tpu-v5e-4x4", "hosts": 8, "slices": 2},
        {"accelerator": "tpu-v5e-4x4", "hosts": 8, "slices": 2, "pathways": True},
    ],
)
def test_every_pod_has_what_the_cluster_demands(workspace, options):
    sweep = run(options, **DEMANDS)
    own = {"spec": {"template": {"spec": {"containers": [{"name": "own", "image": "i"}]}}}}
    trial = trial_job(sweep, "u1", Task(index=0, name="0", job=own, container="own"))
    objects = [driver_job(sweep), *unit_manifests(sweep, "u0"), *probe_jobs(sweep, "key"), trial]

    found = list(templates(objects))
    assert len(found) >= 5
    for each in [*objects, *found]:
        assert each["metadata"]["labels"].items() >= {"team": "vision", "billed": "true"}.items()
        assert each["metadata"]["annotations"].items() >= DEMANDS["annotations"].items()
    for pod in (each["spec"] for each in found):
        assert pod["nodeSelector"]["pool"] == "research"
        assert SKU in pod["tolerations"]
        assert (pod["imagePullSecrets"], pod["priorityClassName"]) == ([{"name": "hub"}], "low")
        assert pod["hostAliases"] == DEMANDS["pod"]["hostAliases"]


def test_a_patch_adds_to_what_the_accelerator_needs(workspace):
    zone = {"key": "zone", "operator": "In", "values": ["a"]}
    required = {
        "requiredDuringSchedulingIgnoredDuringExecution": {
            "nodeSelectorTerms": [{"matchExpressions": [zone]}]
        }
    }
    main = {
        "env": [{"name": "HOME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
        "resources": {"limits": {"rdma/ib": "1", "cpu": "8"}},
    }
    patch = {
        "affinity": {"nodeAffinity": required},
        "tolerations": [SKU],
        "containers": [main],
        "volumes": [{"name": "tmp", "hostPath": {"path": "/scratch"}}],
        "shareProcessNamespace": None,
    }
    sweep = run({"accelerator": "gpu-l4"}, provider="nvidia", disk="200Gi", pod={"spec": patch})

    pod = task_pod(sweep)
    (container,) = pod["containers"]
    (term,) = pod["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"][
        "nodeSelectorTerms"
    ]
    assert [each["key"] for each in term["matchExpressions"]] == ["nvidia.com/gpu.product", "zone"]
    assert [each["key"] for each in pod["tolerations"]] == ["nvidia.com/gpu", "sku"]
    assert container["resources"]["limits"] == {"nvidia.com/gpu": "1", "rdma/ib": "1", "cpu": "8"}
    assert container["resources"]["requests"]["ephemeral-storage"] == "200Gi"
    assert [each for each in container["env"] if each["name"] == "HOME"] == main["env"]
    assert [each for each in pod["volumes"] if each["name"] == "tmp"] == patch["volumes"]
    assert "shareProcessNamespace" not in pod
    (driver,) = next(templates(driver_job(sweep)))["spec"]["containers"]
    assert driver["resources"]["limits"] == {"cpu": "8"}
    assert "ephemeral-storage" not in driver["resources"]["requests"]


def test_the_driver_waits_for_no_accelerators_node_and_is_not_shut_out_of_their_pool(workspace):
    by_model = run({"accelerator": "gpu-l4"}, node_selector={"nvidia.com/gpu.product": "X"})
    by_pool = run({"accelerator": "gpu-l4"}, node_selector={"pool": "big"})

    assert task_pod(by_model)["nodeSelector"]["nvidia.com/gpu.product"] == "X"
    assert "nvidia" not in json.dumps(driver_job(by_model))
    assert [each["key"] for each in next(templates(driver_job(by_pool)))["spec"]["tolerations"]] == [
        "nvidia.com/gpu"
    ]


@pytest.mark.parametrize("zones", [[], [{"key": "zone", "operator": "In", "values": ["a"]}]])
def test_the_driver_takes_no_device_from_a_patch(workspace, zones):
    model = {"key": "nvidia.com/gpu.product", "operator": "In", "values": ["X", "Y"]}
    terms = {"nodeSelectorTerms": [{"matchExpressions": [model, *zones]}]}
    patch = {
        "runtimeClassName": "nvidia",
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}},
        "resourceClaims": [{"name": "card", "resourceClaimTemplateName": "one-card"}],
        "containers": [{"resources": {"claims": [{"name": "card"}]}}],
    }
    sweep = run({"accelerator": "gpu-any"}, pod=patch)

    driver = next(templates(driver_job(sweep)))["spec"]
    assert not driver.keys() & {"runtimeClassName", "resourceClaims"}
    assert "claims" not in driver["containers"][0]["resources"]
    left = [{"nodeSelectorTerms": [{"matchExpressions": zones}]}] if zones else []
    assert list(driver["affinity"]["nodeAffinity"].values()) == left
    assert len(driver.get("tolerations", [])) == len(zones)
    assert all(task_pod(sweep)[field] == patch[field] for field in patch.keys() - {"containers"})


@pytest.mark.parametrize(
    ("options", "provider", "label"),
    [
        ({"accelerator": "gpu-l4"}, "gke", "cloud.google.com/gke-accelerator=nvidia-tesla-t4"),
        ({"accelerator": "gpu-l4"}, "nvidia", "nvidia.com/gpu.product=Tesla-T4"),
        ({"spot": True}, "eks", "karpenter.sh/capacity-type=on-demand"),
        ({}, "eks", "karpenter.sh/capacity-type=spot"),
    ],
)
def test_a_selector_may_not_lead_to_other_hardware_than_was_asked_for(workspace, options, provider, label):
    selector = dict([label.split("=")])
    for given in ({"node_selector": selector}, {"pod": {"nodeSelector": selector}}):
        with pytest.raises(InputError, match=f"{label} contradicts"):
            task_pod(run(options, provider=provider, **given))
    agreed = {"accelerator": "gpu-any", "spot": label.endswith("=spot")}
    assert task_pod(run(agreed, provider=provider, node_selector=selector))["nodeSelector"] == selector


def test_the_driver_gets_the_disk_when_it_builds_the_requirements(workspace):
    (driver,) = next(templates(driver_job(run(disk="20Gi", requirements=["torch"]))))["spec"]["containers"]
    assert driver["resources"]["requests"]["ephemeral-storage"] == "20Gi"


def test_pods_ask_for_their_azure_identity_unless_they_have_a_key(workspace):
    assert "azure.workload.identity/use" in json.dumps(driver_job(run(store="az://models/p")))
    assert "azure.workload.identity/use" not in json.dumps(
        driver_job(run(store="az://m/p", store_secret="key"))
    )


def test_a_call_adds_to_the_profile_and_the_settings_survive_a_trip_through_variables(workspace, monkeypatch):
    (workspace / "tuneline.toml").write_text(
        'tolerations = ["sku=gpu:NoSchedule"]\nlabels = {team = "vision", stage = "dev"}\nrun_as_user = 7\n'
        '[pod]\nruntimeClassName = "nvidia"\n'
    )
    settings = load_settings(labels={"stage": "prod"}, tolerations="spot", pod={"spec": {"hostIPC": True}})

    assert settings.labels == {"team": "vision", "stage": "prod"}
    assert settings.tolerations == [SKU, {"key": "spot", "operator": "Exists"}]
    assert settings.pod == {"spec": {"runtimeClassName": "nvidia", "hostIPC": True}}
    for name, value in settings.to_env().items():
        monkeypatch.setenv(name, value)
    assert load_settings() == settings


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"labels": {"owner": "Ada Lovelace"}}, "fits in annotations"),
        ({"labels": {"kueue.x-k8s.io/queue-name": "q"}}, "the setting queue"),
        ({"labels": {"tuneline/run": "x"}}, "leave it out"),
        ({"labels": ["team=a"]}, "names and values"),
        ({"node_selector": {"karpenter": {"sh": "x"}}}, "key that has a dot in quotes"),
        ({"annotations": {"my note": "x"}}, "takes no key 'my note'"),
        ({"tolerations": ["sku=gpu:noschedule"]}, "one of NoSchedule"),
        ({"tolerations": [{"key": "a", "efect": "NoSchedule"}]}, "Did you mean 'effect'"),
        ({"image_pull_secrets": ["My Hub"]}, "lower-case"),
        ({"disk": 100}, '"100Gi"'),
        ({"run_as_user": 0}, "other than root"),
        ({"pod": {"containers": [{"name": "proxy"}]}}, "initContainers"),
        ({"pod": {"containers": [{"command": ["sh"]}]}}, "comes from the work"),
        ({"pod": {"volumes": [{"emptyDir": {}}]}}, "a name in each entry"),
        (
            {"pod": {"containers": [{"env": [{"name": "HF_TOKEN", "value": "hf_aB3dE5fG7hI9jK1lM3nO5p"}]}]}},
            "Secret",
        ),
    ],
)
def test_a_mistake_is_refused_with_its_fix_before_anything_is_stored(workspace, given, words):
    with pytest.raises(InputError, match=words) as refusal:
        tuneline.map(["echo", "{x}"], {"x": [1]}, **given)
    assert "hf_aB3" not in str(refusal.value)
    assert not (workspace / ".tuneline" / "runs").exists()


@pytest.mark.cluster
def test_real_pods_have_what_was_asked_and_a_misspelt_field_is_refused(kubernetes, node, nothing_left):
    node.label({"pool": (pool := f"p{secrets.token_hex(3)}")})
    given = DEMANDS | {
        "node_selector": {"pool": pool},
        "priority_class": None,
        "run_as_user": 4321,
        "disk": "10Mi",
    }
    job = tuneline.run(pod_tasks.after_gate, **given).run_async(5)
    eventually(lambda: "waiting with 5" in job.logs())
    pods = kubernetes.pods({"team": "vision"})
    job.folder.store.put("gate", b"")

    assert [each["spec"]["securityContext"]["runAsUser"] for each in pods] == [4321, 4321]
    assert all(each["spec"]["nodeSelector"] == {"pool": pool} for each in pods)
    assert job.result() == 5
    with pytest.raises(InputError, match="runtimeClasName"):
        tuneline.run(pod_tasks.bowl, pod={"runtimeClasName": "nvidia"}).run_async(5)


@pytest.mark.cluster
def test_pods_take_a_user_from_the_range_that_openshift_gave_the_namespace(tmp_path):
    admin = open_sandbox(tmp_path).admin
    try:
        assert with_assigned_user(admin.settings).run_as_user is None
        ids = {"openshift.io/sa.scc.uid-range": "1000650000/10000"}
        admin.patch(NAMESPACES, admin.namespace, {"metadata": {"annotations": ids}})
        assert with_assigned_user(admin.settings).run_as_user == 1000650000
    finally:
        admin.delete(NAMESPACES, admin.namespace)


def test_a_user_that_the_cluster_assigns_is_left_unsaid(workspace):
    context = task_pod(run(run_as_user="assigned"))["securityContext"]
    assert context["runAsNonRoot"] and not context.keys() & {"runAsUser", "runAsGroup", "fsGroup"}
