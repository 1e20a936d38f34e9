"""The fields of an Experiment, and of a Job as of Kubernetes 1.34.

A field is `name` (text) or `name:type`. A type is `int`, `float`, `bool`, `quantity`, `port`, `any`, a
name in this table, `one|of|these`, `[a list]` or `{a map}`. After the name, `!` marks a required field, and
`*` one whose zero means something. Any other zero is the same as no value, and Katib refuses it in a Job.
"""

from dataclasses import dataclass
from functools import cache

_KATIB = {
    "Experiment": "apiVersion! kind!:Experiment| metadata!:Metadata spec!:Spec",
    "Spec": """objective!:Objective algorithm!:Algorithm earlyStopping:Algorithm maxTrialCount*:int
        parallelTrialCount*:int maxFailedTrialCount*:int parameters:[Parameter] nasConfig:Nas
        trialTemplate!:TrialTemplate metricsCollectorSpec:Collection
        resumePolicy:Never|LongRunning|FromVolume""",
    "Objective": """type!:minimize|maximize objectiveMetricName! goal*:float additionalMetricNames:[text]
        metricStrategies:[Strategy]""",
    "Strategy": "name! value!:min|max|latest",
    "Algorithm": "algorithmName! algorithmSettings:[Setting]",
    "Setting": "name! value",
    "Parameter": "name! parameterType!:int|double|discrete|categorical feasibleSpace!:Space",
    "Space": "min max step list:[text] distribution:uniform|logUniform|normal|logNormal|unknown",
    "Nas": "graphConfig:Graph operations:[Operation]",
    "Graph": "numLayers*:int inputSizes:[int] outputSizes:[int]",
    "Operation": "operationType parameters:[Parameter]",
    "TrialTemplate": """primaryContainerName! trialParameters!:[TrialParameter] trialSpec:Trial
        configMap:TemplateSource retain*:bool primaryPodLabels:{text} successCondition failureCondition""",
    "TrialParameter": "name! reference! description",
    "TemplateSource": "configMapName! configMapNamespace! templatePath!",
    "Collection": "collector:Collector source:MetricSource",
    "Collector": "kind!:StdOut|File|TensorFlowEvent|PrometheusMetric|Custom|Push customCollector:Container",
    "MetricSource": "fileSystemPath:MetricFile filter:Filter httpGet:HttpGet",
    "MetricFile": "path kind:File|Directory format:TEXT|JSON",
    "Filter": "metricsFormat:[text]",
}

_JOB = {
    "Job": "apiVersion! kind! metadata:Metadata spec!:JobSpec status:any",
    "Metadata": """name generateName namespace labels:{text} annotations:{text} finalizers:[text]
        ownerReferences:[any] creationTimestamp deletionTimestamp deletionGracePeriodSeconds*:int
        generation:int managedFields:[any] resourceVersion selfLink uid""",
    "JobSpec": """template!:Pod activeDeadlineSeconds*:int backoffLimit*:int backoffLimitPerIndex*:int
        completionMode completions*:int managedBy manualSelector*:bool maxFailedIndexes*:int
        parallelism*:int podFailurePolicy:FailurePolicy podReplacementPolicy selector:Selector
        successPolicy:any suspend*:bool ttlSecondsAfterFinished*:int""",
    "FailurePolicy": "rules:[FailureRule]",
    "FailureRule": "action! onExitCodes:ExitCodes onPodConditions:[PodCondition]",
    "ExitCodes": "containerName operator! values:[int]",
    "PodCondition": "type! status",
    "Pod": "metadata:Metadata spec!:PodSpec",
    "PodSpec": """containers!:[Container] initContainers:[Container] ephemeralContainers:[any]
        activeDeadlineSeconds*:int affinity:Affinity automountServiceAccountToken*:bool dnsConfig:any
        dnsPolicy enableServiceLinks*:bool hostAliases:[any] hostIPC:bool hostNetwork:bool hostPID:bool
        hostUsers*:bool hostname hostnameOverride imagePullSecrets:[Named] nodeName nodeSelector:{text}
        os:Named overhead:{quantity} preemptionPolicy priority*:int priorityClassName readinessGates:[any]
        resourceClaims:[any] resources:Resources restartPolicy runtimeClassName schedulerName
        schedulingGates:[Named] securityContext:PodSecurity serviceAccount serviceAccountName
        setHostnameAsFQDN*:bool shareProcessNamespace*:bool subdomain terminationGracePeriodSeconds*:int
        tolerations:[Toleration] topologySpreadConstraints:[any] volumes:[Volume]""",
    "Container": """name! image command:[text] args:[text] env:[Variable] envFrom:[Variables]
        imagePullPolicy:Always|IfNotPresent|Never lifecycle:Lifecycle livenessProbe:Probe
        readinessProbe:Probe startupProbe:Probe ports:[Port] resizePolicy:[any] resources:Resources
        restartPolicy restartPolicyRules:[any] securityContext:Security stdin:bool stdinOnce:bool
        terminationMessagePath terminationMessagePolicy tty:bool volumeDevices:[any] volumeMounts:[Mount]
        workingDir""",
    "Variable": "name! value valueFrom:VariableSource",
    "VariableSource": """configMapKeyRef:Key secretKeyRef:Key fieldRef:Field resourceFieldRef:any
        fileKeyRef:any""",
    "Variables": "prefix configMapRef:Optional secretRef:Optional",
    "Key": "name key! optional*:bool",
    "Field": "apiVersion fieldPath!",
    "Named": "name",
    "Optional": "name optional*:bool",
    "Resources": "limits:{quantity} requests:{quantity} claims:[any]",
    "Port": "name containerPort!:int hostIP hostPort:int protocol",
    "Mount": "name! mountPath! mountPropagation readOnly:bool recursiveReadOnly subPath subPathExpr",
    "Lifecycle": "postStart:Handler preStop:Handler stopSignal",
    "Handler": "exec:Exec httpGet:HttpGet sleep:any tcpSocket:any",
    "Probe": """exec:Exec httpGet:HttpGet grpc:any tcpSocket:any failureThreshold:int initialDelaySeconds:int
        periodSeconds:int successThreshold:int terminationGracePeriodSeconds*:int timeoutSeconds:int""",
    "Exec": "command:[text]",
    "HttpGet": "host httpHeaders:[any] path port*:port scheme",
    "Security": """allowPrivilegeEscalation*:bool appArmorProfile:Profile capabilities:Capabilities
        privileged*:bool procMount readOnlyRootFilesystem*:bool runAsGroup*:int runAsNonRoot*:bool
        runAsUser*:int seLinuxOptions:any seccompProfile:Profile windowsOptions:any""",
    "PodSecurity": """appArmorProfile:Profile fsGroup*:int fsGroupChangePolicy runAsGroup*:int
        runAsNonRoot*:bool runAsUser*:int seLinuxChangePolicy seLinuxOptions:any seccompProfile:Profile
        supplementalGroups:[int] supplementalGroupsPolicy sysctls:[Setting] windowsOptions:any""",
    "Profile": "type! localhostProfile",
    "Capabilities": "add:[text] drop:[text]",
    "Toleration": "key operator value effect tolerationSeconds*:int",
    "Affinity": "nodeAffinity:NodeAffinity podAffinity:any podAntiAffinity:any",
    "NodeAffinity": """requiredDuringSchedulingIgnoredDuringExecution:NodeTerms
        preferredDuringSchedulingIgnoredDuringExecution:[Preference]""",
    "NodeTerms": "nodeSelectorTerms:[NodeTerm]",
    "Preference": "weight!:int preference:NodeTerm",
    "NodeTerm": "matchExpressions:[Requirement] matchFields:[Requirement]",
    "Selector": "matchExpressions:[Requirement] matchLabels:{text}",
    "Requirement": "key! operator! values:[text]",
    "Volume": """name! configMap:ConfigMapVolume secret:SecretVolume emptyDir:EmptyDir hostPath:HostPath
        persistentVolumeClaim:Claim nfs:Nfs csi:Csi awsElasticBlockStore:any azureDisk:any azureFile:any
        cephfs:any cinder:any downwardAPI:any ephemeral:any fc:any flexVolume:any flocker:any
        gcePersistentDisk:any gitRepo:any glusterfs:any image:any iscsi:any photonPersistentDisk:any
        portworxVolume:any projected:any quobyte:any rbd:any scaleIO:any storageos:any vsphereVolume:any""",
    "ConfigMapVolume": "name defaultMode*:int items:[Item] optional*:bool",
    "SecretVolume": "secretName defaultMode*:int items:[Item] optional*:bool",
    "Item": "key! path! mode*:int",
    "EmptyDir": "medium sizeLimit*:quantity",
    "HostPath": "path! type*",
    "Claim": "claimName! readOnly:bool",
    "Nfs": "server! path! readOnly:bool",
    "Csi": "driver! fsType nodePublishSecretRef:Named readOnly*:bool volumeAttributes:{text}",
}

STRUCTS = _KATIB | _JOB


@dataclass(frozen=True)
class Field:
    type: str
    required: bool
    keeps_zero: bool


@cache
def fields(struct: str) -> dict[str, Field]:
    entries = (entry.partition(":") for entry in STRUCTS[struct].split())
    return {name.rstrip("!*"): Field(kind or "text", "!" in name, "*" in name) for name, _, kind in entries}
