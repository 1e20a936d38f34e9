"""Builds an Experiment with `kubeflow-katib`, runs it with tuneline, and reads it back with `KatibClient`."""

import json
import os
import sys

from kubeflow import katib
from kubernetes import client

import tuneline

container = client.V1Container(
    name="trial", image=sys.argv[1], command=["echo", "loss=0.${trialParameters.x}"]
)
pod = client.V1PodTemplateSpec(spec=client.V1PodSpec(restart_policy="Never", containers=[container]))
space = katib.V1beta1FeasibleSpace(min="2", max="3")
spec = katib.V1beta1ExperimentSpec(
    objective=katib.V1beta1ObjectiveSpec(type="minimize", objective_metric_name="loss"),
    algorithm=katib.V1beta1AlgorithmSpec(algorithm_name="grid"),
    max_trial_count=2,
    parameters=[katib.V1beta1ParameterSpec(name="x", parameter_type="int", feasible_space=space)],
    trial_template=katib.V1beta1TrialTemplate(
        primary_container_name="trial",
        trial_parameters=[katib.V1beta1TrialParameterSpec(name="x", reference="x")],
        trial_spec=client.V1Job(api_version="batch/v1", kind="Job", spec=client.V1JobSpec(template=pod)),
    ),
)
experiment = katib.V1beta1Experiment(metadata=client.V1ObjectMeta(name="from-sdk"), spec=spec)
result = tuneline.KatibController().submit(experiment).wait()

theirs = katib.KatibClient(config_file=os.environ["KUBECONFIG"], namespace=os.environ["TUNELINE_NAMESPACE"])
optimum = theirs.get_optimal_hyperparameters("from-sdk")
seen = {
    "ours": result.params,
    "theirs": {each.name: each.value for each in optimum.parameter_assignments},
    "succeeded": theirs.is_experiment_succeeded("from-sdk"),
    "same_trial": optimum.best_trial_name == result.best_trial,
}
print(json.dumps(seen))
