"""What can be known to fail before an Experiment is sent."""

from tuneline.cluster.apiserver import Cluster, ClusterError
from tuneline.cluster.resources import JOBS, NAMESPACES, Object, name_of
from tuneline.errors import InputError, SetupError
from tuneline.jobs.kubernetes.access import check_shared_store
from tuneline.jobs.kubernetes.pods import task_placement
from tuneline.records import TaskOptions
from tuneline.tuning.catalogue import IGNORE_DISTRIBUTIONS
from tuneline.tuning.engines.katib.experiments import has_pods
from tuneline.tuning.engines.katib.objects import EXPERIMENTS, INJECTION_LABEL, TRIALS, is_leaving, is_ours
from tuneline.tuning.experiment.manifest import Experiment
from tuneline.tuning.search_run import SearchRun

_NEVER = ("reuse_workers", "tasks_per_pod", "pack", "hosts", "min_hosts", "slices", "pathways")
_NEED_A_JOB = ("retries", "task_timeout")
_NEED_PODS = ("accelerator", "spot", "env", "cpu", "memory", "secrets", "volumes")
_SHAPE_PODS = (
    *("node_selector", "tolerations", "labels", "annotations"),
    *("image_pull_secrets", "priority_class", "disk", "pod"),
)


def check_options(run: SearchRun) -> list[str]:
    """Refuse by name what Katib cannot honour. Contacts nothing, and returns notices for the user."""
    experiment, defaults = Experiment(run.experiment or {}), TaskOptions()
    given = {name for name, value in run.options if value != getattr(defaults, name)}
    faults = [
        f"Katib runs each trial as one new pod, and so cannot honour {name}. Leave it out, or use the "
        "embedded engine: --engine embedded."
        for name in _NEVER
        if name in given
    ]
    if not run.has_trainer:
        if experiment.generated:
            faults.append("This Experiment's trials run a Python trainer. Give both to tuneline.tune.")
        unreachable = _NEED_A_JOB * (experiment.trial_kind != "Job") + _NEED_PODS * (not has_pods(experiment))
        where = f"a {experiment.trial_kind}" if experiment.trial_kind else "a trial in a ConfigMap"
        faults += [
            f"{name} cannot be applied to {where}. Leave it out, and say it in the trial template."
            for name in unreachable
            if name in given
        ]
    elif not experiment.space:
        faults.append("A trainer needs an Experiment with spec.parameters. Run this one with its own trial.")
    if faults:
        raise InputError("\n".join(faults), reason="Unsupported")
    if not run.has_trainer:
        unmet = [name for name in _SHAPE_PODS if getattr(run.settings, name) and not has_pods(experiment)]
        notice = f"This trial's pods are not in the Experiment, so they do not get {', '.join(unmet)}."
        return task_placement(run).notices + [f"{notice} Say that in its template."] * bool(unmet)
    return check_shared_store(run.settings) + task_placement(run).notices


def check_cluster(cluster: Cluster) -> None:
    if not cluster.serves(EXPERIMENTS):
        raise SetupError(
            "This cluster has no Katib (no resource experiments.kubeflow.org). Use --engine embedded, or "
            "install it with: kubectl apply -k "
            "'github.com/kubeflow/katib.git/manifests/v1beta1/installs/katib-standalone?ref=v0.19.0'",
            reason="KatibMissing",
        )
    name = cluster.namespace
    try:
        namespace = cluster.get(NAMESPACES, name)
    except ClusterError as error:
        if error.status != 403:  # Most accounts may not read it. The webhook tells soon enough.
            raise
    else:
        if namespace is None:
            fix = f"kubectl create namespace {name} && {_label_command(name)}"
            raise SetupError(f"There is no namespace {name}. Create it with: {fix}", reason="NoNamespace")
        if namespace["metadata"].get("labels", {}).get(INJECTION_LABEL) != "enabled":
            raise _unlabelled(name)
    cluster.require(EXPERIMENTS, ["create", "get", "list", "delete"])
    cluster.require(TRIALS, ["list"])


def check_lease_rights(cluster: Cluster) -> None:
    cluster.require(JOBS, ["create", "get", "patch", "delete"])
    cluster.require(EXPERIMENTS, ["patch"])


def send(cluster: Cluster, run: SearchRun, manifest: Object, *, dry_run: bool = False) -> Object:
    """Create the Experiment, or find that it is there. Katib's refusal, or another spec, is an error."""
    name, namespace = name_of(manifest), cluster.namespace
    try:
        experiment = cluster.create(manifest, dry_run=dry_run)
    except ClusterError as error:
        if INJECTION_LABEL in error.detail:
            raise _unlabelled(namespace) from None
        if error.status in (400, 422) or "denied the request" in error.detail:
            raise InputError(f"Katib refused {name}: {error.detail}", reason="Refused") from None
        raise
    if not (is_ours(experiment, run) or is_leaving(experiment)):
        raise InputError(
            f"The namespace {namespace} already has an Experiment {name}, with another spec. Choose another "
            f"name, follow that one with `tuneline wait {name}`, or remove it with: "
            f"kubectl -n {namespace} delete experiments.kubeflow.org {name}",
            reason="AlreadyExists",
        )
    return experiment


def check_distributions(sent: Object, admitted: Object) -> None:
    """Katib before 0.18 does not know `distribution`, and its webhook drops the field in silence."""

    def shaped(experiment: Object) -> set[str]:
        return {
            each["name"]
            for each in experiment["spec"].get("parameters", [])
            if each["feasibleSpace"].get("distribution", "uniform") not in ("uniform", "unknown")
        }

    lost = shaped(sent) - shaped(admitted)
    if lost and sent["spec"]["algorithm"]["algorithmName"] not in IGNORE_DISTRIBUTIONS:
        raise SetupError(
            f"This cluster's Katib is older than 0.18, and would draw {', '.join(sorted(lost))} uniformly. "
            "Upgrade it, list the values, or use --engine embedded, which runs on the same cluster.",
            reason="Unsupported",
        )


def _label_command(namespace: str) -> str:
    return f"kubectl label --overwrite namespace {namespace} {INJECTION_LABEL}=enabled"


def _unlabelled(namespace: str) -> SetupError:
    return SetupError(
        f"Katib collects no metrics in the namespace {namespace}, and refuses Experiments there. Allow it "
        f"with: {_label_command(namespace)}",
        reason="NamespaceNotLabelled",
    )
