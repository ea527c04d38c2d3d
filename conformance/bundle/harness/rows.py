"""What a check found."""

from dataclasses import dataclass
from enum import Enum

MIB = 1 << 20


class Status(Enum):
    PASSED = "passed"
    FAILED = "FAILED"
    # It should have had an answer, and has none.
    UNDECIDED = "UNDECIDED"
    # The machine lacks something that it needs.
    SKIPPED = "skipped"
    # A figure that has no right value.
    MEASURED = "measured"


@dataclass(frozen=True)
class Row:
    status: Status
    subject: str
    found: str
    expected: str = ""


def mebibytes(size_bytes: float) -> str:
    return f"{size_bytes / MIB:,.1f} MiB"


def ratio(recorded_ns: float, unrecorded_ns: float) -> str:
    return f"{recorded_ns / unrecorded_ns:.2f} times ({unrecorded_ns:,.0f} ns unrecorded)"
