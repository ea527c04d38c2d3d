"""Runs a program from the programs folder, with or without the recorder.

A workload takes the words `leak`, `graph` or `time`. It does its work, prints its own account as a line of
JSON, and holds its memory until its input is closed. It exits with NO_GPU if its framework finds no GPU.
"""

from __future__ import annotations

import importlib.util
import json
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from .isolation import ending, last_line
from .layout import PROGRAMS, VRAMTRACE
from .rows import Row, Status
from .trial import Json, Skip, Stop, Trial, Word, log_command

NO_GPU = 77


@dataclass(frozen=True)
class Workload:
    command: list[Word]
    source: Path
    # The sub-allocator that has its tensors, if they are not the driver's blocks.
    heap: str | None = None

    def line_of(self, mark: str) -> str:
        """The line whose comment is `site: MARK`, as FILE:LINE."""
        lines = enumerate(self.source.read_text().splitlines(), 1)
        return f"{self.source.name}:{next(number for number, line in lines if f'site: {mark}' in line)}"


def python_workload(package: str, script: str, heap: str | None = None) -> Workload:
    if importlib.util.find_spec(package) is None:
        raise Skip(f"{package} is not installed for {sys.executable}")
    return Workload([sys.executable, "-B", PROGRAMS / script], PROGRAMS / script, heap)


def run(
    trial: Trial,
    workload: Workload,
    words: list[str],
    recording: Path | None,
    while_paused: Callable[[Json], None] = lambda _account: None,
    flags: Sequence[str] = (),
) -> Json:
    """Gives the workload's account. If the workload fails, this ends the check."""
    program = [*workload.command, *words]
    command = [VRAMTRACE, "record", *flags, "-o", recording, "--", *program] if recording else program
    code, account = _attempt(command, while_paused)
    if code == 0:
        assert account, "the program printed no account"
        return account
    # Whether the recorder is to blame is the first question, and the machine may be gone by the time it is asked.
    plain_code = _attempt(program, lambda _account: None)[0] if recording else code
    if plain_code == 0:
        trial.add(Row(Status.FAILED, "the program", f"{ending(code)}, and ONLY WHEN RECORDED"))
        raise Stop
    reason = last_line(Path("log.txt"))
    if plain_code == NO_GPU:
        raise Skip(reason)
    trial.add(Row(Status.FAILED, "the program", f"{ending(plain_code)}, even unrecorded: {reason}"))
    raise Stop


def _attempt(command: list[Word], while_paused: Callable[[Json], None]) -> tuple[int, Json | None]:
    log_command(command)
    account = None
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, errors="replace") as process:
        assert process.stdin and process.stdout
        for line in process.stdout:
            print(line, end="", flush=True)
            if line.startswith('{"pid"'):
                account = json.loads(line)
                while_paused(account)
                process.stdin.close()
    return process.returncode, account
