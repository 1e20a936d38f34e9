"""What a finished pod or Job says about how it ended, in plain words."""

from tuneline.cluster.resources import Object, condition
from tuneline.jobs.base import UnitState
from tuneline.records import State
from tuneline.runtime.runner import STORE_LOST
from tuneline.text import redact

LOST = UnitState(State.FAILED, "Lost", "Its pod or its Job was deleted.")

_BUILD = "Build one from a clone of tuneline with: docker build --build-arg BASE={image} -t NAME ."


def container_state(pod: Object, name: str | None = None) -> Object:
    """The state of the named container, or else of the first."""
    name = name or pod["spec"]["containers"][0]["name"]
    statuses = pod.get("status", {}).get("containerStatuses", [])
    return next((dict(each["state"]) for each in statuses if each["name"] == name), {})


def has_ended(pod: Object) -> bool:
    return pod.get("status", {}).get("phase") in ("Succeeded", "Failed")


def pod_ending(pod: Object, container: str | None = None) -> UnitState | None:
    """How a pod's main container ended; None if it has not."""
    status, ended = pod.get("status", {}), container_state(pod, container).get("terminated")
    if not ended and not has_ended(pod):
        return None
    code = ended["exitCode"] if ended else None
    if disruption := condition(pod, "DisruptionTarget"):
        cause = disruption.get("message") or disruption.get("reason")
        return UnitState(State.FAILED, "Preempted", f"Its pod was taken away: {cause}.", code)
    if pod["metadata"].get("deletionTimestamp"):
        return LOST
    if status.get("reason") == "Evicted":  # Without a disruption, the pod broke a limit of its own.
        return UnitState(State.FAILED, "Evicted", f"Its pod was evicted: {status.get('message')}", code)
    for each in status.get("initContainerStatuses", []):
        if not ended and (failed := each["state"].get("terminated", {})).get("exitCode"):
            message = f"Its init container {each['name']} exited with code {failed['exitCode']}."
            return UnitState(State.FAILED, "ExitCode", message, failed["exitCode"])
    if not ended or ended.get("reason") == "ContainerStatusUnknown":
        return UnitState(
            State.FAILED, "Lost", f"Its node gave the pod up: {status.get('message', 'no cause')}"
        )
    return _exit(pod, container, ended)


def runner_ending(pod: Object) -> UnitState | None:
    """The same for a pod that runs tuneline itself, whose image may be unfit for that."""
    ending = pod_ending(pod)
    if ending is None or ending.reason not in ("ExitCode", "CannotStart"):
        return ending
    image, said = (
        pod["spec"]["containers"][0]["image"],
        container_state(pod).get("terminated", {}).get("message", ""),
    )
    if "No module named 'tuneline" in said or "No module named tuneline" in said:
        message = f"The image {image} has no tuneline, or an older one. {_BUILD.format(image=image)}"
        return UnitState(State.FAILED, "ImageWithoutTuneline", message, ending.exit_code)
    if "executable file not found" in said:
        message = f"The image {image} has no python3, and so no tuneline. {_BUILD.format(image=image)}"
        return UnitState(State.FAILED, "ImageWithoutTuneline", message, ending.exit_code)
    if ending.exit_code == STORE_LOST or ((ending.exit_code or 0) > 128 and ending.reason == "ExitCode"):
        return UnitState(State.FAILED, "Lost", ending.message, ending.exit_code)
    return UnitState(State.FAILED, "RunnerFailed", said.strip()[-1000:] or ending.message, ending.exit_code)


def job_ending(job: Object) -> UnitState | None:
    """How a Job ended, for when its pod is no longer there to ask."""
    if condition(job, "Complete"):
        return UnitState(State.SUCCEEDED, exit_code=0)
    if not (failure := condition(job, "Failed") or condition(job, "FailureTarget")):
        return None
    if "DisruptionTarget" in failure.get("message", ""):
        return UnitState(State.FAILED, "Preempted", "Its pod was taken away.")
    if failure.get("reason") == "DeadlineExceeded":
        return UnitState(State.FAILED, "Timeout", "It ran past its Job's activeDeadlineSeconds.")
    return LOST


def _exit(pod: Object, container: str | None, ended: Object) -> UnitState:
    code, said = ended["exitCode"], redact(ended.get("message", "")).strip()
    if ended.get("reason") == "OOMKilled":
        spec = next(each for each in pod["spec"]["containers"] if container in (None, each["name"]))
        limit = spec.get("resources", {}).get("limits", {}).get("memory")
        cause = f"used more than its {limit} of memory" if limit else "ran its node out of memory"
        message = f'It {cause} and was killed. Ask for more, as in memory="16Gi", or use smaller batches.'
        return UnitState(State.FAILED, "OutOfMemory", message, code)
    if code == 0:
        return UnitState(State.SUCCEEDED, exit_code=0)
    if ended.get("reason") in ("StartError", "ContainerCannotRun"):
        return UnitState(State.FAILED, "CannotStart", f"Its container could not start: {said}", code)
    last = said.rpartition("\n")[2]
    return UnitState(
        State.FAILED, "ExitCode", f"It exited with code {code}" + (f": {last}" if last else "."), code
    )
