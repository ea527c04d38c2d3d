"""`record --uses` has to see what cuBLAS and cuDNN do with a tensor, or its advice would free one too soon."""

from pathlib import Path

from harness.trial import Trial
from harness.workload import python_workload, run

LIBRARIES = ["cuBLAS in f32", "cuBLAS in bf16", "cuBLASLt with a bias", "cuBLAS in a batch", "cuDNN"]


def operands(trial: Trial) -> None:
    workload = python_workload("torch", "operands.py")
    run(trial, workload, [], Path("run.vram"), flags=["--uses"])
    tensors = next(heap for heap in trial.json("report", "run.vram")["sub_allocators"] if heap["name"] == "pytorch")
    advice = {f"{Path(saving['file']).name}:{saving['line']}": saving for saving in tensors["savings"]}
    withheld = ", ".join(blocks["reason"] for blocks in tensors["withheld"]) or str(tensors["no_savings_because"])
    for library in LIBRARIES:
        saving = advice.get(workload.line_of(library))
        if saving is None and "described" in withheld:
            trial.measure(library, "no advice, as some kernels take tensor maps")
        elif saving is None:
            trial.judge(library, False, f"no advice: {withheld}", "seen")
        else:
            # A stale address among a later kernel's arguments counts as a use.
            is_seen = saving["used_at"] is not None and saving["used_at"]["line"] > saving["line"]
            trial.judge(library, is_seen, "seen" if is_seen else saving["text"], "seen")


CHECKS = {"operands": operands}
