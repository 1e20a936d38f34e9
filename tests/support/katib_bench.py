"""A namespace in which Katib, real or doubled, runs many scenarios side by side."""

import json
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from api_proxy import api_proxy
from cluster_fixtures import open_sandbox, token_for, write_kubeconfig
from helpers import TUNELINE, eventually

import tuneline
from tuneline.cluster.rbac import rbac_manifests
from tuneline.cluster.resources import NAMESPACES, PODS, Resource, name_of
from tuneline.jobs.kubernetes.pod_outcomes import has_ended
from tuneline.tuning.engines.katib.objects import (
    EXPERIMENT_LABEL,
    EXPERIMENTS,
    INJECTION_LABEL,
    TRIAL_LABEL,
    TRIALS,
)

pytest.register_assert_rewrite("katib_scenarios")

SHELL_IMAGE = os.environ.get("TUNELINE_TEST_BARE_IMAGE", "busybox:1.37")
LIMIT = 420  # Only turns a hang into a failure.


def experiment(name, script, values=("1", "2"), *, pod=None, **spec):
    """A grid over `x`, whose BusyBox trial has it as $X. The script is run as a whole."""
    container = {
        "name": "trial",
        "image": SHELL_IMAGE,
        "command": ["sh", "-c", f"({script})"],
        "env": [{"name": "X", "value": "${trialParameters.x}"}],
    }
    pod = {"restartPolicy": "Never", "containers": [container], **(pod or {})}
    template = {
        "primaryContainerName": "trial",
        "trialParameters": [{"name": "x", "reference": "x"}],
        "trialSpec": {"apiVersion": "batch/v1", "kind": "Job", "spec": {"template": {"spec": pod}}},
    }
    defaults = {
        "objective": {"type": "minimize", "objectiveMetricName": "loss"},
        "algorithm": algorithm("grid"),
        "maxTrialCount": len(values),
        "parallelTrialCount": len(values),
        "parameters": [{"name": "x", "parameterType": "discrete", "feasibleSpace": {"list": list(values)}}],
        "trialTemplate": template,
    }
    return {
        "apiVersion": "kubeflow.org/v1beta1",
        "kind": "Experiment",
        "metadata": {"name": name},
        "spec": defaults | spec,
    }


def algorithm(name, **settings):
    listed = [{"name": key, "value": str(value)} for key, value in settings.items()]
    return {"algorithmName": name, "algorithmSettings": listed}


class _Seen(Exception):
    pass


class Bench:
    """tuneline has the printed Role. As `bare` it may not watch or read pods; as `boss` it may do all."""

    def __init__(self, folder, live):
        self.folder, self.live = folder, live
        # Katib's own containers do not meet the restricted standard.
        labels = {INJECTION_LABEL: "enabled", "pod-security.kubernetes.io/enforce": "baseline"}
        self.sandbox = open_sandbox(folder, labels)
        self.admin, self.namespace = self.sandbox.admin, self.sandbox.namespace
        given = self.sandbox.settings.model_dump(exclude_defaults=True)
        self.settings = given | {"engine": "katib", "dashboard": "https://kubeflow.example.com/"}
        self.controller = tuneline.KatibController(**self.settings)

        account, role, binding = rbac_manifests(self.namespace, "bare")
        verbs = ["create", "get", "list", "delete"]
        role["rules"] = [
            {"apiGroups": ["kubeflow.org"], "resources": ["experiments", "trials"], "verbs": verbs}
        ]
        for manifest in (account, role, binding, rbac_manifests(self.namespace, "boss")[0]):
            self.admin.create(manifest)
        self.grant("boss", self.namespace, "cluster-admin")
        config = json.loads(self.sandbox.kubeconfig.read_text())
        eventually(lambda: self.admin.get(Resource("v1", "ServiceAccount"), "default"))
        for name in ("bare", "boss", "default"):
            config["users"].append({"name": name, "user": {"token": token_for(self.admin, name)}})
            config["contexts"].append({"name": name, "context": {"cluster": "test", "user": name}})
        self.sandbox.kubeconfig.write_text(json.dumps(config))

    def grant(self, account, namespace, cluster_role):
        """Give one of the bench's accounts a ClusterRole in a namespace, or else the printed Role."""
        _, role, binding = rbac_manifests(namespace, account)
        binding["subjects"][0]["namespace"] = self.namespace
        if cluster_role:
            binding["roleRef"] |= {"kind": "ClusterRole", "name": cluster_role}
        for manifest in (role, binding):
            path = Resource.of(manifest).path(namespace)
            self.admin.request("grant rights", "POST", path, body=manifest)

    @contextmanager
    def proxied(self):
        """A proxy that breaks requests on demand, and the variables that send the command line through it."""
        config = self.folder / "proxied-kubeconfig"
        with api_proxy(self.admin.connection) as proxy:
            write_kubeconfig(config, self.admin, token_for(self.admin, "tuneline"), proxy.url)
            yield proxy, {"KUBECONFIG": str(config)}

    def spawn(self, *args, **env):
        """The command line, in the background."""
        env = self.sandbox.env | {"TUNELINE_ENGINE": "katib"} | env
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([*TUNELINE, *map(str, args)], env=os.environ | env, cwd=self.folder, **pipes)

    def file(self, manifest):
        path = self.folder / f"{name_of(manifest)}.yaml"
        path.write_text(json.dumps(manifest))
        return path

    def failure(self, handle):
        with pytest.raises(tuneline.ExperimentFailed) as caught:
            handle.wait(LIMIT)
        return caught.value

    def from_the_ui(self, manifest):
        """Attach to an Experiment that tuneline has neither linted nor completed."""
        self.admin.create(manifest)
        return self.controller.attach(name_of(manifest))

    def until(self, handle, wanted):
        """Wait, renewing any lease, until the status is as wanted; then leave the run alone."""

        def check(status):
            if wanted(status):
                raise _Seen(status)

        with pytest.raises(_Seen) as caught:
            handle.wait(LIMIT, check)
        return caught.value.args[0]

    def get(self, name):
        return self.admin.get(EXPERIMENTS, name)

    def trials(self, name):
        return self.admin.list(TRIALS, {EXPERIMENT_LABEL: name})

    def running(self, name):
        pods = self.admin.list(PODS, f"{EXPERIMENT_LABEL}={name},{TRIAL_LABEL}")
        return [pod for pod in pods if not has_ended(pod)]

    def pods(self, name):
        """Those of its trials and of its suggestion service."""
        return self.admin.list(PODS, {EXPERIMENT_LABEL: name})

    def soon(self, probe):
        return eventually(lambda: probe() or time.sleep(0.4), LIMIT)


@contextmanager
def open_bench(folder, live):
    bench = Bench(folder, live)
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("KUBECONFIG", str(bench.sandbox.kubeconfig))
            patch.chdir(folder)
            yield bench
    finally:
        bench.admin.delete(NAMESPACES, bench.namespace)


def side_by_side(scenarios, bench, at_once):
    """Run the scenarios, and return a finished future for each."""
    with ThreadPoolExecutor(at_once) as pool:
        return {scenario: pool.submit(scenario, bench) for scenario in scenarios}
