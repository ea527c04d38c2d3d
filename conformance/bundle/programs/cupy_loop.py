"""Sums arrays, or with `graph` replays a graph that does. CuPy's pool is off unless the word `cache` is given."""

from collections.abc import Callable
from typing import Any

import cupy
from cycles import CYCLES, RESULT_BYTES, RESULT_FLOATS, WORDS, linger_in_capture, no_gpu, serve


def replaying(stream: cupy.cuda.Stream, weights: cupy.ndarray, state: cupy.ndarray) -> Callable[[], cupy.ndarray]:
    # A capture allows no cudaMalloc, so the sum goes into an array that exists. The first call compiles its kernel.
    cupy.add(weights, weights, out=state)
    stream.synchronize()
    stream.begin_capture(cupy.cuda.runtime.streamCaptureModeGlobal)
    cupy.add(weights, weights, out=state)
    linger_in_capture()
    graph = stream.end_capture()

    def step() -> cupy.ndarray:
        graph.launch(stream)
        return state

    return step


def main() -> None:
    try:
        cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        no_gpu(error)
    if "cache" not in WORDS:
        cupy.cuda.set_allocator(None)
    stream = cupy.cuda.Stream(non_blocking=True)
    stream.use()
    weights, state = (cupy.zeros(RESULT_FLOATS, dtype=cupy.float32) for _ in range(2))
    step = replaying(stream, weights, state) if "graph" in WORDS else lambda: state + weights

    def cycle(kept: list[Any]) -> None:
        output = step()
        kept.append(output + weights)  # site: leak
        stream.synchronize()

    def figures() -> dict[str, Any]:
        if "cache" in WORDS:
            return {"driver": {"live_bytes": cupy.get_default_memory_pool().total_bytes()}}
        # Without its pool CuPy counts nothing, so these are the arrays that the program knows it has.
        return {"driver": {"live_bytes": weights.nbytes + state.nbytes + ("leak" in WORDS) * CYCLES * RESULT_BYTES}}

    serve(f"CuPy {cupy.__version__}", cycle, lambda: cupy.empty(256, dtype=cupy.float32), figures)


main()
