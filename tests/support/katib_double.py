"""A small stand-in for Katib's controller, faults included. Its Jobs, pods and API server are real.

`test_recordings.py` holds its statuses against those of real Katib.
"""

import itertools
import json
import re
import threading
import uuid
from datetime import UTC, datetime

from tuneline.cluster.resources import JOBS, PODS, Resource, condition, name_of

API = "kubeflow.org/v1beta1"
EXPERIMENTS, SUGGESTIONS, TRIALS = (Resource(API, kind) for kind in ("Experiment", "Suggestion", "Trial"))
LABEL = "katib.kubeflow.org/experiment"
TRIAL_LABEL = "katib.kubeflow.org/trial"
DOUBLED = "double/definition"  # A label that tells the double's kinds from real Katib's.
SIDECAR = "metrics-logger-and-collector"
NO_NODE = "double/suggestion-has-no-node"  # An annotation that keeps the suggestion service's pod pending.
PRINTED = "I0101 00:00:00.000000       7 main.go:143] "
COLLECTORS = ["StdOut", "File"]

# Like the real one, it fails if the trial has gone before it starts, and stops the shell's only child.
COLLECTOR = r"""
main=$(grep -ls 'echo complete[d] >' /proc/[0-9]*/cmdline | cut -d/ -f3 | sort -n | head -n 1)
[ -n "$main" ] || { echo "F0101 00:00:00.000000       7 main.go:1] unable to find main pid"; exit 1; }
mark=${FILE%/*}/$main.pid seen=0 alive=0
while [ $alive = 0 ]; do
  sleep 0.5
  [ -d /proc/$main ]; alive=$?
  lines=$(grep -sc '' $FILE)
  [ ${lines:-0} -gt $seen ] || continue
  sed -n "$((seen + 1)),${lines}s/^/$PRINTED/p" $FILE; seen=$lines
  if [ -n "$STEP" ] && sed -n "s/.*$METRIC[\"=: ]*\([0-9.]*\).*/\1/p" $FILE | head -n $STEP |
      awk "\$1 > $LIMIT { worse++ } END { exit worse < $STEP }"; then
    STEP=; echo early-stopped >$mark; echo stopped >/dev/termination-log
    kill $(grep -ls "^PPid:.$main\$" /proc/[0-9]*/status | cut -d/ -f3)
  fi
done
grep -q completed $mark
"""


def definition(resource):
    """A CRD that takes any fields. Its one rule stands in for the webhook."""
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    schema = anything
    if resource is EXPERIMENTS:
        schema = {"type": "string", "enum": COLLECTORS}
        for field in ("kind", "collector", "metricsCollectorSpec", "spec"):
            schema = anything | {"properties": {field: schema}}
    version = {"name": "v1beta1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{resource.plural}.{resource.group}", "labels": {DOUBLED: "true"}},
        "spec": {
            "group": resource.group,
            "scope": "Namespaced",
            "names": {"kind": resource.kind, "plural": resource.plural},
            "versions": [version | {"subresources": {"status": {}}}],
        },
    }


def now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def conditions(thing, *wanted):
    """Conditions from (type, status, reason, message), keeping the times of those that the object has."""
    return [
        condition(thing, kind, status)
        or {"type": kind, "status": status, "reason": reason, "message": message, "lastTransitionTime": now()}
        for kind, status, reason, message in wanted
    ]


def number(text):
    try:
        return float(text)
    except ValueError:
        return None


def phase(trial):
    kinds = ("Failed", "Succeeded", "EarlyStopped", "Running", "MetricsUnavailable")
    return next((kind for kind in kinds if condition(trial, kind)), "Pending")


def declared(spec):
    return [spec["objective"]["objectiveMetricName"], *spec["objective"].get("additionalMetricNames", [])]


def observation(names, reports):
    """What Katib keeps of (name, text) reports. Without the objective, it keeps nothing."""
    metrics = []
    for name in names:
        texts = [text for each, text in reports if each == name] if names[0] in dict(reports) else []
        numbers = [text for text in texts if number(text) is not None] or ["unavailable"]
        metric = {"name": name, "min": min(numbers, key=number), "max": max(numbers, key=number)}
        latest = texts[-1] if texts else "unavailable"
        metrics.append(metric | ({"latest": latest} if latest else {}))
    return {"metrics": metrics}


def trial_conditions(trial, outcome):
    created = ("Created", "True", "TrialCreated", "Trial is created")
    going = str(outcome in ("Running", "EarlyStopped"))
    last = {
        "Succeeded": ("TrialSucceeded. Job reason: CompletionsReached", "Trial has succeeded"),
        "Failed": ("TrialFailed. Job reason: BackoffLimitExceeded", "Trial has failed"),
        "MetricsUnavailable": (
            "MetricsUnavailable. Job reason: CompletionsReached",
            "Metrics are not available",
        ),
        "EarlyStopped": ("TrialEarlyStopped", "Trial is early stopped"),
    }
    ending = [(outcome, "True", *last[outcome])] if outcome in last else []
    return conditions(trial, created, ("Running", going, "TrialRunning", "Trial is running"), *ending)


def optimum(objective, trials):
    """Katib's choice, in which a value that is not a number takes over."""
    sign, strategy = (1, "min") if objective["type"] == "minimize" else (-1, "max")
    stated = {each["name"]: each["value"] for each in objective.get("metricStrategies", [])}
    strategy = stated.get(objective["objectiveMetricName"], strategy)
    best, score = None, 0.0
    for trial in trials:
        metrics = trial.get("status", {}).get("observation", {}).get("metrics", [])
        found = next((m for m in metrics if m["name"] == objective["objectiveMetricName"]), {strategy: None})
        text = found.get("latest", "") if found.get(strategy) == "unavailable" else found.get(strategy, "")
        if text in (None, "unavailable"):
            continue
        if number(text) is None:
            best = trial
        elif best is None or sign * number(text) < sign * score:
            best, score = trial, number(text)
    reached = best is not None and "goal" in objective and sign * score <= sign * objective["goal"]
    if best is None:
        return {"observation": {}}, False
    chosen = {"bestTrialName": name_of(best), "observation": best["status"]["observation"]}
    return chosen | {"parameterAssignments": best["spec"]["parameterAssignments"]}, reached


def experiment_status(experiment, trials, suggestion_failed=False):
    spec, phases = experiment["spec"], [phase(trial) for trial in trials]
    counts = {
        f"trials{kind}": phases.count(kind) for kind in ("Succeeded", "Failed", "EarlyStopped", "Running")
    }
    counts |= {"trials": len(trials), "trialMetricsUnavailable": phases.count("MetricsUnavailable")}
    best, reached = optimum(spec["objective"], trials)
    bad = phases.count("Failed") + phases.count("MetricsUnavailable")
    ending, earlier = None, condition(experiment, "Succeeded") or condition(experiment, "Failed")
    restarts = (
        earlier
        and earlier["reason"] == "ExperimentMaxTrialsReached"
        and spec.get("resumePolicy") in ("LongRunning", "FromVolume")
        and spec["maxTrialCount"] > len(trials)
    )
    if earlier and not restarts:
        ending = earlier["type"], "True", earlier["reason"], earlier["message"]
    elif suggestion_failed:
        ending = "Failed", "True", "ExperimentFailed", "Suggestion has failed"
    elif reached:
        ending = "Succeeded", "True", "ExperimentGoalReached", "The goal is reached"
    elif bad and bad >= spec.get("maxFailedTrialCount", len(trials) + 1):
        ending = "Failed", "True", "ExperimentFailed", "Too many trials have failed"
    elif len(trials) - phases.count("Running") - phases.count("Pending") >= spec["maxTrialCount"]:
        ending = "Succeeded", "True", "ExperimentMaxTrialsReached", "The budget is spent"
    wanted = [("Created", "True", "ExperimentCreated", "Experiment is created")]
    if restarts or condition(experiment, "Restarting"):  # It is never cleared.
        wanted += [("Restarting", "True", "ExperimentRestarting", "Experiment is restarted")]
    wanted += [("Running", str(not ending), "ExperimentRunning", "Experiment is running")] if trials else []
    status = {
        "conditions": conditions(experiment, *wanted, *filter(None, [ending])),
        "currentOptimalTrial": best,
    }
    return status | {key: count for key, count in counts.items() if count}


def points(spec):
    """Every combination, in order. The double's `random` is a grid that starts again."""
    axes = []
    for parameter in spec["parameters"]:
        space = parameter["feasibleSpace"]
        if parameter["parameterType"] == "int":
            axes.append(list(map(str, range(int(space["min"]), int(space["max"]) + 1))))
        else:
            axes.append(space.get("list") or [space["min"], space["max"]])
    names = [parameter["name"] for parameter in spec["parameters"]]
    return [dict(zip(names, point, strict=True)) for point in itertools.product(*axes)]


def owned_by(owner, name, **labels):
    reference = {key: owner[key] for key in ("apiVersion", "kind")}
    reference |= {"name": name_of(owner), "uid": owner["metadata"]["uid"]}
    return {
        "name": name,
        "ownerReferences": [reference],
        "labels": owner["metadata"].get("labels", {}) | labels,
    }


class KatibDouble(threading.Thread):
    """Reconciles one namespace until `stop`."""

    def __init__(self, cluster, image):
        super().__init__(daemon=True)
        self.cluster, self.image = cluster, image
        self._stopped = threading.Event()
        self._reports = {}

    def stop(self):
        self._stopped.set()
        self.join()

    def run(self):
        while not self._stopped.wait(0.5):
            experiments, trials = self.cluster.list(EXPERIMENTS), self.cluster.list(TRIALS)
            jobs = {name_of(job): job for job in self.cluster.list(JOBS)}
            for experiment in experiments:
                self._reconcile(experiment, trials, jobs)

    def _reconcile(self, experiment, trials, jobs):
        uid, spec = experiment["metadata"]["uid"], experiment["spec"]
        own = [trial for trial in trials if trial["metadata"]["ownerReferences"][0]["uid"] == uid]
        self._experiment(experiment, [self._trial(spec, trial, jobs.get(name_of(trial))) for trial in own])

    def _set_status(self, thing, status):
        if thing.get("status") != status:
            changes = dict.fromkeys(thing.get("status", {})) | status
            self.cluster.patch(Resource.of(thing), name_of(thing), {"status": changes}, subresource="status")
        return thing | {"status": status}

    def _experiment(self, experiment, trials):
        spec = experiment["spec"]
        settings = {each["name"] for each in spec["algorithm"].get("algorithmSettings", [])}
        unknown = settings - {"random_state", "eta", "r_l", "resource_name"}
        if "status" not in experiment:
            self._suggest(experiment, unknown)
        experiment = self._set_status(experiment, experiment_status(experiment, trials, bool(unknown)))
        if condition(experiment, "Succeeded") or condition(experiment, "Failed"):
            return
        phases = [phase(trial) for trial in trials]
        active = phases.count("Running") + phases.count("Pending")
        left = spec["maxTrialCount"] - (len(trials) - active - phases.count("MetricsUnavailable"))
        wanted = min(spec.get("parallelTrialCount", 3), left) - active
        stuck = NO_NODE in experiment["metadata"].get("annotations", {})
        if spec["algorithm"]["algorithmName"] == "hyperband" and trials:
            stuck |= active > 0 or wanted > 1  # It waits for the whole rung, and then gives only one trial.
        for position in range(len(trials), len(trials) + (0 if stuck else wanted)):
            self._create_trial(experiment, points(spec)[position % len(points(spec))], trials)

    def _suggest(self, experiment, unknown):
        name = name_of(experiment)
        metadata = owned_by(experiment, name, **{LABEL: name})
        suggestion = self.cluster.create({"apiVersion": API, "kind": "Suggestion", "metadata": metadata})
        wanted = [("DeploymentReady", "True", "DeploymentReady", "Deployment is ready")]
        if NO_NODE in experiment["metadata"].get("annotations", {}):
            wanted = [("DeploymentReady", "False", "DeploymentNotReady", "Deployment is not ready")]
            pod = {
                "nodeSelector": {"no": "node"},
                "containers": [{"name": "suggestion", "image": self.image}],
            }
            metadata = owned_by(suggestion, f"{name}-service", **{"katib.kubeflow.org/suggestion": name})
            self.cluster.create({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod})
        elif unknown:
            wanted += [
                ("Failed", "True", "SuggestionFailed", f"Validation failed: unknown setting {min(unknown)}")
            ]
        self._set_status(suggestion, {"conditions": conditions(suggestion, *wanted)})

    def _create_trial(self, experiment, point, trials):
        spec, template = experiment["spec"], experiment["spec"]["trialTemplate"]
        name = f"{name_of(experiment)}-{uuid.uuid4().hex[:8]}"
        text = json.dumps(template["trialSpec"])
        for each in template["trialParameters"]:  # Unescaped, as in Katib.
            text = text.replace(f"${{trialParameters.{each['name']}}}", point[each["reference"]])
        if len(template["trialParameters"]) < len(point):
            return self._warn(
                experiment, "Failed to reconcile: unable to find parameter from ParameterAssignment"
            )
        assignments = [{"name": key, "value": value} for key, value in point.items()]
        trial = {"parameterAssignments": assignments, "runSpec": json.loads(text)}
        settings = spec.get("earlyStopping", {}).get("algorithmSettings", [])
        rule = {each["name"]: int(each["value"]) for each in settings}
        done = [self._reports[name_of(each)] for each in trials if phase(each) == "Succeeded"]
        if rule and len(done) >= rule["min_trials_required"]:
            firsts = [float(text) for reports in done for _, text in reports[: rule["start_step"]]]
            trial["earlyStoppingRules"] = [
                {"startStep": rule["start_step"], "value": sum(firsts) / len(firsts)}
            ]
        metadata = owned_by(experiment, name, **{LABEL: name_of(experiment)})
        self.cluster.create({"apiVersion": API, "kind": "Trial", "metadata": metadata, "spec": trial})

    def _warn(self, experiment, message):
        about = {"kind": "Experiment", "namespace": self.cluster.namespace, "name": name_of(experiment)}
        event = {"type": "Warning", "reason": "ReconcileError", "message": message, "lastTimestamp": now()}
        event |= {"involvedObject": about | {"uid": experiment["metadata"]["uid"]}}
        self.cluster.create(
            {"apiVersion": "v1", "kind": "Event", "metadata": {"name": about["name"]}, **event}
        )

    def _trial(self, spec, trial, job):
        if phase(trial) not in ("Pending", "Running"):
            return trial
        status, outcome = {"startTime": trial["metadata"]["creationTimestamp"]}, "Running"
        if job is None:
            self.cluster.create(self._job(spec, trial))
        elif condition(job, "Failed"):
            outcome = "Failed"
        elif condition(job, "Complete"):
            pods = self.cluster.list(PODS, {"job-name": name_of(job)}, {"status.phase": "Succeeded"})
            if not pods:
                return trial
            names = declared(spec)
            log = self.cluster.logs(name_of(pods[0]), SIDECAR)
            found = re.findall(r"([\w|-]+)\s*=\s*([+-]?\d*(?:\.\d+)?(?:[Ee][+-]?\d+)?)", log)
            found += re.findall(r'"([^"]+)": "([^"]*)"', log)
            self._reports[name_of(trial)] = [report for report in found if report[0] == names[0]]
            status["observation"] = observation(names, found)
            outcome = "Succeeded" if self._reports[name_of(trial)] else "MetricsUnavailable"
            if any(
                each["state"]["terminated"].get("message") for each in pods[0]["status"]["containerStatuses"]
            ):
                outcome = "EarlyStopped"
        if outcome not in ("Running", "EarlyStopped"):
            status["completionTime"] = now()
        return self._set_status(trial, status | {"conditions": trial_conditions(trial, outcome)})

    def _job(self, spec, trial):
        """The trial's Job, with what Katib's webhook does to each of its pods."""
        job = json.loads(json.dumps(trial["spec"]["runSpec"])) | {"metadata": owned_by(trial, name_of(trial))}
        del job["metadata"]["labels"]
        labels = job["spec"]["template"].setdefault("metadata", {}).setdefault("labels", {})
        labels |= trial["metadata"]["labels"] | {TRIAL_LABEL: name_of(trial)}
        pod, primary = job["spec"]["template"]["spec"], spec["trialTemplate"]["primaryContainerName"]
        container = next(each for each in pod["containers"] if each["name"] == primary)
        source = spec.get("metricsCollectorSpec", {}).get("source")
        path = source["fileSystemPath"]["path"] if source else "/var/log/katib/metrics.log"
        folder = path.rpartition("/")[0]
        words = container["command"] + container.get("args", [])
        words = words[2:] if words[:2] == ["sh", "-c"] else words
        words += [] if source else [f"1>{path} 2>&1"]
        env = {"SCRIPT": COLLECTOR, "FILE": path, "PRINTED": PRINTED}
        for rule in trial["spec"].get("earlyStoppingRules", []):
            words += [f"|| if grep -qs early-stopped {folder}/$$$$.pid; then :; else exit 1; fi"]
            metric = spec["objective"]["objectiveMetricName"]
            env |= {"METRIC": metric, "STEP": str(rule["startStep"]), "LIMIT": str(rule["value"])}
        script = " ".join([*words, f"&& echo completed > {folder}/$$$$.pid"])
        mount = {"name": "metrics", "mountPath": folder}
        container |= {"command": ["sh", "-c"], "args": [script]}
        container.setdefault("env", []).append({"name": "KATIB_TRIAL_NAME", "value": name_of(trial)})
        container.setdefault("volumeMounts", []).append(mount)
        sidecar = {"name": SIDECAR, "image": self.image, "volumeMounts": [mount]}
        sidecar["command"] = ["sh", "-c", 'eval "$SCRIPT"', "collector", "-s-db", "none", "-path", path]
        sidecar["command"] += ["-m", ";".join(declared(spec)), "-o-type", spec["objective"]["type"]]
        sidecar["command"] += [
            "-format",
            source["fileSystemPath"].get("format", "TEXT") if source else "TEXT",
        ]
        sidecar["env"] = [{"name": name, "value": value} for name, value in env.items()]
        pod["containers"].append(sidecar)
        pod.setdefault("volumes", []).append({"name": "metrics", "emptyDir": {}})
        pod["shareProcessNamespace"] = True
        return job
