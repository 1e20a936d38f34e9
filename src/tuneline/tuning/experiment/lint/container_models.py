"""The fields of a container, as of Kubernetes 1.34."""

from typing import Literal

from tuneline.tuning.experiment.lint.field_types import Bool, Int, Port, Quantity, Struct, Text, Unchecked


class Key(Struct):
    name: Text = ""
    key: Text
    optional: Bool | None = None


class FieldPath(Struct):
    apiVersion: Text = ""
    fieldPath: Text


class VariableSource(Struct):
    configMapKeyRef: Key | None = None
    secretKeyRef: Key | None = None
    fieldRef: FieldPath | None = None
    resourceFieldRef: Unchecked = None
    fileKeyRef: Unchecked = None


class Variable(Struct):
    name: Text
    value: Text = ""
    valueFrom: VariableSource | None = None


class Reference(Struct):
    name: Text = ""
    optional: Bool | None = None


class Variables(Struct):
    prefix: Text = ""
    configMapRef: Reference | None = None
    secretRef: Reference | None = None


class Exec(Struct):
    command: list[Text] = []


class HttpGet(Struct):
    host: Text = ""
    httpHeaders: list[Unchecked] = []
    path: Text = ""
    port: Port | None = None
    scheme: Text = ""


class Handler(Struct):
    exec: Exec | None = None
    httpGet: HttpGet | None = None
    sleep: Unchecked = None
    tcpSocket: Unchecked = None


class Lifecycle(Struct):
    postStart: Handler | None = None
    preStop: Handler | None = None
    stopSignal: Text = ""


class Probe(Struct):
    exec: Exec | None = None
    httpGet: HttpGet | None = None
    grpc: Unchecked = None
    tcpSocket: Unchecked = None
    failureThreshold: Int = 0
    initialDelaySeconds: Int = 0
    periodSeconds: Int = 0
    successThreshold: Int = 0
    terminationGracePeriodSeconds: Int | None = None
    timeoutSeconds: Int = 0


class ContainerPort(Struct):
    name: Text = ""
    containerPort: Int
    hostIP: Text = ""
    hostPort: Int = 0
    protocol: Text = ""


class Resources(Struct):
    limits: dict[str, Quantity] = {}
    requests: dict[str, Quantity] = {}
    claims: list[Unchecked] = []


class Profile(Struct):
    type: Text
    localhostProfile: Text = ""


class Capabilities(Struct):
    add: list[Text] = []
    drop: list[Text] = []


class Security(Struct):
    allowPrivilegeEscalation: Bool | None = None
    appArmorProfile: Profile | None = None
    capabilities: Capabilities | None = None
    privileged: Bool | None = None
    procMount: Text = ""
    readOnlyRootFilesystem: Bool | None = None
    runAsGroup: Int | None = None
    runAsNonRoot: Bool | None = None
    runAsUser: Int | None = None
    seLinuxOptions: Unchecked = None
    seccompProfile: Profile | None = None
    windowsOptions: Unchecked = None


class Mount(Struct):
    name: Text
    mountPath: Text
    mountPropagation: Text = ""
    readOnly: Bool = False
    recursiveReadOnly: Text = ""
    subPath: Text = ""
    subPathExpr: Text = ""


class Container(Struct):
    name: Text
    image: Text = ""
    command: list[Text] = []
    args: list[Text] = []
    env: list[Variable] = []
    envFrom: list[Variables] = []
    imagePullPolicy: Literal["Always", "IfNotPresent", "Never"] | None = None
    lifecycle: Lifecycle | None = None
    livenessProbe: Probe | None = None
    readinessProbe: Probe | None = None
    startupProbe: Probe | None = None
    ports: list[ContainerPort] = []
    resizePolicy: list[Unchecked] = []
    resources: Resources | None = None
    restartPolicy: Text = ""
    restartPolicyRules: list[Unchecked] = []
    securityContext: Security | None = None
    stdin: Bool = False
    stdinOnce: Bool = False
    terminationMessagePath: Text = ""
    terminationMessagePolicy: Text = ""
    tty: Bool = False
    volumeDevices: list[Unchecked] = []
    volumeMounts: list[Mount] = []
    workingDir: Text = ""
