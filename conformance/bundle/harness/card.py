"""Asks the driver and NVML directly, so that the answers owe nothing to vramtrace."""

from __future__ import annotations

import ctypes
import uuid
from dataclasses import dataclass

CAPABILITY_ATTRIBUTES = (75, 76)
SIMULATED_NAME = "Simulated GPU"
NOT_AVAILABLE = 2**64 - 1


class Unavailable(Exception):
    """A library is missing, or has refused a call."""


@dataclass(frozen=True)
class Card:
    name: str
    uuid: str
    capability: str
    cuda_version: str

    @property
    def is_simulated(self) -> bool:
        return self.name.startswith(SIMULATED_NAME)


class _Library:
    def __init__(self, file: str) -> None:
        try:
            self._library = ctypes.CDLL(file)
        except OSError as error:
            raise Unavailable(str(error)) from None

    def call(self, function: str, *arguments: object) -> None:
        if not hasattr(self._library, function):
            raise Unavailable(f"{function} is missing")
        if code := getattr(self._library, function)(*arguments):
            raise Unavailable(f"{function} gave error {code}")

    def number(self, function: str, *arguments: object) -> int:
        answer = ctypes.c_int()
        self.call(function, ctypes.byref(answer), *arguments)
        return answer.value


def first_card() -> Card:
    """CUDA's device 0. This makes no context."""
    cuda = _Library("libcuda.so.1")
    cuda.call("cuInit", 0)
    device, version = cuda.number("cuDeviceGet", 0), cuda.number("cuDriverGetVersion")
    name, identity = ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
    cuda.call("cuDeviceGetName", name, len(name), device)
    cuda.call("cuDeviceGetUuid_v2", identity, device)
    capability = [cuda.number("cuDeviceGetAttribute", attribute, device) for attribute in CAPABILITY_ATTRIBUTES]
    return Card(
        name=name.value.decode(),
        uuid=f"GPU-{uuid.UUID(bytes=identity.raw)}",
        capability="".join(map(str, capability)),
        cuda_version=f"{version // 1000}.{version % 1000 // 10}",
    )


class Memory(ctypes.Structure):
    """`nvmlMemory_t`."""

    _fields_ = [("total", ctypes.c_uint64), ("free", ctypes.c_uint64), ("used", ctypes.c_uint64)]

    def taken_bytes(self) -> int:
        """With what the driver reserves, as in the ledger."""
        return int(self.total - self.free)


class _Process(ctypes.Structure):
    """`nvmlProcessInfo_v2_t`."""

    _fields_ = [("pid", ctypes.c_uint), ("used", ctypes.c_uint64), ("instances", ctypes.c_uint * 2)]


class Nvml:
    def __init__(self, card: Card) -> None:
        self._nvml, self._device = _Library("libnvidia-ml.so.1"), ctypes.c_void_p()
        self._nvml.call("nvmlInit_v2")
        self._nvml.call("nvmlDeviceGetHandleByUUID", card.uuid.encode(), ctypes.byref(self._device))

    def driver_version(self) -> str:
        version = ctypes.create_string_buffer(80)
        self._nvml.call("nvmlSystemGetDriverVersion", version, len(version))
        return version.value.decode()

    def memory(self) -> Memory:
        memory = Memory()
        self._nvml.call("nvmlDeviceGetMemoryInfo", self._device, ctypes.byref(memory))
        return memory

    def process_bytes(self, pid: int) -> int:
        processes = (_Process * 1024)()
        count = ctypes.c_uint(len(processes))
        self._nvml.call("nvmlDeviceGetComputeRunningProcesses_v2", self._device, ctypes.byref(count), processes)
        for process in processes[: count.value]:
            if process.pid == pid and process.used not in (0, NOT_AVAILABLE):
                return int(process.used)
        raise Unavailable("NVML has no size for the process")
