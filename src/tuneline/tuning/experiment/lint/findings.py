"""What lint finds, and where."""

import re
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from tuneline.credentials import masked
from tuneline.errors import InputError
from tuneline.params.space import ANNOTATION
from tuneline.tuning.experiment.yaml_reader import Origin, Path

Severity = Literal["error", "warning"]
_MAX_SHOWN = 50


@dataclass(frozen=True)
class Finding:
    """One fault. `message` gives the cause and the fix; `katib_only` says that the embedded engine copes."""

    severity: Severity
    file: str | None
    line: int | None
    path: str
    message: str
    katib_only: bool = False

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part)
        return ": ".join(part for part in (place, self.severity, self.path, self.message) if part)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_error(cls, error: InputError, file: str) -> list["Finding"]:
        """The faults of a file that could not be read, from messages that start with `file:line: `."""
        found = []
        for message in masked(str(error)).split("\n"):
            place = re.fullmatch(rf"({re.escape(file)}|\S+?)(?::([0-9]+))?: (.*)", message)
            name, line, message = place.groups() if place else (file, None, message)
            found.append(cls("error", name, int(line) if line else None, "", message))
        return found


@dataclass
class Report:
    """An Experiment being checked. `manifest` holds the values that have the right type."""

    origin: Origin
    manifest: dict[str, Any] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    _faulty: set[Path] = field(default_factory=set)
    _unsound: set[Path] = field(default_factory=set)
    _given_up: set[Path] = field(default_factory=set)

    @property
    def spec(self) -> dict[str, Any]:
        spec: dict[str, Any] = self.manifest.get("spec", {})
        return spec

    @property
    def generated(self) -> bool:
        return ANNOTATION in self.manifest.get("metadata", {}).get("annotations", {})

    @property
    def failed(self) -> bool:
        return bool(self._faulty)

    def is_sound(self, path: Path) -> bool:
        """Whether no error has been found at or below a path."""
        return path not in self._unsound

    def give_up(self, path: Path) -> None:
        """Hear no more about what is below a value that could not be read."""
        self._given_up.add(path)

    def error(self, path: Path, message: str, *, katib_only: bool = False) -> None:
        """Add an error, unless this value already has one, of which this would be an echo."""
        around = {path[:length] for length in range(len(path) + 1)}
        if path not in self._faulty and self._given_up.isdisjoint(around):
            self._faulty.add(path)
            self._unsound |= around
            self._add("error", path, message, katib_only)

    def warn(self, path: Path, message: str, *, katib_only: bool = False) -> None:
        self._add("warning", path, message, katib_only)

    def _add(self, severity: Severity, path: Path, message: str, katib_only: bool) -> None:
        dotted = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).lstrip(".")
        line = self.origin.line(path)
        self.findings.append(Finding(severity, self.origin.file, line, dotted, masked(message), katib_only))


def raise_errors(findings: list[Finding]) -> None:
    errors = [str(finding) for finding in findings if finding.severity == "error"]
    if len(errors) > _MAX_SHOWN:
        errors[_MAX_SHOWN:] = [f"... and {len(errors) - _MAX_SHOWN} more, which `tuneline lint` lists."]
    if errors:
        raise InputError("\n".join(errors), reason="InvalidExperiment")


def shown(value: Any) -> str:
    """A value, short enough for a message."""
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    text = masked(str(value))
    return repr(text if len(text) <= 60 else f"{text[:57]}...")
