"""Prints the live blocks and the segments of a PyTorch snapshot: segments.py FILE."""

import json
import pickle
import sys
from collections.abc import Iterator


def live_blocks(segment: dict) -> Iterator[list[int]]:
    address = segment["address"]
    for block in segment["blocks"]:
        if block["state"] == "active_allocated":
            yield [address, block["size"], block["requested_size"], segment["stream"]]
        address += block["size"]


def summarise(segments: list[dict]) -> dict[str, list[list[int]]]:
    return {
        "blocks": sorted(block for segment in segments for block in live_blocks(segment)),
        "segments": sorted([segment["device"], segment["address"], segment["total_size"]] for segment in segments),
    }


if __name__ == "__main__":
    with open(sys.argv[1], "rb") as file:
        print(json.dumps(summarise(pickle.load(file)["segments"])))
