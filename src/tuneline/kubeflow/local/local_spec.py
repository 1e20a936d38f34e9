"""Change a compiled pipeline so that `kfp.local` runs it as a server would."""

import logging
import re

from tuneline.errors import InputError
from tuneline.kubeflow.compile.configuration import SETTING_VARIABLES
from tuneline.kubeflow.compile.pipeline_spec import STEP_NAME, Spec

# Runs a step with its output in a file, and marks it until it has succeeded.
_WRAPPER = """\
step="$TUNELINE_STEP_LOGS/$0"
: >"$step.$$.unfinished"
"$@" >>"$step.log" 2>&1 && rm "$step.$$.unfinished"
"""


def adapt(spec: Spec) -> None:
    _adapt_containers(spec)
    _adapt_conditions(spec)
    # A component that is run alone has no step to feed its optional artifacts.
    for task in spec.pipeline["root"]["dag"]["tasks"].values():
        artifacts = task.get("inputs", {}).get("artifacts", {})
        for name in [name for name, source in artifacts.items() if "componentInputArtifact" in source]:
            del artifacts[name]


def _adapt_containers(spec: Spec) -> None:
    """Have every step run in this interpreter and with this process's settings, installing nothing."""
    ours = spec.steps()
    for label, executor in spec.executors.items():
        if (container := executor.get("container")) is None:
            continue
        name, command = label.removeprefix("exec-"), container.get("command", [])
        start = next((i for i, part in enumerate(command) if "ephemeral_component.py" in part), None)
        if start is None:
            raise InputError(f"The step {name} is a container, which needs a KFP server. Set kfp_host.")
        installs = re.findall(r"pip install[^&]*", " ".join(command[:start]))
        if any("'kfp==" not in install for install in installs):
            logging.getLogger("tuneline").warning(
                "The step %s runs in this Python environment: its packages_to_install are not installed.",
                name,
            )
        script = command[start].replace("python3 -m", '"$TUNELINE_PYTHON" -m')
        container["command"] = ["sh", "-c", _WRAPPER, STEP_NAME, "sh", "-ec", script, *command[start + 1 :]]
        if label in ours:
            container["env"] = [
                entry for entry in container.get("env", []) if entry["name"] not in SETTING_VARIABLES
            ]


def _adapt_conditions(spec: Spec) -> None:
    """`kfp.local` finds a step's named output in a condition only if it is spelt `step--output`."""
    for task, _ in spec.tasks():
        if "condition" in (policy := task.get("triggerPolicy", {})):
            for name, source in task.get("inputs", {}).get("parameters", {}).items():
                if output := source.get("taskOutputParameter"):
                    spelt = f"pipelinechannel--{output['producerTask']}--{output['outputParameterKey']}"
                    policy["condition"] = policy["condition"].replace(f"['{name}']", f"['{spelt}']")
