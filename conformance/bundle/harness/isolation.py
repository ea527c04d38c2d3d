"""Runs a function in a process group of its own, so that its crash or hang ends nothing else."""

from __future__ import annotations

import contextlib
import faulthandler
import os
import pickle
import resource
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Generic, NoReturn, TypeVar

Message = TypeVar("Message")
# For Python to print its stacks, and for the driver to take back a dead process's memory.
GRACE_S = 2


@dataclass
class Outcome(Generic[Message]):
    messages: list[Message]
    # Why the function did not return, if it did not.
    problem: str | None
    timed_out: bool


def isolate(work: Callable[[Callable[[Message], None]], None], log: Path, limit_s: float) -> Outcome[Message]:
    """`work` gets a function that sends a message. Messages that were sent before a crash still arrive."""
    with tempfile.TemporaryFile(buffering=0) as mailbox:
        sys.stdout.flush()
        pid = os.fork()
        if pid == 0:
            _be_child(lambda: work(lambda message: pickle.dump(message, mailbox)), log)
        with contextlib.suppress(OSError):
            os.setpgid(pid, pid)
        code = None
        try:
            code = _wait(pid, limit_s)
        finally:
            _end_group(pid, is_running=code is None)
        messages: list[Message] = list(_read(mailbox))
    if code is None:
        return Outcome(messages, f"stopped after {limit_s:.0f} s", timed_out=True)
    return Outcome(messages, f"{ending(code)}: {last_line(log)}" if code else None, timed_out=False)


def ending(code: int) -> str:
    return f"exit status {code}" if code >= 0 else f"signal {-code}"


def last_line(log: Path) -> str:
    """The last thing that was printed, other than a command."""
    lines = log.read_text(errors="replace").splitlines()
    return next((line for line in reversed(lines) if line.strip() and not line.startswith("$ ")), "no message")


def _be_child(work: Callable[[], None], log: Path) -> NoReturn:
    code = 1
    try:
        os.setpgid(0, 0)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        output = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
        os.dup2(output, 1)
        os.dup2(output, 2)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        faulthandler.enable()
        os.environ["PYTHONFAULTHANDLER"] = "1"
        work()
        code = 0
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        os._exit(code)


def _wait(pid: int, limit_s: float) -> int | None:
    """It polls, because a process that is stuck in the driver outlasts even SIGKILL."""
    deadline = time.monotonic() + limit_s
    while True:
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            return os.waitstatus_to_exitcode(status)
        if time.monotonic() >= deadline:
            return None
        time.sleep(0.02)


def _end_group(pid: int, is_running: bool) -> None:
    with contextlib.suppress(ProcessLookupError):
        if is_running:
            # Each Python in the group then logs where it was.
            os.killpg(pid, signal.SIGABRT)
            time.sleep(GRACE_S)
        os.killpg(pid, signal.SIGKILL)
    if is_running:
        _wait(pid, GRACE_S)


def _read(mailbox: IO[bytes]) -> Iterator[Message]:
    mailbox.seek(0)
    with contextlib.suppress(EOFError, pickle.UnpicklingError):
        while True:
            yield pickle.load(mailbox)
