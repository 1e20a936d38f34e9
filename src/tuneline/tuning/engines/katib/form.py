"""Offering trial templates in the form of the Katib UI, and saying what to enter there."""

from collections.abc import Iterator
from dataclasses import dataclass

from tuneline.cluster.apiserver import Cluster, ClusterError, pinned
from tuneline.cluster.kueue import check_queue
from tuneline.cluster.openshift import with_assigned_user
from tuneline.cluster.resources import CONFIG_MAPS, Object, name_of
from tuneline.errors import InputError, SetupError
from tuneline.jobs.submission import Submission
from tuneline.params import Choice, Dimension, Float
from tuneline.params.space import Parameter
from tuneline.settings import Settings
from tuneline.tuning.engines.katib.stored_templates import store_template
from tuneline.tuning.engines.katib.trainer_job import form_job, map_name
from tuneline.tuning.engines.katib.view import if_allowed
from tuneline.tuning.experiment.collector import unreadable
from tuneline.tuning.experiment.load import render_trial_templates
from tuneline.tuning.experiment.manifest import Experiment
from tuneline.tuning.experiment.yaml_writer import dump
from tuneline.tuning.search_run import SearchRun

KATIB_NAMESPACE = "kubeflow"
_COMPONENT = "katib.kubeflow.org/component"  # The form lists the ConfigMaps with this label.
_RELEASED_NAME = "tuneline-trial-templates"  # Earlier releases put it in the team's own namespace.
_REFERENCES = "set each Reference to its Name"


@dataclass(frozen=True)
class Offer:
    """A ConfigMap of trial templates, and what to change in each step of the form to run the first."""

    config_map: Object
    changes: dict[str, list[str]]
    warnings: list[str]

    @property
    def place(self) -> str:
        return "{namespace}/{name}".format_map(self.config_map["metadata"])


def offer_shipped(settings: Settings, into: str) -> Offer:
    """The digits trainer, which takes the form's own parameters and prints its metrics."""
    name = f"tuneline-{Cluster(settings).namespace}-digits"
    warnings = [] if settings.image else ["No image is set, so its trials cannot start. Give --image."]
    config_map = _config_map(name, into, {}, render_trial_templates(settings.image))
    return Offer(config_map, {"Trial Template": _picking(config_map)}, warnings + _beside_katib(into))


def offer_trainer(submission: Submission, into: str) -> Offer:
    """Store the trainer."""
    if (objective := submission.run.objective) and unreadable(objective.name):
        raise InputError(
            f"The form's collectors cannot read a metric named {objective.name!r}. Use only ASCII letters, "
            "digits, '_' and '-', or paste the output of tuneline render --trainer."
        )
    queued = check_queue(Cluster(submission.run.settings))
    template = store_template(submission, with_assigned_user(pinned(submission.run.settings)))
    family = {"tuneline/namespace": template.settings.namespace, "tuneline/template": template.name}
    config_map = _config_map(
        map_name(template), into, family, {f"{template.id}.yaml": dump(form_job(template))}
    )
    changes = {
        "Objective": list(_objective(template)),
        "Hyper Parameters": ["remove those that are there", *map(_parameter, template.spec.space.items())],
        "Trial Template": _picking(config_map),
    }
    shaped = [
        f"The form has no field for a distribution, so it draws {name} uniformly, not {each.distribution}. "
        "List its values, or paste the output of tuneline render --trainer."
        for name, each in template.spec.space.items()
        if not isinstance(each, Choice) and each.distribution != "uniform"
    ]
    return Offer(config_map, changes, template.warnings + queued + shaped + _beside_katib(into))


def publish(offer: Offer, settings: Settings) -> None:
    """Earlier versions leave the form and stay on the cluster, since Katib reads one anew for each trial."""
    config_map, metadata, team = offer.config_map, offer.config_map["metadata"], Cluster(settings)
    cluster = Cluster(settings.model_copy(update={"namespace": metadata["namespace"]}))
    hidden = {"metadata": {"labels": {_COMPONENT: None}}}
    try:
        found = cluster.create(config_map)
        if found["data"] != config_map["data"] or _COMPONENT not in found["metadata"].get("labels", {}):
            cluster.patch(CONFIG_MAPS, metadata["name"], config_map)
        for other in cluster.list(CONFIG_MAPS, metadata["labels"]) if len(metadata["labels"]) > 1 else ():
            if name_of(other) != metadata["name"]:
                cluster.patch(CONFIG_MAPS, name_of(other), hidden)
    except ClusterError as error:
        if error.status == 404:
            message = (
                f"There is no namespace {cluster.namespace}. Name the one that Katib runs in with --into."
            )
            raise SetupError(message, reason="NoNamespace") from None
        if error.status != 403:
            raise
        raise SetupError(
            f"This account may not create and patch ConfigMaps in the namespace {cluster.namespace}. Run the "
            "command with a --context that may, or add --print and give the output to someone who may. "
            "`tuneline render` needs no such right.",
            reason="Forbidden",
        ) from None
    if_allowed(lambda: team.patch(CONFIG_MAPS, _RELEASED_NAME, hidden))


def _config_map(name: str, namespace: str, labels: Object, data: dict[str, str]) -> Object:
    metadata = {"name": name, "namespace": namespace, "labels": {_COMPONENT: "trial-templates", **labels}}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}


def _beside_katib(namespace: str) -> list[str]:
    warning = (
        f"Unless Katib runs in {namespace}, a UI with sign-in now lists no template at all to anyone who may "
        "not read that namespace's ConfigMaps."
    )
    return [warning] * (namespace != KATIB_NAMESPACE)


def _picking(config_map: Object) -> list[str]:
    metadata = config_map["metadata"]
    elsewhere = [f"ConfigMap Namespace: {metadata['namespace']}"] * (metadata["namespace"] != KATIB_NAMESPACE)
    return [*elsewhere, f"ConfigMap Name: {metadata['name']}", _REFERENCES]


def _objective(template: SearchRun) -> Iterator[str]:
    objective, goal = template.spec.objective, template.spec.goal
    if objective.direction == "minimize":
        yield "Type: Minimize"
    yield f"Metric: {objective.name}"
    yield "Goal: clear it" if goal is None else f"Goal: {goal}"
    _, *others = Experiment(template.experiment or {}).strategies
    yield f"Additional metrics: {', '.join(each for each in others if not unreadable(each)) or 'clear it'}"


def _parameter(entry: tuple[str, Dimension]) -> str:
    name, dimension = entry
    if isinstance(dimension, Choice):
        return f"add {name}: Categorical, {', '.join(Parameter.exact(name, dimension).texts)}"
    step = f", Step {dimension.step}" if dimension.step else ", no Step"
    kind = "Double" if isinstance(dimension, Float) else "Integer"
    return f"add {name}: {kind}, Min {dimension.low}, Max {dimension.high}{step}"
