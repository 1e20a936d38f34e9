"""The logs of a local run's steps: shown as they grow, and quoted when one fails."""

import re
import shutil
import sys
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path

from tuneline.credentials import masked

_LONGEST_LINE = 1 << 16
_MESSAGE = "tuneline: "
_EXECUTOR_LINE = re.compile(
    r"\[KFP Executor .* INFO\]: (Looking for|Loading KFP|Got exec|Wrote exec|Did not write)"
)


@dataclass
class _Step:
    offset: int = 0
    in_dump: bool = False  # Within the executor's print of all its inputs.
    tail: deque[str] = field(default_factory=lambda: deque(maxlen=20))


class StepLogs:
    """Steps write into `raw`. Their lines go on to standard error and `logs/`, without credentials."""

    def __init__(self, folder: Path) -> None:
        self.raw, self._kept = folder / "raw", folder / "logs"
        self.raw.mkdir(parents=True)
        self._kept.mkdir()
        self._steps: dict[str, _Step] = {}

    def relay(self, final: bool = False) -> None:
        for path in sorted(self.raw.glob("*.log"), key=lambda path: path.stat().st_mtime):
            if path.stem not in self._steps:
                print(f"[{path.stem}] started", file=sys.stderr)
            step = self._steps.setdefault(path.stem, _Step())
            with path.open("rb") as file, (self._kept / path.name).open("a", encoding="utf-8") as kept:
                file.seek(step.offset)
                while data := file.readline(_LONGEST_LINE):
                    if not (final or data.endswith(b"\n") or len(data) == _LONGEST_LINE):
                        break
                    step.offset += len(data)
                    if (line := _cleaned(step, data)) is not None:
                        print(line, file=kept)
                        print(f"[{path.stem}] {line}", file=sys.stderr)

    def close(self) -> str | None:
        """Relay the rest. If a step failed, return words that name it and give its cause."""
        self.relay(final=True)
        marker = max(self.raw.glob("*.unfinished"), key=lambda path: path.stat().st_mtime, default=None)
        shutil.rmtree(self.raw)
        if marker is None:
            return None
        name = marker.name.partition(".")[0]
        cause = "\n".join(self._steps.get(name, _Step()).tail).removeprefix(_MESSAGE)
        return f"at the step {name}: {cause or 'It printed nothing.'}\nIts log: {self._kept / name}.log"


def _cleaned(step: _Step, data: bytes) -> str | None:
    line = masked(data.decode(errors="replace").rstrip())
    if step.in_dump or _EXECUTOR_LINE.match(line):
        step.in_dump = line != "}" if step.in_dump else line.endswith("Got executor_input:")
        return None
    if line.startswith(_MESSAGE):  # The step says why it ends, and that is all that needs quoting.
        step.tail = deque(maxlen=200)
    step.tail.append(line)
    return line
