"""What the standard library can tell of the CPU; a worker's interpreter may have no psutil."""

import os
import platform
import re
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from accelmon.worker.backends.base import new_device
from accelmon.worker.ceiling import Hardware
from accelmon.workloads.bench import ComputeDevice
from accelmon.workloads.spec import Backend

THREAD_VARIABLES = (
    "OPENBLAS_NUM_THREADS",
    "OMP_NUM_THREADS",
    "POCL_MAX_PTHREAD_COUNT",
    "POCL_CPU_MAX_CU_COUNT",
)


def usable_cpus() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def limit_threads(cores: float) -> None:
    """Libraries size their pools by the CPUs they see, not by a cgroup's quota. Call before loading one."""
    threads = max(1, int(cores))
    if threads < usable_cpus():
        for variable in THREAD_VARIABLES:
            os.environ.setdefault(variable, os.environ.get("OMP_NUM_THREADS", str(threads)))


@cache
def _cpuinfo(field: str) -> str | None:
    with suppress(OSError), Path("/proc/cpuinfo").open(encoding="utf-8", errors="replace") as file:
        found = re.search(rf"^{field}\s*: (.+)", file.read(16384), re.MULTILINE)
        return found[1].strip() if found else None
    return None


def _name() -> str:
    if sys.platform == "darwin":
        command = ["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"]
        return subprocess.run(command, capture_output=True, encoding="utf-8").stdout.strip() or "CPU"
    return _cpuinfo("model name") or platform.processor() or "CPU"


def cpu_device(device_id: str, backend: Backend, precisions: list[str]) -> ComputeDevice:
    return new_device(device_id, backend, _name(), kind="cpu", memory_shared=True, precisions=precisions)


def cpu_hardware() -> Hardware | None:
    """Known only for x86 on Linux, where the CPU names its vector width and its clock."""
    flags, megahertz = _cpuinfo("flags"), _cpuinfo("cpu MHz")
    if not flags or not megahertz:
        return None
    clock_hz = float(megahertz) * 1e6
    with suppress(OSError, ValueError):
        clock_hz = int(Path("/sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq").read_bytes()) * 1e3
    # Two pipes multiply and add, and AMD's have two more that only add.
    lanes = 3 * (16 if "avx512f" in flags else 8)
    return Hardware(usable_cpus(), clock_hz, lanes)
