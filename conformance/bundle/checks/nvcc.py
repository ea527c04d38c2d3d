"""The same C program on the CUDA runtime, as this machine's nvcc builds it."""

import os
import shutil
from pathlib import Path

from harness.isolation import last_line
from harness.layout import PROGRAMS
from harness.loops import standard_checks
from harness.rows import Row, Status
from harness.trial import Skip, Stop, Trial
from harness.workload import Workload

SOURCE = PROGRAMS / "server.c"


def find(trial: Trial) -> Workload:
    program = trial.scratch / "runtime-server"
    if not program.exists():
        build(trial, program)
    return Workload([program], SOURCE)


def build(trial: Trial, program: Path) -> None:
    toolkit = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    nvcc = shutil.which("nvcc") or shutil.which("nvcc", path=f"{toolkit}/bin")
    if not nvcc:
        raise Skip("nvcc is not installed")
    # nvcc's default is the static runtime, which cannot run on the simulator.
    runtime = "shared" if trial.card.is_simulated else "static"
    # A driver cannot compile a newer toolkit's PTX, and an older toolkit does not know the card.
    is_known = f"sm_{trial.card.capability}" in trial.run(nvcc, "--list-gpu-code").stdout.split()
    target = [f"-arch=sm_{trial.card.capability}"] if is_known else []
    if trial.run(nvcc, "-x", "cu", "-O1", "-g", "-cudart", runtime, *target, SOURCE, "-o", program).returncode:
        trial.add(Row(Status.FAILED, "the build", last_line(Path("log.txt"))))
        raise Stop


CHECKS = standard_checks(find, overhead_rounds=2)
