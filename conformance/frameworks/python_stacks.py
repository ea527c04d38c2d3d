"""Allocates from awkward places in Python: python_stacks.py SCENARIO.

Each allocation has a size of its own. truth.json has Python's own stack for each size, innermost first.
"""

import asyncio
import ctypes
import functools
import gc
import itertools
import json
import multiprocessing
import sys
import threading
import time

# The first releases the GIL for the call, and the second keeps it.
DRIVERS = [ctypes.CDLL("libcuda.so.1"), ctypes.PyDLL("libcuda.so.1")]
CONTEXT = ctypes.c_void_p()
SIZES = itertools.count(1)
TRUTH = {}


def start():
    assert DRIVERS[0].cuInit(0) == 0 and DRIVERS[0].cuDevicePrimaryCtxRetain(ctypes.byref(CONTEXT), 0) == 0


def own_stack():
    frame, stack = sys._getframe(1), []
    while frame:
        stack.append([frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name])
        frame = frame.f_back
    return stack


def allocate():
    size, block = next(SIZES), ctypes.c_uint64()
    driver = DRIVERS[size % 2]
    driver.cuCtxSetCurrent(CONTEXT)
    TRUTH[size], failure = own_stack(), driver.cuMemAlloc_v2(ctypes.byref(block), ctypes.c_size_t(size))  # site: call
    assert not failure


def recurse(depth):
    return recurse(depth - 1) if depth else allocate()


def generator():
    try:
        yield allocate()
        yield from (allocate() for _ in range(2))
    except KeyError:
        yield allocate()


async def coroutine():
    await asyncio.sleep(0)
    allocate()


async def gather():
    await asyncio.gather(coroutine(), coroutine())


class Größe:
    def __init__(self):
        allocate()

    def __del__(self):
        allocate()

    @property
    def 属性(self):
        return [
            allocate()
            for _ in range(2)
        ]


def everything():
    recurse(100)
    list(generator())
    thrown = generator()
    next(thrown)
    thrown.throw(KeyError())
    asyncio.run(gather())
    # Often enough for the interpreter to specialise these calls.
    for _ in range(70):
        Größe().属性
    cycle = Größe()
    cycle.own = cycle
    del cycle
    gc.collect()
    sorted([1], key=functools.partial(lambda _, __: allocate(), 0))
    # Nearly every one of these code objects gets the address of the one before it.
    for number in range(300):
        exec(compile("\n" * number + "allocate()", f"<generated 😀 {number % 7}>", "exec"))


def stacks():
    start()
    threads = [threading.Thread(target=everything) for _ in range(3)]
    for thread in threads:
        thread.start()
    everything()
    for thread in threads:
        thread.join()
    with open("truth.json", "w") as file:
        json.dump(TRUTH, file)


def daemons():
    """Python shuts down, and frees these threads' frames, while they are in the driver."""

    def churn(depth):
        if depth:
            return churn(depth - 1)
        DRIVERS[0].cuCtxSetCurrent(CONTEXT)
        in_c.churn(DRIVERS[0].cuMemAlloc_v2, DRIVERS[0].cuMemFree_v2)  # site: daemon

    start()
    in_c = ctypes.CDLL("./churn_in_c.so")
    for _ in range(3):
        threading.Thread(target=churn, args=[300], daemon=True).start()
    while ctypes.c_int.in_dll(in_c, "threads_churning").value < 3:
        time.sleep(0.01)


def worker():
    start()
    for _ in range(10):
        allocate()


def workers():
    processes = [multiprocessing.get_context(method).Process(target=worker) for method in ("fork", "forkserver", "spawn")]
    for process in processes:
        process.start()
        process.join()
        assert process.exitcode == 0


if __name__ == "__main__":
    globals()[sys.argv[1]]()
