"""What a check is given: the card, a folder, ways to run commands, and ways to add rows to the table."""

from __future__ import annotations

import json
import shlex
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Union

from .card import Card
from .layout import VRAMTRACE
from .rows import MIB, Row, Status, mebibytes

Word = Union[str, Path]
Json = dict[str, Any]
# Two pages, as in the self-test.
NVML_TOLERANCE_BYTES = 4 * MIB


class Skip(Exception):
    """Ends a check, and says what the machine lacks."""


class Stop(Exception):
    """Ends a check whose failure is in the table already."""


def log_command(words: Sequence[Word]) -> None:
    print("$", shlex.join(map(str, words)), flush=True)


@dataclass(frozen=True)
class Trial:
    """The check runs in a folder of its own. What it leaves there or prints goes into the archive."""

    card: Card
    # For what several checks share, and what is not worth keeping.
    scratch: Path
    add: Callable[[Row], None]

    def run(self, *words: Word) -> subprocess.CompletedProcess[str]:
        log_command(words)
        return subprocess.run(words, stdout=subprocess.PIPE, text=True, errors="replace", check=False)

    def text(self, *arguments: Word) -> int:
        """Logs what a command of vramtrace's prints, and gives its exit status."""
        done = self.run(VRAMTRACE, *arguments)
        print(done.stdout, flush=True)
        return done.returncode

    def json(self, command: str, *arguments: Word) -> Json:
        """What a command of vramtrace's prints with --json. It is kept as COMMAND.json."""
        done = self.run(VRAMTRACE, command, *arguments, "--json")
        if not done.stdout:
            self.add(Row(Status.FAILED, f"vramtrace {command}", f"exit status {done.returncode}, and no output"))
            raise Stop
        Path(f"{command}.json").write_text(done.stdout)
        answer: Json = json.loads(done.stdout)
        # The demo, for one, falls back to the simulator.
        if (source := answer.get("source")) and (source == "simulator") != self.card.is_simulated:
            self.add(Row(Status.FAILED, "source of the figures", source, self.card.name))
            raise Stop
        return answer

    def judge(self, subject: str, holds: bool, found: str, expected: str) -> None:
        self.add(Row(Status.PASSED if holds else Status.FAILED, subject, found, "" if found == expected else expected))

    def equal(self, subject: str, found: object, expected: object) -> None:
        self.judge(subject, found is not None and found == expected, _spell(found), _spell(expected))

    def between(self, subject: str, found_bytes: int | None, least_bytes: float, most_bytes: float) -> None:
        holds = found_bytes is not None and least_bytes <= found_bytes <= most_bytes
        found = "unknown" if found_bytes is None else mebibytes(found_bytes)
        self.judge(subject, holds, found, f"{least_bytes / MIB:,.1f} to {mebibytes(most_bytes)}")

    def near(self, subject: str, found_bytes: int | None, nvml_bytes: int) -> None:
        self.between(subject, found_bytes, nvml_bytes - NVML_TOLERANCE_BYTES, nvml_bytes + NVML_TOLERANCE_BYTES)

    def measure(self, subject: str, found: str) -> None:
        self.add(Row(Status.MEASURED, subject, found))

    def skip(self, subject: str, reason: str) -> None:
        """Skips one row. To skip the rest of the check, raise `Skip`."""
        self.add(Row(Status.SKIPPED, subject, reason))


def _spell(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_spell, value)) or "none"
    return "unknown" if value is None else f"{value:,}" if isinstance(value, int) else str(value)
