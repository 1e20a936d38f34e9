"""A namespace in which Katib, real or doubled, runs a test's Experiments."""

import json
import os
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from api_proxy import api_proxy
from cluster_fixtures import open_sandbox, token_for, write_kubeconfig
from helpers import TUNELINE, eventually
from katib_double import EXPERIMENTS, LABEL, TRIAL_LABEL, TRIALS

import tuneline
from tuneline.cluster.rbac import rbac_manifests
from tuneline.cluster.resources import PODS, Resource, name_of
from tuneline.jobs.kubernetes.pod_outcomes import has_ended

INJECTION_LABEL = "katib.kubeflow.org/metrics-collector-injection"
SHELL_IMAGE = os.environ.get("TUNELINE_TEST_BARE_IMAGE", "busybox:1.37")
DASHBOARD = "https://kubeflow.example.com/"
LIMIT = 420  # Only turns a hang into a failure.
UNPRIVILEGED = {
    "runAsNonRoot": True,
    "runAsUser": 1000,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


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


def container_of(manifest):
    return manifest["spec"]["trialTemplate"]["trialSpec"]["spec"]["template"]["spec"]["containers"][0]


def states(trials):
    return {trial.params["x"]: trial.state for trial in trials}


def algorithm(name, **settings):
    listed = [{"name": key, "value": str(value)} for key, value in settings.items()]
    return {"algorithmName": name, "algorithmSettings": listed}


class _Seen(Exception):
    pass


class Bench:
    """tuneline has the printed Role. As `bare` it may not watch or read pods; as `boss` it may do all."""

    def __init__(self, folder):
        self._clients = []
        # Katib's own containers do not meet the restricted standard.
        labels = {INJECTION_LABEL: "enabled", "pod-security.kubernetes.io/enforce": "baseline"}
        self.sandbox = open_sandbox(folder, labels)
        self.admin, self.namespace = self.sandbox.admin, self.sandbox.namespace
        self.env = self.sandbox.env | {"TUNELINE_ENGINE": "katib", "TUNELINE_DASHBOARD": DASHBOARD}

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

    @property
    def controller(self):
        return tuneline.KatibController()

    def empty(self):
        """Remove what a test left running, so that it takes no CPU from the next."""
        while self._clients:
            with self._clients.pop() as client:
                client.kill()
        for each in self.admin.list(EXPERIMENTS):
            self.admin.delete(EXPERIMENTS, name_of(each))
        self.sandbox.empty()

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
        config = Path("proxied-kubeconfig").resolve()
        with api_proxy(self.admin.connection) as proxy:
            write_kubeconfig(config, self.admin, token_for(self.admin, "tuneline"), proxy.url)
            yield proxy, {"KUBECONFIG": str(config)}

    def spawn(self, *args, **env):
        """The command line, in the background."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        self._clients.append(subprocess.Popen([*TUNELINE, *map(str, args)], env=os.environ | env, **pipes))
        return self._clients[-1]

    def file(self, manifest):
        path = Path(f"{name_of(manifest)}.yaml")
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
        return self.admin.list(TRIALS, {LABEL: name})

    def running(self, name):
        pods = self.admin.list(PODS, f"{LABEL}={name},{TRIAL_LABEL}")
        return [pod for pod in pods if not has_ended(pod)]

    def pods(self, name):
        """Those of its trials and of its suggestion service."""
        return self.admin.list(PODS, {LABEL: name})

    def soon(self, probe):
        return eventually(lambda: probe() or time.sleep(0.4), LIMIT)
