"""What a finished pod or Job says about how it ended, in plain words."""

import re

from tuneline.cluster.resources import Object, condition
from tuneline.credentials import masked
from tuneline.environments.bootstrap import UNFIT
from tuneline.outcomes import Outcome, Reason
from tuneline.records import State
from tuneline.runtime.runner import STORE_LOST

LOST = Outcome(State.FAILED, Reason.LOST, "Its pod or its Job was deleted.")


def container_state(pod: Object, name: str | None = None) -> Object:
    """The state of the named container, or else of the first."""
    name = name or pod["spec"]["containers"][0]["name"]
    statuses = pod.get("status", {}).get("containerStatuses", [])
    return next((dict(each["state"]) for each in statuses if each["name"] == name), {})


def has_ended(pod: Object) -> bool:
    return pod.get("status", {}).get("phase") in ("Succeeded", "Failed")


def pod_ending(pod: Object, container: str | None = None) -> Outcome | None:
    """How a pod's main container ended; None if it has not."""
    status, ended = pod.get("status", {}), container_state(pod, container).get("terminated")
    if not ended and not has_ended(pod):
        return None
    code = ended["exitCode"] if ended else None
    if disruption := condition(pod, "DisruptionTarget"):
        cause = disruption.get("message") or disruption.get("reason")
        return Outcome(State.FAILED, Reason.PREEMPTED, f"Its pod was taken away: {cause}.", code)
    if pod["metadata"].get("deletionTimestamp"):
        return LOST
    if status.get("reason") == "Evicted":  # Without a disruption, the pod broke a limit of its own.
        return Outcome(State.FAILED, Reason.EVICTED, f"Its pod was evicted: {status.get('message')}", code)
    for each in status.get("initContainerStatuses", []):
        if not ended and (failed := each["state"].get("terminated", {})).get("exitCode"):
            message = f"Its init container {each['name']} exited with code {failed['exitCode']}."
            return Outcome(State.FAILED, Reason.EXIT_CODE, message, failed["exitCode"])
    if not ended or ended.get("reason") == "ContainerStatusUnknown":
        return Outcome(
            State.FAILED, Reason.LOST, f"Its node gave the pod up: {status.get('message', 'no cause')}"
        )
    return _exit(pod, container, ended)


def runner_ending(pod: Object) -> Outcome | None:
    """The same for a pod that runs tuneline itself, whose image may be unfit for that."""
    ending = pod_ending(pod)
    if ending is None or ending.reason not in (Reason.EXIT_CODE, Reason.CANNOT_START):
        return ending
    image, said = (
        pod["spec"]["containers"][0]["image"],
        container_state(pod).get("terminated", {}).get("message", ""),
    )
    if "No module named 'tuneline" in said or "No module named tuneline" in said:
        message = f"The image {image} holds an older tuneline. Use one without it, and pods bring this one."
        return Outcome(State.FAILED, Reason.IMAGE_WITHOUT_TUNELINE, message, ending.exit_code)
    if "executable file not found" in said:
        message = f"The image {image} has no python3 on its PATH. Use one that has, or leave image out."
        return Outcome(State.FAILED, Reason.IMAGE_WITHOUT_TUNELINE, message, ending.exit_code)
    if ending.exit_code == UNFIT:
        message = masked(re.sub(r"(?m)^\[tuneline\] .*\n", "", said)).strip() or ending.message
        return Outcome(State.FAILED, Reason.ENVIRONMENT_FAILED, message, ending.exit_code)
    if ending.exit_code == STORE_LOST or (
        (ending.exit_code or 0) > 128 and ending.reason is Reason.EXIT_CODE
    ):
        return Outcome(State.FAILED, Reason.LOST, ending.message, ending.exit_code)
    return Outcome(
        State.FAILED, Reason.RUNNER_FAILED, said.strip()[-1000:] or ending.message, ending.exit_code
    )


def job_ending(job: Object) -> Outcome | None:
    """How a Job ended, for when its pod is no longer there to ask."""
    if condition(job, "Complete"):
        return Outcome(State.SUCCEEDED, exit_code=0)
    if not (failure := condition(job, "Failed") or condition(job, "FailureTarget")):
        return None
    if "DisruptionTarget" in failure.get("message", ""):
        return Outcome(State.FAILED, Reason.PREEMPTED, "Its pod was taken away.")
    if failure.get("reason") == "DeadlineExceeded":
        return Outcome(State.FAILED, Reason.TIMEOUT, "It ran past its Job's activeDeadlineSeconds.")
    return LOST


def _exit(pod: Object, container: str | None, ended: Object) -> Outcome:
    code, said = ended["exitCode"], masked(ended.get("message", "")).strip()
    if ended.get("reason") == "OOMKilled":
        spec = next(each for each in pod["spec"]["containers"] if container in (None, each["name"]))
        limit = spec.get("resources", {}).get("limits", {}).get("memory")
        cause = f"used more than its {limit} of memory" if limit else "ran its node out of memory"
        message = f'It {cause} and was killed. Ask for more, as in memory="16Gi", or use smaller batches.'
        return Outcome(State.FAILED, Reason.OUT_OF_MEMORY, message, code)
    if code == 0:
        return Outcome(State.SUCCEEDED, exit_code=0)
    if ended.get("reason") in ("StartError", "ContainerCannotRun"):
        return Outcome(State.FAILED, Reason.CANNOT_START, f"Its container could not start: {said}", code)
    return Outcome.of_exit(code, said)
