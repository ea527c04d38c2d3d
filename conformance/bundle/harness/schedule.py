"""Runs the checks one at a time, as each needs the card to itself, and keeps to the time limits."""

from __future__ import annotations

import os
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

from .card import Card, Nvml, Unavailable, first_card
from .catalogue import Check
from .isolation import Outcome, isolate, last_line
from .results import Results
from .rows import Row, Status
from .trial import Skip, Stop, Trial

WHOLE_CHECK = "the check"


def run(checks: list[Check], results: Results, work: Path, limit_s: float, check_limit_s: float) -> None:
    deadline = time.monotonic() + limit_s
    log = _folder(work, "card") / "log.txt"
    found = isolate(_find_card, log, min(limit_s, check_limit_s))
    results.archive(log.parent)
    if not found.messages:
        reason = f"no GPU: {found.problem or last_line(log)}"
        for check in checks:
            results.add(check.name, [Row(Status.SKIPPED, WHOLE_CHECK, reason)])
        return
    card, driver_version = found.messages[-1]
    results.name_card(card, driver_version)

    scratch, waiting = _folder(work, "scratch"), list(checks)
    hangs: Counter[str] = Counter()
    while waiting and (left_s := deadline - time.monotonic()) > 0:
        # Files take turns, and one that has hung goes last. So one bad framework cannot use up the others' time.
        check = min(waiting, key=lambda check: (hangs[check.group], check.rank))
        waiting.remove(check)
        folder, started = _folder(work, check.name), time.monotonic()
        try:
            outcome = isolate(partial(_try, check, card, folder, scratch), folder / "log.txt", min(check_limit_s, left_s))
        finally:
            results.archive(folder)
        hangs[check.group] += outcome.timed_out
        rows = _rows(outcome, was_cut_short=left_s < check_limit_s)
        results.add(check.name, rows)
        statuses = Counter(row.status.value for row in rows)
        summary = ", ".join(f"{count} {status}" for status, count in statuses.items())
        print(f"{time.monotonic() - started:5.1f} s  {check.name}: {summary}", flush=True)


def _folder(work: Path, name: str) -> Path:
    (work / name).mkdir()
    return work / name


def _find_card(send: Callable[[tuple[Card, str]], None]) -> None:
    try:
        card = first_card()
        # Sent at once, in case NVML hangs.
        send((card, "unknown"))
        send((card, Nvml(card).driver_version()))
    except Unavailable as reason:
        print(reason)


def _try(check: Check, card: Card, folder: Path, scratch: Path, add: Callable[[Row], None]) -> None:
    os.chdir(folder)
    try:
        check.function(Trial(card, scratch, add))
    except (Skip, Unavailable) as reason:
        add(Row(Status.SKIPPED, WHOLE_CHECK, str(reason)))
    except Stop:
        pass


def _rows(outcome: Outcome[Row], was_cut_short: bool) -> list[Row]:
    if outcome.timed_out and was_cut_short:
        return [*outcome.messages, Row(Status.UNDECIDED, WHOLE_CHECK, "the run's time was up before it ended")]
    if outcome.problem:
        return [*outcome.messages, Row(Status.FAILED, WHOLE_CHECK, outcome.problem)]
    return outcome.messages or [Row(Status.FAILED, WHOLE_CHECK, "it compared nothing")]
