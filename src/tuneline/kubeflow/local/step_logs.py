"""The logs of a local run's steps: shown as they grow, and quoted when one fails."""

import re
import shutil
import sys
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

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

    def take(self, line: str) -> bool:
        """Note a line, and say whether it is to be shown."""
        if self.in_dump or _EXECUTOR_LINE.match(line):
            self.in_dump = line != "}" if self.in_dump else line.endswith("Got executor_input:")
            return False
        if line.startswith(MESSAGE):  # The step says why it ends, and that is all that needs quoting.
            self.tail = deque(maxlen=200)
        if self.tail or line != STARTED:
            self.tail.append(line)
        return True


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
                while read.offset < stats[path].st_size and (block := _block(file, read.offset, final)):
                    read.offset += len(block)
                    # Masking costs most for each call, and a step may print millions of lines.
                    text = masked(block.decode(errors="replace")).removesuffix("\n")
                    lines = [line for line in map(str.rstrip, text.split("\n")) if read.take(line)]
                    kept.write("".join(f"{line}\n" for line in lines))
                    sys.stderr.write("".join(f"[{step}] {line}\n" for line in lines))

    def close(self) -> None:
        self.relay(final=True)
        shutil.rmtree(self._raw)

    def failure(self, attempt: str) -> str | None:
        """Words that name the step and give its cause, if there was such an attempt."""
        if attempt not in self._attempts:
            return None
        step, lines = attempt.partition(".")[0], self._attempts[attempt].tail
        cause = "\n".join(lines).removeprefix(MESSAGE)
        if len(lines) > 1 and not lines[0].startswith(MESSAGE):  # Its first line is seldom the cause.
            cause = f"Its last lines were:\n{cause}"
        return f"at the step {step}: {cause or 'It printed nothing.'}\nIts log: {self._kept / step}.log"


def _block(file: BinaryIO, offset: int, final: bool) -> bytes:
    """The next whole lines. A part of one counts only if it is very long, or the last."""
    file.seek(offset)
    data = file.read(_LONGEST_LINE)
    return data[: data.rfind(b"\n") + 1] or (data if final or len(data) == _LONGEST_LINE else b"")
