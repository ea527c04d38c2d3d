"""Gives tensors to NVIDIA's libraries, and keeps them through a peak. Each is made on the line before its last use."""

import json
import os

import torch
from cycles import no_gpu
from torch.nn import functional

SIDE = 1024


def ones(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.ones(shape, dtype=dtype, device="cuda")


def main() -> None:
    if not torch.cuda.is_available():
        no_gpu(f"PyTorch {torch.__version__}")
    half, others = torch.bfloat16, []
    others += [ones(SIDE, SIDE), ones(SIDE, SIDE, dtype=half), ones(SIDE, dtype=half), ones(4, SIDE, SIDE, dtype=half)]
    others += [ones(16, 16, 3, 3)]
    # Each library sets itself up, which is no part of what is checked.
    functional.conv2d(ones(1, 16, 8, 8), others[4])
    functional.linear(others[1], others[1], others[2])

    single = ones(SIDE, SIDE)  # site: cuBLAS in f32
    torch.mm(single, others[0])
    short = ones(SIDE, SIDE, dtype=half)  # site: cuBLAS in bf16
    torch.mm(others[1], short)
    weights = ones(SIDE, SIDE, dtype=half)  # site: cuBLASLt with a bias
    functional.linear(others[1], weights, others[2])
    batch = ones(4, SIDE, SIDE, dtype=half)  # site: cuBLAS in a batch
    torch.bmm(others[3], batch)
    image = ones(1, 16, 256, 256)  # site: cuDNN
    functional.conv2d(image, others[4])

    ones(256 << 20, dtype=torch.uint8)
    torch.cuda.synchronize()
    print(json.dumps({"pid": os.getpid()}), flush=True)


main()
