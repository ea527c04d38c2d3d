"""Prints what NVIDIA's own client reads of every GPU, under the names of `vramtrace gpus --json`."""
import json

import pynvml as n


def read(gpu):
    memory, busy = n.nvmlDeviceGetMemoryInfo(gpu, n.nvmlMemory_v2), n.nvmlDeviceGetUtilizationRates(gpu)
    return {
        "uuid": n.nvmlDeviceGetUUID(gpu),
        "name": n.nvmlDeviceGetName(gpu),
        "bus_id": n.nvmlDeviceGetPciInfo(gpu).busId,
        "used_bytes": memory.used,
        "reserved_bytes": memory.reserved,
        "free_bytes": memory.free,
        "total_bytes": memory.total,
        "utilisation_percent": busy.gpu,
        "memory_utilisation_percent": busy.memory,
        "temperature_celsius": n.nvmlDeviceGetTemperature(gpu, n.NVML_TEMPERATURE_GPU),
        "fan_percent": n.nvmlDeviceGetFanSpeed(gpu),
        "power_watts": n.nvmlDeviceGetPowerUsage(gpu) / 1000,
        "power_cap_watts": n.nvmlDeviceGetEnforcedPowerLimit(gpu) / 1000,
        "performance_state": n.nvmlDeviceGetPerformanceState(gpu),
        "sm_clock_mhz": n.nvmlDeviceGetClockInfo(gpu, n.NVML_CLOCK_SM),
        "memory_clock_mhz": n.nvmlDeviceGetClockInfo(gpu, n.NVML_CLOCK_MEM),
        "throttle_reasons": ["power_cap"] * (n.nvmlDeviceGetCurrentClocksEventReasons(gpu) == n.nvmlClocksEventReasonSwPowerCap),
        "ecc_corrected_errors": n.nvmlDeviceGetTotalEccErrors(gpu, n.NVML_MEMORY_ERROR_TYPE_CORRECTED, n.NVML_VOLATILE_ECC),
        "ecc_uncorrected_errors": n.nvmlDeviceGetTotalEccErrors(gpu, n.NVML_MEMORY_ERROR_TYPE_UNCORRECTED, n.NVML_VOLATILE_ECC),
        "pcie_generation": n.nvmlDeviceGetCurrPcieLinkGeneration(gpu),
        "pcie_width": n.nvmlDeviceGetCurrPcieLinkWidth(gpu),
        "pcie_tx_kilobytes_per_second": n.nvmlDeviceGetPcieThroughput(gpu, n.NVML_PCIE_UTIL_TX_BYTES),
        "pcie_rx_kilobytes_per_second": n.nvmlDeviceGetPcieThroughput(gpu, n.NVML_PCIE_UTIL_RX_BYTES),
    }


n.nvmlInit()
print(json.dumps([read(n.nvmlDeviceGetHandleByIndex(index)) for index in range(n.nvmlDeviceGetCount())]))
