"""The fields of an Experiment, as of Katib v0.19."""

import builtins
from typing import Literal

from tuneline.tuning.experiment.lint.container_models import Container, HttpGet
from tuneline.tuning.experiment.lint.field_types import Bool, Float, Int, Struct, Text
from tuneline.tuning.experiment.lint.job_models import Metadata, Setting, Trial


class Strategy(Struct):
    name: Text
    value: Literal["min", "max", "latest"]


class Objective(Struct):
    type: Literal["minimize", "maximize"]
    objectiveMetricName: Text
    goal: Float | None = None
    additionalMetricNames: list[Text] = []
    metricStrategies: list[Strategy] = []


class Algorithm(Struct):
    algorithmName: Text
    algorithmSettings: list[Setting] = []


class Space(Struct):
    min: Text = ""
    max: Text = ""
    step: Text = ""
    list: builtins.list[Text] = []
    distribution: Literal["uniform", "logUniform", "normal", "logNormal", "unknown"] | None = None


class Parameter(Struct):
    name: Text
    parameterType: Literal["int", "double", "discrete", "categorical"]
    feasibleSpace: Space


class Graph(Struct):
    numLayers: Int | None = None
    inputSizes: list[Int] = []
    outputSizes: list[Int] = []


class Operation(Struct):
    operationType: Text = ""
    parameters: list[Parameter] = []


class Nas(Struct):
    graphConfig: Graph | None = None
    operations: list[Operation] = []


class TrialParameter(Struct):
    name: Text
    reference: Text
    description: Text = ""


class TemplateSource(Struct):
    configMapName: Text
    configMapNamespace: Text
    templatePath: Text


class TrialTemplate(Struct):
    primaryContainerName: Text
    trialParameters: list[TrialParameter]
    trialSpec: Trial | None = None
    configMap: TemplateSource | None = None
    retain: Bool | None = None
    primaryPodLabels: dict[str, Text] = {}
    successCondition: Text = ""
    failureCondition: Text = ""


class Collector(Struct):
    kind: Literal["StdOut", "File", "TensorFlowEvent", "PrometheusMetric", "Custom", "Push"]
    customCollector: Container | None = None


class MetricFile(Struct):
    path: Text = ""
    kind: Literal["File", "Directory"] | None = None
    format: Literal["TEXT", "JSON"] | None = None


class Filter(Struct):
    metricsFormat: list[Text] = []


class MetricSource(Struct):
    fileSystemPath: MetricFile | None = None
    filter: Filter | None = None
    httpGet: HttpGet | None = None


class Collection(Struct):
    collector: Collector | None = None
    source: MetricSource | None = None


class Spec(Struct):
    objective: Objective
    algorithm: Algorithm
    earlyStopping: Algorithm | None = None
    maxTrialCount: Int | None = None
    parallelTrialCount: Int | None = None
    maxFailedTrialCount: Int | None = None
    parameters: list[Parameter] = []
    nasConfig: Nas | None = None
    trialTemplate: TrialTemplate
    metricsCollectorSpec: Collection | None = None
    resumePolicy: Literal["Never", "LongRunning", "FromVolume"] | None = None


class Manifest(Struct):
    apiVersion: Text
    kind: Literal["Experiment"]
    metadata: Metadata
    spec: Spec
