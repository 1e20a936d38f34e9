"""The logs of a local run's steps: shown as they grow, and quoted when one fails."""

import re
import shutil
import sys
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path

from tuneline.credentials import masked

MESSAGE = "tuneline: "
STARTED = "started"  # The first line of an attempt that runs a step.
_LONGEST_LINE = 1 << 16
_EXECUTOR_LINE = re.compile(
    r"\[KFP Executor .* INFO\]: (Looking for|Loading KFP|Got exec|Wrote exec|Did not write)"
)


@dataclass
class _Progress:
    offset: int = 0
    in_dump: bool = False  # Within the executor's print of all its inputs.
    tail: deque[str] = field(default_factory=lambda: deque(maxlen=20))


def raw_log(folder: Path, attempt: str) -> Path:
    return folder / "raw" / f"{attempt}.log"


class StepLogs:
    """Each attempt writes a raw log. Its lines go on to standard error and `logs/`, without credentials."""

    def __init__(self, folder: Path) -> None:
        self._raw, self._kept = folder / "raw", folder / "logs"
        self._raw.mkdir(parents=True)
        self._kept.mkdir()
        self._attempts: dict[str, _Progress] = {}

    def relay(self, final: bool = False) -> None:
        stats = {path: path.stat() for path in self._raw.glob("*.log")}
        for path in sorted(stats, key=lambda path: stats[path].st_mtime):
            step, read = path.stem.partition(".")[0], self._attempts.setdefault(path.stem, _Progress())
            if stats[path].st_size == read.offset:
                continue
            with path.open("rb") as file, (self._kept / f"{step}.log").open("a", encoding="utf-8") as kept:
                file.seek(read.offset)
                while data := file.readline(_LONGEST_LINE):
                    if not (final or data.endswith(b"\n") or len(data) == _LONGEST_LINE):
                        break
                    read.offset += len(data)
                    if (line := _cleaned(read, data)) is not None:
                        print(line, file=kept)
                        print(f"[{step}] {line}", file=sys.stderr)

    def close(self) -> None:
        self.relay(final=True)
        shutil.rmtree(self._raw)

    def failure(self, attempt: str) -> str | None:
        """Words that name the step and give its cause, if there was such an attempt."""
        if attempt not in self._attempts:
            return None
        step, cause = attempt.partition(".")[0], "\n".join(self._attempts[attempt].tail).removeprefix(MESSAGE)
        return f"at the step {step}: {cause or 'It printed nothing.'}\nIts log: {self._kept / step}.log"


def _cleaned(read: _Progress, data: bytes) -> str | None:
    line = masked(data.decode(errors="replace").rstrip())
    if read.in_dump or _EXECUTOR_LINE.match(line):
        read.in_dump = line != "}" if read.in_dump else line.endswith("Got executor_input:")
        return None
    if line.startswith(MESSAGE):  # The step says why it ends, and that is all that needs quoting.
        read.tail = deque(maxlen=200)
    if read.tail or line != STARTED:
        read.tail.append(line)
    return line
