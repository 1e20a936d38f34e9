"""Whether Katib is there, answers, and is new enough."""

from contextlib import suppress

from tuneline.cluster.apiserver import Cluster, ClusterError
from tuneline.cluster.rbac import KFP_NAMESPACE
from tuneline.cluster.resources import Object, Resource
from tuneline.doctor.base import Caution
from tuneline.errors import SetupError
from tuneline.tuning.engines.katib.preflight import check_cluster

_DEPLOYMENTS = Resource("apps/v1", "Deployment")


def check_katib(cluster: Cluster, name: str) -> str:
    try:
        check_cluster(cluster)
        admitted = cluster.create(_experiment(name), dry_run=True)
    except SetupError as error:
        raise Caution(f"Jobs work, but tuning on Katib does not. {error}") from None
    katib = f"Katib {_version(cluster)}".strip()
    if "distribution" not in admitted["spec"]["parameters"][0]["feasibleSpace"]:
        raise Caution(
            f"{katib} is older than 0.18, and cannot sample a range on a log scale. Upgrade it, or search "
            "such a space with --engine embedded."
        )
    return f"{katib} admits this account's Experiments in {cluster.namespace}."


def _version(cluster: Cluster) -> str:
    """Only the controller's image tells, and few accounts may read that."""
    home = Cluster(cluster.settings.model_copy(update={"namespace": KFP_NAMESPACE}))
    with suppress(ClusterError):
        if controller := home.get(_DEPLOYMENTS, "katib-controller"):
            image: str = controller["spec"]["template"]["spec"]["containers"][0]["image"]
            return image.partition("@")[0].rpartition("/")[2].partition(":")[2]
    return ""


def _experiment(name: str) -> Object:
    container = {"name": "trial", "image": "none.invalid/none", "command": ["echo", "${trialParameters.x}"]}
    pod = {"restartPolicy": "Never", "containers": [container]}
    space = {"min": "0.1", "max": "1", "distribution": "logUniform"}
    return {
        "apiVersion": "kubeflow.org/v1beta1",
        "kind": "Experiment",
        "metadata": {"name": name},
        "spec": {
            "objective": {"type": "minimize", "objectiveMetricName": "loss"},
            "algorithm": {"algorithmName": "random"},
            "parameters": [{"name": "x", "parameterType": "double", "feasibleSpace": space}],
            "trialTemplate": {
                "primaryContainerName": "trial",
                "trialParameters": [{"name": "x", "reference": "x"}],
                "trialSpec": {"apiVersion": "batch/v1", "kind": "Job", "spec": {"template": {"spec": pod}}},
            },
        },
    }
