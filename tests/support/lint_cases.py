"""Experiments with one peculiarity each, grouped by what lint and Katib's webhook make of them."""

import copy

GONE = object()
SPACE = "spec.parameters.0.feasibleSpace"
TEMPLATE = "spec.trialTemplate"
TRIAL = f"{TEMPLATE}.trialSpec"
POD = f"{TRIAL}.spec.template.spec"
CONTAINER = f"{POD}.containers.0"
LR, ACT = "--lr=${trialParameters.lr}", "--act=${trialParameters.act}"

_BASE = {
    "apiVersion": "kubeflow.org/v1beta1",
    "kind": "Experiment",
    "metadata": {"name": "sample"},
    "spec": {
        "objective": {"type": "minimize", "objectiveMetricName": "loss"},
        "algorithm": {"algorithmName": "random"},
        "maxTrialCount": 4,
        "parameters": [
            {"name": "lr", "parameterType": "double", "feasibleSpace": {"min": "0.25", "max": "1"}},
            {"name": "act", "parameterType": "categorical", "feasibleSpace": {"list": ["relu", "tanh"]}},
        ],
        "trialTemplate": {
            "primaryContainerName": "trial",
            "trialParameters": [{"name": "lr", "reference": "lr"}, {"name": "act", "reference": "act"}],
            "trialSpec": {
                "apiVersion": "batch/v1",
                "kind": "Job",
                "spec": {
                    "template": {
                        "spec": {
                            "restartPolicy": "Never",
                            "containers": [
                                {"name": "trial", "image": "train:1", "command": ["train", LR, ACT]}
                            ],
                        }
                    }
                },
            },
        },
    },
}


def experiment(*changes):
    """A valid Experiment with values set at dotted paths. The index after a list's last appends to it."""
    manifest = copy.deepcopy(_BASE)
    for path, value in (pair for change in changes for pair in change.items()):
        *parents, last = [int(part) if part.isdigit() else part for part in path.split(".")]
        holder = manifest
        for part in parents:
            holder = holder[part]
        if value is GONE:
            del holder[last]
        elif isinstance(last, int):
            holder[last : last + 1] = [copy.deepcopy(value)]
        else:
            holder[last] = copy.deepcopy(value)
    return manifest


def algorithm(name, key="algorithm", **settings):
    listed = [{"name": label, "value": value} for label, value in settings.items()]
    return {f"spec.{key}": {"algorithmName": name, "algorithmSettings": listed}}


def collector(kind, filters=(), /, **file):
    source = {"fileSystemPath": file} if file else {}
    source |= {"filter": {"metricsFormat": list(filters)}} if filters else {}
    return {"spec.metricsCollectorSpec": {"collector": {"kind": kind}, "source": source}}


def command(*words):
    return {f"{CONTAINER}.command": list(words)}


def script(text):
    return command("sh", "-c", text.replace("ARGS", f"{LR} {ACT}"))


def third_parameter(name, reference):
    return {
        f"{TEMPLATE}.trialParameters.2": {"name": name, "reference": reference},
        f"{CONTAINER}.args": [f"${{trialParameters.{name}}}"],
    }


def other_kind(api_version, kind):
    return {f"{TRIAL}.apiVersion": api_version, f"{TRIAL}.kind": kind}


GRID = algorithm("grid") | {f"{SPACE}.step": "0.25"}
HYPERBAND = algorithm("hyperband", resource_name="lr", r_l="4", eta="2")
STOPPING = algorithm("medianstop", "earlyStopping", start_step="2")
RETAIN = {f"{TEMPLATE}.retain": True}
CONDITIONS = {f"{TEMPLATE}.successCondition": "status.done", f"{TEMPLATE}.failureCondition": "status.lost"}

# Both accept these.
VALID = {
    "plain": {},
    "grid": GRID,
    "tpe with settings": algorithm("tpe", gamma="0.3", n_EI_candidates="20", random_state="0"),
    "hyperband that finishes": HYPERBAND | {"spec.parallelTrialCount": 4, "spec.maxTrialCount": 5},
    "early stopping": STOPPING | RETAIN,
    "name of 40 characters": {"metadata.name": "a" * 40},
    "no failure allowed": {"spec.maxFailedTrialCount": 0},
    "goal of zero": {"spec.objective.goal": 0},
    "log scale": {f"{SPACE}.distribution": "logUniform"},
    "dashed parameter": {
        "spec.parameters.0.name": "--l_r",
        f"{TEMPLATE}.trialParameters.0.reference": "--l_r",
    },
    "trial's own name": third_parameter("trial", "${trialSpec.Name}"),
    "file collector with defaults": collector("File"),
    "json collector": collector("File", path="/out/m.json", kind="File", format="JSON"),
    "filter": collector("File", [r"([\w/]+): ([-+[:digit:].e]+)"])
    | {"spec.objective.objectiveMetricName": "a/b"},
    "push collector and spaces": collector("Push") | command("python", "-c", "import a; a.b()", LR, ACT),
    "resources": {f"{CONTAINER}.resources": {"limits": {"cpu": 0.5, "memory": "1Gi", "nvidia.com/gpu": 1}}},
    "meaningful zeros": {
        f"{TRIAL}.spec.backoffLimit": 0,
        f"{POD}.automountServiceAccountToken": False,
        f"{POD}.volumes": [{"name": "scratch", "emptyDir": {}}],
        f"{CONTAINER}.securityContext": {"allowPrivilegeEscalation": False, "runAsUser": 0},
    },
    "pytorch job": other_kind("kubeflow.org/v1", "PyTorchJob"),
    "any kind with conditions": other_kind("example.org/v1", "Workflow") | CONDITIONS,
    "script": script("cd /app  # it's there\necho 'a; b' && train ARGS"),
    "script in braces": script("{ echo loss=1; train ARGS; }"),
    "quoted argument": command("train", "--note='a b'", "$(HOME)/x", LR, ACT, "&&", "true"),
}

# Both refuse these. The text is what lint must say.
REFUSED = {
    "fault below a misspelt key": (
        {"spec.parameters": GONE, "spec.parameter": [{"name": "lr"}]},
        "spec.parameter[0].parameterType: is required",
    ),
    "name of 41 characters": ({"metadata.name": "a" * 41}, "Shorten it to 40"),
    "name from a digit": ({"metadata.name": "1st"}, "starting with a letter"),
    "no trials": ({"spec.maxTrialCount": 0}, "from 1"),
    "no parallel trials": ({"spec.parallelTrialCount": 0}, "from 1"),
    "negative failures": ({"spec.maxFailedTrialCount": -1}, "from 0"),
    "too many in parallel": ({"spec.parallelTrialCount": 5}, "Lower it to 4"),
    "too many failures": ({"spec.maxFailedTrialCount": 5}, "Lower it to 4"),
    "fractional count": ({"spec.maxTrialCount": 3.5}, "whole number"),
    "count beyond int32": ({"spec.maxTrialCount": 2**31}, "to 2147483647"),
    "no objective": ({"spec.objective": GONE}, "spec.objective: is required"),
    "maximise": ({"spec.objective.type": "maximise"}, "Did you mean 'maximize'"),
    "no metric": ({"spec.objective.objectiveMetricName": ""}, "objectiveMetricName: is required"),
    "objective repeated": ({"spec.objective.additionalMetricNames": ["loss"]}, "repeats the objective"),
    "no algorithm": ({"spec.algorithm": GONE}, "spec.algorithm: is required"),
    "unknown algorithm": (algorithm("bayesian"), "Did you mean 'bayesianoptimization'"),
    "unknown stopping": (algorithm("median", "earlyStopping") | RETAIN, "Did you mean 'medianstop'"),
    "resume policy": ({"spec.resumePolicy": "Always"}, "Never, LongRunning or FromVolume"),
    "no parameters": ({"spec.parameters": []}, "spec.parameters: is required"),
    "parameters and nas": ({"spec.nasConfig": {"graphConfig": {"numLayers": 1}}}, "Keep one of the two"),
    "type float": ({"spec.parameters.0.parameterType": "float"}, "int, double, discrete or categorical"),
    "distribution": ({f"{SPACE}.distribution": "loguniform"}, "Did you mean 'logUniform'"),
    "no max": ({f"{SPACE}.max": GONE}, "max: is required"),
    "double with a list": ({f"{SPACE}.list": ["1"]}, "does not go with double"),
    "categorical with a step": (
        {"spec.parameters.1.feasibleSpace.step": "1"},
        "does not go with categorical",
    ),
    "no trial template": ({TEMPLATE: GONE}, "trialTemplate: is required"),
    "no primary container": ({f"{TEMPLATE}.primaryContainerName": GONE}, "primaryContainerName: is required"),
    "no trial parameters": ({f"{TEMPLATE}.trialParameters": GONE}, "trialParameters: is required"),
    "no trial": ({TRIAL: GONE}, "exactly one of trialSpec and configMap"),
    "half a config map": (
        {TRIAL: GONE, f"{TEMPLATE}.configMap": {"configMapName": "a"}} | CONDITIONS,
        "templatePath",
    ),
    "kind without conditions": (other_kind("example.org/v1", "Workflow"), "successCondition: has no default"),
    "name used twice": (third_parameter("lr", "${trialSpec.Name}"), "used twice"),
    "reference used twice": (third_parameter("rate", "lr"), "referenced twice"),
    "unknown reference": (third_parameter("rate", "lrr"), "Did you mean 'lr'"),
    "unknown trial reference": (third_parameter("uid", "${trialSpec.Uid}"), "is not a parameter"),
    "placeholder never used": (command("train", LR), "never uses ${trialParameters.act}"),
    "unknown placeholder": ({f"{CONTAINER}.args": ["${trialParameters.acts}"]}, "Did you mean 'act'"),
    "named trial": ({f"{TRIAL}.metadata": {"name": "job"}}, "is set by Katib"),
    "trial without a kind": ({f"{TRIAL}.kind": GONE}, "kind: is required"),
    "misspelt key in the job": ({f"{CONTAINER}.workdir": "/app"}, "Did you mean 'workingDir'"),
    "command as text": ({f"{CONTAINER}.command": f"train {LR} {ACT}"}, "must be a list"),
    "placeholder in an integer": (
        {f"{TRIAL}.spec.backoffLimit": "${trialParameters.lr}"},
        "only text fields",
    ),
    "bad quantity": ({f"{CONTAINER}.resources": {"limits": {"memory": "2GB"}}}, "500m or 2Gi"),
    "the embedded engine's algorithm": (algorithm("auto"), "Katib has no algorithm auto"),
    "unknown collector": (collector("Stdout"), "Did you mean 'StdOut'"),
    "relative file": (collector("File", path="m.log"), "absolute path"),
    "file that is a directory": (collector("File", path="/m", kind="Directory"), "must be File"),
    "json with a filter": (collector("File", ["(a)(b)"], format="JSON"), "does not go with the format JSON"),
    "broken filter": (collector("File", ["(a)(b"]), "not a regular expression"),
    "look-ahead filter": (collector("File", ["(a)(?=:)(b)"]), "Go's"),
    "filter with one group": (collector("File", ["loss=(.*)"]), "two groups"),
    "custom without a container": (collector("Custom"), "customCollector: is required"),
}

# The webhook accepts these, and then Katib fails, stalls or does something else.
EXTRA = {
    "misspelt key": ({"spec.maxFailedTrailCount": 1}, "silently drop. Did you mean 'maxFailedTrialCount'"),
    "name with a dot": ({"metadata.name": "v1.4"}, "cannot name an Experiment"),
    "unreferenced parameter": (
        {f"{TEMPLATE}.trialParameters.1": GONE} | command("t", LR),
        "references 'act'",
    ),
    "wrong primary container": ({f"{TEMPLATE}.primaryContainerName": "main"}, "Use one of: trial"),
    "min above max": ({f"{SPACE}.min": "2"}, "Swap them"),
    "log scale from zero": (
        {f"{SPACE}.min": "0", f"{SPACE}.distribution": "logUniform"},
        "Raise min above 0",
    ),
    "decimal comma": ({f"{SPACE}.min": "0,1"}, "not a finite number"),
    "step of zero": ({f"{SPACE}.step": "0"}, "above 0"),
    "fraction as an int": ({"spec.parameters.0.parameterType": "int"}, "0.25 is not a whole number"),
    "words as discrete": ({"spec.parameters.1.parameterType": "discrete"}, "Use the type categorical"),
    "empty list": ({"spec.parameters.1.feasibleSpace.list": []}, "at least one entry"),
    "parameter twice": ({"spec.parameters.2": _BASE["spec"]["parameters"][0]}, "declared twice"),
    "strategy": ({"spec.objective.metricStrategies": [{"name": "loss", "value": "last"}]}, "'latest'"),
    "unknown setting": (algorithm("tpe", n_ei_candidates="9"), "Did you mean 'n_EI_candidates'"),
    "bad setting": (algorithm("tpe", gamma="2"), "between 0 and 1"),
    "bad stopping setting": (algorithm("medianstop", "earlyStopping", start_step="0") | RETAIN, "from 1"),
    "grid without a step": (algorithm("grid"), "is required for a double under grid"),
    "grid below the budget": (GRID | {"spec.maxTrialCount": 9}, "only 8 points"),
    "cmaes with one number": (algorithm("cmaes"), "two int or double"),
    "bayesian from zero": (algorithm("bayesianoptimization") | {f"{SPACE}.min": "0"}, "log scale"),
    "normal under optuna": (algorithm("multivariate-tpe") | {f"{SPACE}.distribution": "normal"}, "stalls"),
    "hyperband without settings": (algorithm("hyperband"), "Add: resource_name"),
    "hyperband too narrow": (HYPERBAND, "Raise this to 4"),
    "missing label": (third_parameter("team", "${trialSpec.Labels[team]}"), "lacks 'team'"),
    "trial reference in the job": ({f"{CONTAINER}.args": ["${trialSpec.Name}"]}, "does not fill"),
    "no restart policy": ({f"{POD}.restartPolicy": GONE}, "Set restartPolicy: Never"),
    "unfilled image": ({f"{CONTAINER}.image": "train:{version}"}, "{version} is an unfilled placeholder"),
    "unreadable metric": ({"spec.objective.objectiveMetricName": "val/loss"}, "default filter"),
    "quote in a value": ({"spec.parameters.1.feasibleSpace.list": ['"a"']}, "into JSON unescaped"),
    "script ending in a newline": (script("train ARGS\n"), "ends in a newline"),
    "script ending in a comment": (script("train ARGS  # go"), "after a comment"),
    "script ending in a here-document": (script("python - ARGS <<'END'\nprint(1)\nEND"), "here-document"),
    "/bin/sh": (command("/bin/sh", "-c", f"train {LR} {ACT}"), "falls apart"),
    "python -c": (command("python3", "-c", "print(1)", LR, ACT), "falls apart"),
    "open quote": (command("train", "--note=it's", LR, ACT), "never closed"),
    "script's arguments": (command("sh", "-c", 'train "$@"', "sh", LR, ACT), "never becomes"),
}

# Both accept these, and lint warns.
WARNED = {
    "filter that cuts": (collector("StdOut", [r"(\w+): ([0-9.]+)"]), "misses -0.25, reads 1e-05 as 1"),
    "stray key": ({"defaults": {"image": "a"}}, "call it x-defaults"),
    "no budget": ({"spec.maxTrialCount": GONE}, "may never end"),
    "hyperband that stalls": (
        HYPERBAND | {"spec.parallelTrialCount": 4, "spec.maxTrialCount": 9},
        "this to 5",
    ),
    "stopping without retain": (STOPPING, "Set retain: true"),
    "stopping with push": (STOPPING | RETAIN | collector("Push"), "has no effect"),
    "lost end point": (
        GRID | {SPACE: {"min": "0.001", "max": "0.01", "step": "0.001"}},
        "loses the last point",
    ),
    "ignored distribution": (algorithm("sobol") | {f"{SPACE}.distribution": "logUniform"}, "ignores"),
    "ignored setting": (algorithm("sobol", seed="1"), "has no setting 'seed'"),
    "argument with a space": (command("train", "--note=a b", LR, ACT), "is split"),
    "a trainer's own -c": (command("python3", "train.py", "-c", "a b", LR, ACT), "is split"),
    "pasted dash": (command("train", "\u2014fast", LR, ACT), "as pasted text may"),
    "json argument": (command("train", '--config={"a":1}', LR, ACT), "loses its quotes"),
    "empty argument": (command("train", "", LR, ACT), "disappears"),
    "value with a space": ({"spec.parameters.1.feasibleSpace.list": ["leaky relu"]}, "Pass it in env"),
    "unfilled argument": (command("train", "--data={data}", LR, ACT), "unfilled placeholder"),
    "metric before the last command": (script("echo loss=1; train ARGS"), "only the last command"),
    "no command": ({f"{CONTAINER}.command": GONE, f"{CONTAINER}.args": [LR, ACT]}, "Set command"),
}

# The webhook refuses these as they are, and accepts what tuneline makes of them.
NORMALISED = {
    "unquoted numbers": {SPACE: {"min": 1e-5, "max": 1}},
    "unquoted list": {"spec.parameters.1.feasibleSpace.list": [1, True]},
    "unquoted setting": algorithm("random", random_state=1),
    "count as text": {"spec.maxTrialCount": "3"},
    "goal as text": {"spec.objective.goal": "1e-3"},
    "one trial": {"spec.maxTrialCount": 1},
    "number as a variable": {f"{CONTAINER}.env": [{"name": "EPOCHS", "value": 3}]},
    "needless zeros": {
        f"{CONTAINER}.volumeMounts": [{"name": "a", "mountPath": "/a", "readOnly": False}],
        f"{CONTAINER}.env": [{"name": "EMPTY", "value": ""}],
        f"{CONTAINER}.args": [],
        f"{POD}.hostNetwork": False,
    },
}
