"""A C program on the driver API. It comes built, so it runs on any machine."""

from harness.layout import BIN, PROGRAMS
from harness.loops import standard_checks
from harness.workload import Workload

CHECKS = standard_checks(lambda _trial: Workload([BIN / "driver-server"], PROGRAMS / "server.c"), overhead_rounds=2)
