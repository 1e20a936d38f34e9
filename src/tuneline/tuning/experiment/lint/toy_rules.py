"""Rules for the shipped templates' toy trainer, whose result must never pass for that of the user's own."""

from typing import Any

from tuneline.tuning.experiment.lint.findings import Report, shown
from tuneline.tuning.experiment.yaml_reader import Path

_MARK = "# The toy trainer of tuneline"
_PARAMETERS = ("lr", "momentum", "epochs")
_FIX = "Set command to your own trainer."


def check_toy(report: Report, path: Path, container: dict[str, Any]) -> None:
    if _MARK not in str([container.get("command"), container.get("args")]):
        return
    names = [parameter.get("name", "").lstrip("-") for parameter in report.spec.get("parameters", [])]
    metric = report.spec.get("objective", {}).get("objectiveMetricName", "loss")
    image, where = str(container.get("image", "python")), (*path, "command")
    if ignored := [shown(name) for name in names if name not in _PARAMETERS]:
        report.error(where, f"is the toy trainer, which ignores {', '.join(ignored)}. {_FIX}")
    elif metric != "loss":
        report.warn(where, f"is the toy trainer, so {shown(metric)} is only a parabola's height. {_FIX}")
    elif image.rpartition("/")[2].partition(":")[0] != "python":
        report.warn(where, f"is the toy trainer, so nothing of yours in {shown(image)} runs. {_FIX}")
