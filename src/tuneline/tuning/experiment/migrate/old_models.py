"""The fields of a v1alpha2 or v1alpha3 Experiment, where they differ from today's."""

from typing import Literal

from tuneline.tuning.experiment.lint.container_models import Container
from tuneline.tuning.experiment.lint.field_types import Bool, Int, Struct, Text, Unchecked
from tuneline.tuning.experiment.lint.job_models import Metadata
from tuneline.tuning.experiment.lint.katib_models import Algorithm, MetricSource, Nas, Objective, Parameter


class OldAlgorithm(Algorithm):
    earlyStopping: Unchecked = None


class TemplateSpec(Struct):
    configMapName: Text = ""
    configMapNamespace: Text = ""
    templatePath: Text = ""


class GoTemplate(Struct):
    rawTemplate: Text = ""
    templateSpec: TemplateSpec | None = None


class Templated(Struct):
    goTemplate: GoTemplate | None = None
    retain: Bool = False


class OldCollector(Struct):
    kind: Literal["StdOut", "File", "TensorFlowEvent", "PrometheusMetric", "Custom", "None"]
    customCollector: Container | None = None


class OldCollection(Templated):
    """A CronJob's template in v1alpha2, and a sidecar in v1alpha3."""

    collector: OldCollector | None = None
    source: MetricSource | None = None


class OldSpec(Struct):
    objective: Objective
    algorithm: OldAlgorithm
    maxTrialCount: Int | None = None
    parallelTrialCount: Int | None = None
    maxFailedTrialCount: Int | None = None
    parameters: list[Parameter] = []
    nasConfig: Nas | None = None
    trialTemplate: Templated | None = None
    metricsCollectorSpec: OldCollection | None = None
    resumePolicy: Literal["Never", "LongRunning", "FromVolume"] | None = None
    retainHistoricalData: Bool = False


class OldManifest(Struct):
    metadata: Metadata
    spec: OldSpec
