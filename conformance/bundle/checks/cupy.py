"""CuPy, whose arrays vramtrace sees only with the pool turned off."""

from harness.loops import cached_checks, standard_checks
from harness.trial import Trial
from harness.workload import Workload, python_workload


def find(_trial: Trial) -> Workload:
    return python_workload("cupy", "cupy_loop.py")


CHECKS = standard_checks(find) | cached_checks(find)
