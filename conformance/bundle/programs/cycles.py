"""What the Python workloads share. harness/workload.py says how a workload talks to its check."""

from __future__ import annotations

import ctypes
import json
import os
import sys
import time
from collections.abc import Callable
from typing import Any, NoReturn

WORDS = sys.argv[1:]
CYCLES = 200
PR_SET_PTRACER = 0x59616D61
# Gives the sampler time for its readings, however fast the card is.
CYCLE_PAUSE_S = 0.01
# Each cycle makes a result of this many floats, which is one page of the card's memory.
RESULT_FLOATS = 1 << 19
RESULT_BYTES = 4 * RESULT_FLOATS
CAPTURE_S = 0.8
TIMING_S = 0.7
NO_GPU = 77

_capture_unix_s: list[float] = []


def no_gpu(reason: object) -> NoReturn:
    print("the framework finds no GPU:", " ".join(str(reason).split()), file=sys.stderr, flush=True)
    os._exit(NO_GPU)


def linger_in_capture() -> None:
    """Keeps a graph capture open until the sampler must have run."""
    _capture_unix_s.append(time.time())
    time.sleep(CAPTURE_S)
    _capture_unix_s.append(time.time())


def serve(
    version: str, cycle: Callable[[list[Any]], None], allocate: Callable[[], object], figures: Callable[[], dict[str, Any]]
) -> None:
    """`cycle` adds one result to the list, and waits for the GPU. `allocate` makes a small array."""
    kept: list[Any] = []

    def request() -> None:
        cycle(kept)
        if "leak" not in WORDS:
            kept.clear()

    if "attach" in WORDS:
        # Under Yama, this lets the check and its children trace this process without root.
        ctypes.CDLL(None).prctl(PR_SET_PTRACER, ctypes.c_ulong(os.getppid()), 0, 0, 0)
        for _ in range(CYCLES // 10):
            request()
        print(f"\n{json.dumps({'waits': os.getpid(), 'figures': figures()})}", flush=True)
        sys.stdin.readline()
    times_ns = {}
    if "time" in WORDS:
        times_ns = {"cycle": _mean_ns(request), "small array": _mean_ns(allocate)}
    else:
        for _ in range(CYCLES):
            request()
            time.sleep(CYCLE_PAUSE_S)
    account = {
        "pid": os.getpid(),
        "version": version,
        "leaked_bytes": len(kept) * RESULT_BYTES,
        "figures": figures(),
        "capture_unix_s": _capture_unix_s,
        "times_ns": times_ns,
    }
    print(f"\n{json.dumps(account)}", flush=True)
    sys.stdin.read()


def _mean_ns(work: Callable[[], object]) -> float:
    """The mean, because a median would hide the stalls that sampling causes."""
    for _ in range(20):
        work()
    count, started = 0, time.perf_counter()
    while (elapsed_s := time.perf_counter() - started) < TIMING_S:
        for _ in range(10):
            work()
        count += 10
    return elapsed_s * 1e9 / count
