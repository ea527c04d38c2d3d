"""Makes and frees tensors from 1,000 stacks of 30 Python frames, in random order: tensors.py [history]."""

import random
import sys
import time
from collections.abc import Callable

import torch

PAIRS = 200_000
GPU = torch.device("cuda", 0)


def empty() -> None:
    torch.empty(1000, device=GPU)


def caller_of(inner: Callable[[], None], line: int) -> Callable[[], None]:
    return eval(compile("\n" * line + "lambda: inner()", "<layer>", "eval"), {"inner": inner})


def stacks() -> list[Callable[[], None]]:
    """They differ in their three innermost callers, and are alike further out, as a model's layers are."""
    calls = [empty]
    for _ in range(3):
        calls = [caller_of(inner, line) for inner in calls for line in range(10)]
    return calls


def nanoseconds_for_each(calls: list[Callable[[], None]], depth: int) -> float:
    if depth:
        return nanoseconds_for_each(calls, depth - 1)
    started = time.thread_time_ns()
    for call in calls:
        call()
    return (time.thread_time_ns() - started) / len(calls)


if __name__ == "__main__":
    if sys.argv[1:] == ["history"]:
        torch.cuda.memory._record_memory_history(stacks="all", max_entries=100_000)
    order = random.Random(0).choices(stacks(), k=PAIRS)
    # The best of many short rounds, since what is added is small beside the machine's noise.
    rounds = [nanoseconds_for_each(order[start : start + PAIRS // 20], 24) for start in range(0, PAIRS, PAIRS // 20)]
    assert torch.cuda.memory_stats()["allocation.all.allocated"] == PAIRS
    print("ns:", min(rounds))
