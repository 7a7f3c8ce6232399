"""What this machine gives this process, within its CPU affinity and its cgroup's limits.

The sampler starts by this, so what Linux can do without, psutil above all, is imported where it is needed.
"""

import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from accelmon.telemetry.sysfs import read_bytes, read_int, read_table, read_text

_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")
_MEMINFO = "/proc/meminfo"


def _cgroup_folders(controller: str) -> list[Path]:
    """Our group and all above it, as each one's limit binds us. Version 1's where it has the controller."""
    groups: dict[str, str] = {}
    for line in (read_text(_MEMBERSHIP) or "").splitlines():
        controllers, _, group = line.partition(":")[2].partition(":")
        groups |= dict.fromkeys(controllers.split(","), group)
    mount = controller if controller in groups else ""
    if mount not in groups:
        return []
    own = Path(groups[mount].lstrip("/"))
    return [_CGROUPS / mount / folder for folder in (own, *own.parents)]


def _quota(folder: Path) -> float | None:
    words = (read_text(folder / "cpu.max") or "").split()
    if len(words) == 2:
        return int(words[0]) / int(words[1]) if words[0].isdigit() else None
    quota, period = read_int(folder / "cpu.cfs_quota_us"), read_int(folder / "cpu.cfs_period_us")
    return quota / period if quota and period and quota > 0 else None


def cpu_quota() -> tuple[float, Path] | None:
    """The tightest quota in cores, and the cgroup that sets it."""
    return min(((cores, f) for f in _cgroup_folders("cpu") if (cores := _quota(f))), default=None)


def cgroup_cpu_seconds(folder: Path) -> float | None:
    microseconds = read_table(folder / "cpu.stat").get("usage_usec")
    if microseconds is not None:
        return microseconds / 1e6
    nanoseconds = read_int(
        Path(_CGROUPS, "cpuacct", *folder.relative_to(_CGROUPS).parts[1:], "cpuacct.usage")
    )
    return None if nanoseconds is None else nanoseconds / 1e9


def allowed_cores() -> list[int]:
    if sys.platform == "linux":
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def core_limit() -> float:
    """How many cores' worth of time we may use."""
    cores, quota = float(len(allowed_cores())), cpu_quota()
    return min(cores, quota[0]) if quota else cores


def _meminfo(*names: bytes) -> list[int]:
    """In bytes. Empty unless it has them all."""
    table = read_bytes(_MEMINFO) or b""
    try:
        return [1024 * int(table.partition(name)[2].split(None, 1)[0]) for name in names]
    except (IndexError, ValueError):
        return []


def machine_memory() -> tuple[int, int]:
    """Used and total bytes, whatever our cgroup allows."""
    available, total = _meminfo(b"MemAvailable:", b"MemTotal:") or (0, 0)
    if not 0 < available <= total:
        import psutil

        machine = psutil.virtual_memory()
        available, total = machine.available, machine.total
    return total - available, total


def swap() -> tuple[int | None, int | None]:
    """Used and total bytes."""
    if sys.platform == "linux":
        sizes = _meminfo(b"SwapFree:", b"SwapTotal:")
        return (sizes[1] - sizes[0], sizes[1]) if sizes else (None, None)
    import psutil

    with suppress(OSError, RuntimeError):  # Windows' performance counters may be turned off
        space = psutil.swap_memory()
        return space.used, space.total
    return None, None


def load_average() -> float | None:
    """Over a minute. Windows keeps none."""
    if sys.platform != "win32":
        with suppress(OSError):
            return round(os.getloadavg()[0], 2)
    return None


def memory_limits() -> list[tuple[int, Path]]:
    """Each cgroup that allows us less than the machine has, with its limit in bytes."""
    _, installed = machine_memory()
    limits = [
        (read_int(folder / "memory.max") or read_int(folder / "memory.limit_in_bytes"), folder)
        for folder in _cgroup_folders("memory")
    ]
    return [(limit, folder) for limit, folder in limits if limit and limit < installed]


def _cgroup_memory_used(folder: Path) -> int | None:
    """Without the file cache, which the kernel gives back before it kills anything."""
    charged = read_int(folder / "memory.current") or read_int(folder / "memory.usage_in_bytes")
    stat = read_table(folder / "memory.stat")
    cache = sum(stat.get(f"total_{key}", stat.get(key, 0)) for key in ("inactive_file", "active_file"))
    return None if charged is None else max(0, charged - cache)


def memory_pools(limits: list[tuple[int, Path]]) -> list[tuple[int, int]]:
    """Used and total bytes of the machine, then of each limited cgroup."""
    groups = [(used, limit) for limit, f in limits if (used := _cgroup_memory_used(f)) is not None]
    return [machine_memory(), *groups]


def free_memory_bytes() -> int:
    """What we could take now without being swapped out or killed."""
    if sys.platform == "darwin":
        import psutil

        # macOS counts cache and idle programs among its active pages, and frees them on demand.
        # This sum is its own "free percentage": all that is neither wired nor already compressed.
        machine = psutil.virtual_memory()
        return machine.available + machine.active
    return max(0, min(total - used for used, total in memory_pools(memory_limits())))


def _output(*command: str) -> str:
    import subprocess

    try:
        environment = os.environ | {"LC_ALL": "C"}
        done = subprocess.run(command, capture_output=True, timeout=1, env=environment)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout.decode("utf-8", "replace")


def _field(text: str, name: str) -> str:
    pairs = (line.partition(":") for line in text.splitlines())
    return next((value for key, _, value in pairs if key.strip() == name), "")


@cache
def cpu_name() -> str | None:
    if sys.platform == "win32":
        import platform
        import winreg

        try:
            key = r"HARDWARE\DESCRIPTION\System\CentralProcessor\0"
            with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, key) as processor:
                name = str(winreg.QueryValueEx(processor, "ProcessorNameString")[0])
        except OSError:
            name = platform.processor()
    elif sys.platform == "darwin":
        name = _output("/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string")
    else:
        # On Arm the kernel gives only part numbers, which lscpu has a table for.
        name = _field(read_text("/proc/cpuinfo") or "", "model name") or _field(
            _output("lscpu"), "Model name"
        )
    return " ".join(name.split()) or None
