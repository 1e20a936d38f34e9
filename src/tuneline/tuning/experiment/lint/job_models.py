"""The fields of a trial: all those of a Job as of Kubernetes 1.34, and a few of any other kind."""

from typing import Annotated, Any

from pydantic import PlainValidator, ValidationInfo

from tuneline.tuning.experiment.lint.container_models import Container, Profile, Resources
from tuneline.tuning.experiment.lint.field_types import (
    Bool,
    Int,
    Quantity,
    Struct,
    Text,
    Unchecked,
    mapping,
    resolved,
)


class Metadata(Struct):
    name: Text = ""
    generateName: Text = ""
    namespace: Text = ""
    labels: dict[str, Text] = {}
    annotations: dict[str, Text] = {}
    finalizers: list[Text] = []
    ownerReferences: list[Unchecked] = []
    creationTimestamp: Text = ""
    deletionTimestamp: Text = ""
    deletionGracePeriodSeconds: Int | None = None
    generation: Int = 0
    managedFields: list[Unchecked] = []
    resourceVersion: Text = ""
    selfLink: Text = ""
    uid: Text = ""


class Requirement(Struct):
    key: Text
    operator: Text
    values: list[Text] = []


class NodeTerm(Struct):
    matchExpressions: list[Requirement] = []
    matchFields: list[Requirement] = []


class NodeTerms(Struct):
    nodeSelectorTerms: list[NodeTerm] = []


class Preference(Struct):
    weight: Int
    preference: NodeTerm | None = None


class NodeAffinity(Struct):
    requiredDuringSchedulingIgnoredDuringExecution: NodeTerms | None = None
    preferredDuringSchedulingIgnoredDuringExecution: list[Preference] = []


class Affinity(Struct):
    nodeAffinity: NodeAffinity | None = None
    podAffinity: Unchecked = None
    podAntiAffinity: Unchecked = None


class Named(Struct):
    name: Text = ""


class Setting(Struct):
    name: Text
    value: Text = ""


class PodSecurity(Struct):
    appArmorProfile: Profile | None = None
    fsGroup: Int | None = None
    fsGroupChangePolicy: Text = ""
    runAsGroup: Int | None = None
    runAsNonRoot: Bool | None = None
    runAsUser: Int | None = None
    seLinuxChangePolicy: Text = ""
    seLinuxOptions: Unchecked = None
    seccompProfile: Profile | None = None
    supplementalGroups: list[Int] = []
    supplementalGroupsPolicy: Text = ""
    sysctls: list[Setting] = []
    windowsOptions: Unchecked = None


class Toleration(Struct):
    key: Text = ""
    operator: Text = ""
    value: Text = ""
    effect: Text = ""
    tolerationSeconds: Int | None = None


class Item(Struct):
    key: Text
    path: Text
    mode: Int | None = None


class ConfigMapVolume(Struct):
    name: Text = ""
    defaultMode: Int | None = None
    items: list[Item] = []
    optional: Bool | None = None


class SecretVolume(Struct):
    secretName: Text = ""
    defaultMode: Int | None = None
    items: list[Item] = []
    optional: Bool | None = None


class EmptyDir(Struct):
    medium: Text = ""
    sizeLimit: Quantity | None = None


class HostPath(Struct):
    path: Text
    type: Text | None = None


class Claim(Struct):
    claimName: Text
    readOnly: Bool = False


class Nfs(Struct):
    server: Text
    path: Text
    readOnly: Bool = False


class Csi(Struct):
    driver: Text
    fsType: Text = ""
    nodePublishSecretRef: Named | None = None
    readOnly: Bool | None = None
    volumeAttributes: dict[str, Text] = {}


class Volume(Struct):
    name: Text
    configMap: ConfigMapVolume | None = None
    secret: SecretVolume | None = None
    emptyDir: EmptyDir | None = None
    hostPath: HostPath | None = None
    persistentVolumeClaim: Claim | None = None
    nfs: Nfs | None = None
    csi: Csi | None = None
    awsElasticBlockStore: Unchecked = None
    azureDisk: Unchecked = None
    azureFile: Unchecked = None
    cephfs: Unchecked = None
    cinder: Unchecked = None
    downwardAPI: Unchecked = None
    ephemeral: Unchecked = None
    fc: Unchecked = None
    flexVolume: Unchecked = None
    flocker: Unchecked = None
    gcePersistentDisk: Unchecked = None
    gitRepo: Unchecked = None
    glusterfs: Unchecked = None
    image: Unchecked = None
    iscsi: Unchecked = None
    photonPersistentDisk: Unchecked = None
    portworxVolume: Unchecked = None
    projected: Unchecked = None
    quobyte: Unchecked = None
    rbd: Unchecked = None
    scaleIO: Unchecked = None
    storageos: Unchecked = None
    vsphereVolume: Unchecked = None


class PodSpec(Struct):
    containers: list[Container]
    initContainers: list[Container] = []
    ephemeralContainers: list[Unchecked] = []
    activeDeadlineSeconds: Int | None = None
    affinity: Affinity | None = None
    automountServiceAccountToken: Bool | None = None
    dnsConfig: Unchecked = None
    dnsPolicy: Text = ""
    enableServiceLinks: Bool | None = None
    hostAliases: list[Unchecked] = []
    hostIPC: Bool = False
    hostNetwork: Bool = False
    hostPID: Bool = False
    hostUsers: Bool | None = None
    hostname: Text = ""
    hostnameOverride: Text = ""
    imagePullSecrets: list[Named] = []
    nodeName: Text = ""
    nodeSelector: dict[str, Text] = {}
    os: Named | None = None
    overhead: dict[str, Quantity] = {}
    preemptionPolicy: Text = ""
    priority: Int | None = None
    priorityClassName: Text = ""
    readinessGates: list[Unchecked] = []
    resourceClaims: list[Unchecked] = []
    resources: Resources | None = None
    restartPolicy: Text = ""
    runtimeClassName: Text = ""
    schedulerName: Text = ""
    schedulingGates: list[Named] = []
    securityContext: PodSecurity | None = None
    serviceAccount: Text = ""
    serviceAccountName: Text = ""
    setHostnameAsFQDN: Bool | None = None
    shareProcessNamespace: Bool | None = None
    subdomain: Text = ""
    terminationGracePeriodSeconds: Int | None = None
    tolerations: list[Toleration] = []
    topologySpreadConstraints: list[Unchecked] = []
    volumes: list[Volume] = []


class Pod(Struct):
    metadata: Metadata | None = None
    spec: PodSpec


class ExitCodes(Struct):
    containerName: Text = ""
    operator: Text
    values: list[Int] = []


class PodCondition(Struct):
    type: Text
    status: Text = ""


class FailureRule(Struct):
    action: Text
    onExitCodes: ExitCodes | None = None
    onPodConditions: list[PodCondition] = []


class FailurePolicy(Struct):
    rules: list[FailureRule] = []


class Selector(Struct):
    matchExpressions: list[Requirement] = []
    matchLabels: dict[str, Text] = {}


class JobSpec(Struct):
    template: Pod
    activeDeadlineSeconds: Int | None = None
    backoffLimit: Int | None = None
    backoffLimitPerIndex: Int | None = None
    completionMode: Text = ""
    completions: Int | None = None
    managedBy: Text = ""
    manualSelector: Bool | None = None
    maxFailedIndexes: Int | None = None
    parallelism: Int | None = None
    podFailurePolicy: FailurePolicy | None = None
    podReplacementPolicy: Text = ""
    selector: Selector | None = None
    successPolicy: Unchecked = None
    suspend: Bool | None = None
    ttlSecondsAfterFinished: Int | None = None


class Job(Struct):
    apiVersion: Text
    kind: Text
    metadata: Metadata | None = None
    spec: JobSpec
    status: Unchecked = None


class _TrialHead(Struct):
    """What every kind of trial has."""

    apiVersion: Text = ""
    kind: Text = ""
    metadata: Metadata | None = None


def _read_trial(value: Any, info: ValidationInfo) -> Any:
    trial = mapping(value)
    if is_job(trial):
        return Job.read(trial, info.context)
    whole = resolved(trial)
    head = {key: trial[key] for key in _TrialHead.model_fields if key in whole}
    blanks = {key: {} if key == "metadata" else "" for key in head}
    return whole | blanks | _TrialHead.read(head, info.context)


def is_job(trial: dict[str, Any]) -> bool:
    return (trial.get("apiVersion"), trial.get("kind")) == ("batch/v1", "Job")


Trial = Annotated[dict[str, Any], PlainValidator(_read_trial)]
