"""Prints what NVIDIA's own client reads from NVML for the first GPU."""
import json

import pynvml

pynvml.nvmlInit()
gpu = pynvml.nvmlDeviceGetHandleByIndex(0)
memory = pynvml.nvmlDeviceGetMemoryInfo(gpu, pynvml.nvmlMemory_v2)
print(json.dumps({
    "uuid": pynvml.nvmlDeviceGetUUID(gpu),
    "used_with_reserved": pynvml.nvmlDeviceGetMemoryInfo(gpu).used,
    "used": memory.used,
    "reserved": memory.reserved,
    "free": memory.free,
    "processes": {process.pid: process.usedGpuMemory for process in pynvml.nvmlDeviceGetComputeRunningProcesses(gpu)},
}))
