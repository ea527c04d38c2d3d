"""Trains a small network, or with `graph` replays its forward pass. `expandable` turns on expandable segments."""

import os
from collections.abc import Callable
from typing import Any

from cycles import RESULT_FLOATS, WORDS, linger_in_capture, no_gpu, serve

# The machine's own settings could turn the cache off.
for variable in ("PYTORCH_ALLOC_CONF", "PYTORCH_NO_CUDA_MEMORY_CACHING"):
    os.environ.pop(variable, None)
os.environ["PYTORCH_CUDA_ALLOC_CONF"] = f"expandable_segments:{'expandable' in WORDS}"

import torch

WIDTH = 1024
# What cuBLAS and the like may take from the driver themselves.
MAX_LIBRARY_BYTES = 256 << 20


def training(model: torch.nn.Module, batch: torch.Tensor) -> Callable[[], torch.Tensor]:
    optimiser = torch.optim.AdamW(model.parameters())

    def step() -> torch.Tensor:
        output: torch.Tensor = model(batch)
        output.pow(2).mean().backward()
        optimiser.step()
        optimiser.zero_grad()
        return output.detach()

    return step


@torch.no_grad()
def replaying(model: torch.nn.Module, batch: torch.Tensor) -> Callable[[], torch.Tensor]:
    # cuBLAS cannot set itself up during a capture.
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        model(batch)
    with torch.cuda.graph(graph, stream=stream):
        output: torch.Tensor = model(batch)
        linger_in_capture()

    def step() -> torch.Tensor:
        graph.replay()
        return output

    return step


def figures() -> dict[str, Any]:
    own = torch.cuda.memory_stats()
    reserved = own["reserved_bytes.all.current"]
    return {
        "pytorch": {
            "allocations": own["allocation.all.allocated"],
            "peak_bytes": own["requested_bytes.all.peak"],
            "live_bytes": own["requested_bytes.all.current"],
        },
        "driver": {"live_bytes": [reserved, reserved + MAX_LIBRARY_BYTES]},
    }


def main() -> None:
    if not torch.cuda.is_available():
        no_gpu(f"PyTorch {torch.__version__}")
    layers = torch.nn.Linear(WIDTH, 3000), torch.nn.ReLU(), torch.nn.Linear(3000, WIDTH)
    model = torch.nn.Sequential(*layers).cuda()
    batch = torch.ones(RESULT_FLOATS // WIDTH, WIDTH, device="cuda")
    step = (replaying if "graph" in WORDS else training)(model, batch)

    def cycle(kept: list[Any]) -> None:
        output = step()
        kept.append(output * 2)  # site: leak
        torch.cuda.synchronize()

    serve(f"PyTorch {torch.__version__}", cycle, lambda: torch.empty(256, device="cuda"), figures)


main()
