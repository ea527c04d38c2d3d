"""Attaches to a PyTorch loop that has leaked for a while. The self-test does the same to the driver alone."""

import json
import subprocess

from harness.layout import VRAMTRACE
from harness.loops import RECORDING, heap_of, judge_leak
from harness.trial import Json, Skip, Stop, Trial, log_command
from harness.workload import NO_GPU, python_workload


def pytorch(trial: Trial) -> None:
    workload = python_workload("torch", "pytorch_loop.py", heap="pytorch")
    command = [*workload.command, "attach", "leak"]
    log_command(command)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, errors="replace") as server:
        assert server.stdin
        before = _next_account(trial, server)
        with subprocess.Popen([VRAMTRACE, "attach", str(server.pid), "-o", RECORDING], stderr=subprocess.PIPE, text=True) as attach:
            assert attach.stderr
            first = attach.stderr.readline().strip()
            has_begun = "attached to process" in first
            trial.judge("attach", has_begun, "attached" if has_begun else first, "attached")
            if not has_begun:
                server.kill()
                raise Stop
            print(file=server.stdin, flush=True)
            after = _next_account(trial, server)
            attach.terminate()
            print(attach.stderr.read(), flush=True)
    trial.equal("exit status of attach and the program", [attach.returncode, server.returncode], [0, 0])
    trial.text("report", RECORDING)
    heap = heap_of(trial, trial.json("report", RECORDING), workload.heap)
    since = {name: after["figures"]["pytorch"][name] - before["figures"]["pytorch"][name] for name in ["allocations", "live_bytes"]}
    trial.equal("own count since the attach", [heap[name] for name in since], list(since.values()))
    judge_leak(trial, heap, workload.line_of("leak"), since["live_bytes"])


def _next_account(trial: Trial, server: "subprocess.Popen[str]") -> Json:
    assert server.stdout
    for line in server.stdout:
        if line.startswith('{"'):
            account: Json = json.loads(line)
            return account
    if server.wait() == NO_GPU:
        raise Skip("PyTorch finds no GPU")
    trial.equal("the program's exit status", server.returncode, 0)
    raise Stop


CHECKS = {"pytorch": pytorch}
