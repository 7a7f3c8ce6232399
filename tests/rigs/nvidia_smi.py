"""A stand-in nvidia-smi, as old as to lack instant power, that reads the simulated NVML library."""

import argparse
import ctypes
import signal
import sys
import time

import pynvml as nvml

MIB = 2**20
FIELDS = {
    "index": nvml.nvmlDeviceGetIndex,
    "count": lambda card: nvml.nvmlDeviceGetCount(),
    "name": nvml.nvmlDeviceGetName,
    "uuid": nvml.nvmlDeviceGetUUID,
    "pci.bus_id": lambda card: nvml.nvmlDeviceGetPciInfo(card).busId,
    "driver_version": lambda card: nvml.nvmlSystemGetDriverVersion(),
    "utilization.gpu": lambda card: nvml.nvmlDeviceGetUtilizationRates(card).gpu,
    "utilization.memory": lambda card: nvml.nvmlDeviceGetUtilizationRates(card).memory,
    "memory.used": lambda card: nvml.nvmlDeviceGetMemoryInfo(card, nvml.nvmlMemory_v2).used // MIB,
    "memory.total": lambda card: nvml.nvmlDeviceGetMemoryInfo(card, nvml.nvmlMemory_v2).total // MIB,
    "temperature.gpu": lambda card: nvml.nvmlDeviceGetTemperature(card, 0),
    "power.draw": lambda card: f"{nvml.nvmlDeviceGetPowerUsage(card) / 1000:.2f}",
    "enforced.power.limit": lambda card: f"{nvml.nvmlDeviceGetEnforcedPowerLimit(card) / 1000:.2f}",
    "clocks.current.graphics": lambda card: nvml.nvmlDeviceGetClockInfo(card, 0),
    "fan.speed": nvml.nvmlDeviceGetFanSpeed,
    "clocks_throttle_reasons.active": lambda card: (
        f"{nvml.nvmlDeviceGetCurrentClocksThrottleReasons(card):#018x}"
    ),
}


def cell(field, card):
    try:
        return str(FIELDS[field](card))
    except nvml.NVMLError:
        return "[N/A]"


def cards(selection):
    for index in range(nvml.nvmlDeviceGetCount()):
        pci = f"0000:{0x10 + index:02x}:00.0"
        if selection is None or pci in selection.split(","):
            try:
                yield nvml.nvmlDeviceGetHandleByIndex(index)
            except nvml.NVMLError:
                print(f"Unable to determine the device handle for GPU{pci}: Unknown Error", flush=True)


def main():
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--help-query-gpu", action="store_true")
    for option in ("--query-gpu", "--query-compute-apps", "--format", "--id", "-lms"):
        parser.add_argument(option)
    options = parser.parse_args()
    if options.help_query_gpu:
        return print("\n\n".join(f'"{field}"\nWhat it means.' for field in FIELDS))
    if ctypes.CDLL("libnvidia-ml.so.1").nvmlInitWithFlags(2) == nvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH:
        print("Failed to initialize NVML: Driver/library version mismatch")
        return 18
    nvml.nvmlInitWithFlags(2)
    if options.query_compute_apps:
        for card in cards(options.id):
            for process in nvml.nvmlDeviceGetComputeRunningProcesses(card):
                print(f"{cell('uuid', card)}, {process.pid}, {process.usedGpuMemory // MIB}")
        return 0
    while True:
        for card in cards(options.id):
            print(", ".join(cell(field, card) for field in options.query_gpu.split(",")), flush=True)
        if not options.lms:
            return 0
        time.sleep(int(options.lms) / 1000)


if __name__ == "__main__":
    sys.exit(main())
