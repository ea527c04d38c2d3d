"""Writes a snapshot of some megabytes, shared as PyTorch's are: frames by value, and lists of them by capture."""

import json
import pickle
import random
import sys

BYTES_PER_ENTRY = 228
BASE = 0x7F0000000000
SLOT = 1 << 24
SLOTS = 400

random.seed(1)
frames = [{"name": f"forward_{n}", "filename": f"/srv/job/model_{n % 40}.py", "line": n} for n in range(1, 700)]
stacks = [random.sample(frames, random.randint(30, 70)) for _ in range(500)]
trace, live = [], {}
level = peak = allocations = 0


def add(action, address, size, stack):
    time = 1_760_000_000_000_000 + 7 * len(trace)
    trace.append({"action": action, "addr": address, "size": size, "stream": 0, "time_us": time, "compile_context": "N/A", "frames": stack})


add("segment_alloc", BASE, SLOT * SLOTS, [])
while len(trace) * BYTES_PER_ENTRY < int(sys.argv[2]) * 1_000_000:
    address, stack = BASE + SLOT * random.randrange(SLOTS), list(random.choice(stacks))
    if address in live:
        size, _ = live.pop(address)
        level -= size
        add("free_requested", address, size, stack)
        add("free_completed", address, size, stack)
    else:
        size = 512 * random.randint(1, SLOT // 512)
        live[address] = size, stack
        level, allocations = level + size, allocations + 1
        peak = max(peak, level)
        add("alloc", address, size, stack)

blocks = []
for address in range(BASE, BASE + SLOT * SLOTS, SLOT):
    size, stack = live.get(address, (0, []))
    blocks.append({"address": address, "size": SLOT, "requested_size": size, "state": "active_allocated" if size else "inactive", "frames": stack})
with open(sys.argv[1], "wb") as file:
    pickle.dump({"segments": [{"device": 0, "address": BASE, "total_size": SLOT * SLOTS, "blocks": blocks}], "device_traces": [trace]}, file, 4)
print(json.dumps({"entries": len(trace), "allocations": allocations, "peak_bytes": peak}))
