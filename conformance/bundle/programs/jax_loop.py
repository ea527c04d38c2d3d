"""Calls two compiled functions, which with `graph` XLA runs as graphs. Its cache is off unless the word `cache` is given."""

import os
from typing import Any

from cycles import RESULT_FLOATS, WORDS, no_gpu, serve

os.environ["XLA_PYTHON_CLIENT_ALLOCATOR"] = "bfc" if "cache" in WORDS else "platform"
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
# By default XLA makes a graph of any five kernels in a row.
graphs = "--xla_gpu_graph_min_graph_size=1" if "graph" in WORDS else "--xla_gpu_enable_command_buffer="
os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} {graphs}".strip()

import jax

# What XLA may hold beside the arrays, such as constants.
MAX_RUNTIME_BYTES = 16 << 20


def main() -> None:
    try:
        device = jax.devices("cuda")[0]
    except RuntimeError as error:
        no_gpu(error)
    weights, small = jax.numpy.ones(RESULT_FLOATS), jax.numpy.ones(256)
    step = jax.jit(lambda values: values - values.mean())
    double = jax.jit(lambda values: values * 2)

    def cycle(kept: list[Any]) -> None:
        output = step(weights)
        kept.append(double(output))  # site: leak
        kept[-1].block_until_ready()

    def figures() -> dict[str, Any]:
        if "cache" in WORDS:
            own_bytes = device.memory_stats()["pool_bytes"]
        else:
            own_bytes = sum(array.nbytes for array in jax.live_arrays("cuda"))
        return {"driver": {"live_bytes": [own_bytes, own_bytes + MAX_RUNTIME_BYTES]}}

    serve(f"JAX {jax.__version__}", cycle, lambda: double(small).block_until_ready(), figures)


main()
