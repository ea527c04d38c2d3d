"""PyTorch, whose tensors vramtrace sees inside the cache."""

from functools import partial

from harness.loops import LEAK, loop, standard_checks
from harness.trial import Trial
from harness.workload import Workload, python_workload


def find(_trial: Trial) -> Workload:
    return python_workload("torch", "pytorch_loop.py", heap="pytorch")


CHECKS = standard_checks(find) | {"expandable-leak": partial(loop, find, ["expandable", "leak"], LEAK)}
