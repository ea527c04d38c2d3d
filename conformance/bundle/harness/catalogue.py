"""Finds the checks. Each file in the checks folder has a dictionary CHECKS, of functions by name."""

from __future__ import annotations

import runpy
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from .layout import CHECKS
from .trial import Trial


class NoSuchCheck(Exception):
    pass


@dataclass(frozen=True)
class Check:
    # The name of its file.
    group: str
    name: str
    # Its place in that file.
    rank: int
    function: Callable[[Trial], None]


def load() -> list[Check]:
    """A file that does not load gives one check, which fails with the reason."""
    checks = []
    for file in sorted(CHECKS.glob("*.py")):
        group = file.stem
        try:
            functions = runpy.run_path(str(file))["CHECKS"].items()
            checks += [Check(group, f"{group}.{name}", rank, function) for rank, (name, function) in enumerate(functions)]
        except (Exception, SystemExit) as error:
            checks.append(Check(group, group, 0, partial(_raise, error)))
    return checks


def select(checks: list[Check], names: list[str]) -> list[Check]:
    for name in names:
        if not any(name in (check.group, check.name) for check in checks):
            raise NoSuchCheck(f"there is no check called {name}. There are: {', '.join(check.name for check in checks)}")
    return [check for check in checks if not names or check.group in names or check.name in names]


def _raise(error: BaseException, _trial: Trial) -> None:
    raise error
