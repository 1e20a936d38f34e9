"""The `experiment` input of the tune component: YAML text, a file, or the name of a shipped Experiment."""

import os
import re
from typing import Any

from tuneline.errors import InputError
from tuneline.kubeflow.compile.pipeline_spec import NO_IMAGE
from tuneline.params import encode
from tuneline.settings import Settings
from tuneline.text import read_text
from tuneline.tuning.experiment.load import as_experiment, render
from tuneline.tuning.experiment.manifest import Experiment
from tuneline.tuning.experiment.sources import shipped
from tuneline.tuning.experiment.yaml_reader import read_documents


def is_file(reference: str) -> bool:
    return not _is_text(reference) and os.path.isfile(reference)


def read_experiment(reference: str, settings: Settings, *, has_trainer: bool = True) -> Experiment:
    """Read and lint an Experiment. With a trainer, which takes its place, it needs no trial template."""
    engine = settings.default_engine
    if not _is_text(reference) and re.search(r"kind: *Experiment", reference):
        raise InputError(
            "The Experiment's YAML has lost its line breaks, as text does in KFP's form. There, give it as "
            "JSON; or make it the default with: tuneline pipeline upload PIPELINE --set experiment=FILE"
        )
    if _is_text(reference) or (is_file(reference) and not reference.lower().endswith(".j2")):
        text, file = (reference, "experiment") if _is_text(reference) else (read_text(reference), reference)
        documents = read_documents(text, file)
        if len(documents) != 1 or not isinstance(manifest := documents[0].value, dict):
            raise InputError(f"{file} must hold one Experiment, and nothing else.")
        spec = manifest.get("spec")
        if has_trainer and isinstance(spec, dict) and "trialTemplate" not in spec:
            spec["trialTemplate"] = _stand_in_trial(spec.get("parameters"))
        return as_experiment(Experiment(manifest, documents[0].origin), engine)

    ready = {each.name for each in shipped() if each.kind == "experiment"}
    values = {"image": settings.image} if settings.image and reference in ready else {}
    try:
        experiment = render(reference, values)
    except InputError as error:
        if error.reason == "NotFound":
            raise
        raise InputError(
            f"{error}\nA pipeline sets no template variables. "
            f"Give it the output of: tuneline render {reference}"
        ) from None
    return as_experiment(experiment, engine)


def on_one_line(experiment: Experiment) -> str:
    """As JSON, which KFP's form can edit without changing its meaning."""
    spec = dict(experiment.spec)
    if spec.get("trialTemplate", {}).get("trialSpec") == _stand_in_trial(spec.get("parameters"))["trialSpec"]:
        del spec["trialTemplate"]
    return encode(experiment.manifest | {"spec": spec})


def _is_text(reference: str) -> bool:
    return "\n" in reference or reference.startswith("{")


def _stand_in_trial(parameters: Any) -> dict[str, Any]:
    """A template that uses every parameter, as lint demands. It never runs."""
    listed = parameters if isinstance(parameters, list) else []
    names = [each["name"] for each in listed if isinstance(each, dict) and "name" in each]
    places = [{"name": f"p{index}", "reference": name} for index, name in enumerate(names)]
    command = ["true", *(f"p=${{trialParameters.{place['name']}}}" for place in places)]
    pod = {"restartPolicy": "Never", "containers": [{"name": "trial", "image": NO_IMAGE, "command": command}]}
    return {
        "primaryContainerName": "trial",
        "retain": True,
        "trialParameters": places,
        "trialSpec": {"apiVersion": "batch/v1", "kind": "Job", "spec": {"template": {"spec": pod}}},
    }
