"""The CPU as a device: load and memory through psutil, within the cgroup's limits, and power from RAPL."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from accelmon.telemetry import host
from accelmon.telemetry.sample import Device, new_device
from accelmon.telemetry.sources.base import Every, Probe, Rate, scaled
from accelmon.telemetry.sources.sysfs import entries, read_int, read_text, system_path

_CORES_READ_PER_SECOND = 640  # psutil's cost grows with the cores, so a large machine is read less often
_SHORTEST_WINDOW_S = 0.015  # the kernel counts CPU time in hundredths of a second
_THERMOMETERS = ("coretemp", "k10temp", "zenpower", "cpu_thermal")


def rapl_packages() -> list[Path]:
    """Packages only, as the other domains hold them or lie within them."""
    domains = entries(system_path("sys/class/powercap"), "intel-rapl:*")
    return [domain for domain in domains if (read_text(domain / "name") or "").startswith("package")]


class _Rapl:
    """The packages' energy counters, summed and unwrapped."""

    def __init__(self) -> None:
        packages = rapl_packages()
        self._files = [package / "energy_uj" for package in packages]
        self._ranges = [read_int(package / "max_energy_range_uj") or 0 for package in packages]
        self._last = [read_int(file) for file in self._files]
        self._microjoules = 0
        self.readable = bool(packages) and None not in self._last
        limits = [read_int(package / "constraint_0_power_limit_uw") or 0 for package in packages]
        self.limit_w = sum(limits) / 1e6 if limits and all(limits) else None

    def energy_j(self) -> float | None:
        counts = [read_int(file) for file in self._files]
        growth = 0
        for count, last, wraps_at in zip(counts, self._last, self._ranges, strict=True):
            if count is None or last is None:
                return None
            growth += count - last if count >= last else max(0, count + wraps_at - last)
        self._last = counts
        self._microjoules += growth
        return self._microjoules / 1e6


def _busy_and_idle(times: Any) -> tuple[float, float]:
    """Time stolen by a hypervisor is neither: we did not use it and could not have."""
    idle = times.idle + getattr(times, "iowait", 0)
    other = sum(getattr(times, name, 0) for name in ("nice", "irq", "softirq"))
    return times.user + times.system + other, idle


def _mean(values: list[int | None]) -> float | None:
    known = [value for value in values if value]
    return sum(known) / len(known) if known else None


class Cpu(Probe):
    def __init__(self) -> None:
        self.expected = [new_device("cpu", "psutil", name=host.cpu_name())]
        self._row = self.expected[0].copy()
        self._rapl, self._power = _Rapl(), Rate()
        self._thermometers = [
            chip / "temp1_input"
            for chip in entries(system_path("sys/class/hwmon"), "*")
            if read_text(chip / "name") in _THERMOMETERS
        ]
        self._gauges, self._limits = Every(0.5), Every(10)
        self._cgroup_use = Rate()
        self._times: list[tuple[float, float]] = []
        self._counted_at = 0.0

    def read(self) -> list[Device]:
        if self._limits.due():
            self._read_limits()
        if self._gauges.due():
            self._read_gauges()
        if time.monotonic() - self._counted_at >= _SHORTEST_WINDOW_S:
            self._read_load()
        if self._rapl.readable:
            self._row["energy_counter_j"] = energy = self._rapl.energy_j()
            self._row["power_w"] = scaled(self._power.update(energy), 1)
        return [self._row.copy()]

    def _read_limits(self) -> None:
        self._cores = host.allowed_cores()
        quota = host.cpu_quota()
        self._quota = quota if quota and quota[0] < len(self._cores) else None
        self._memory_limits = host.memory_limits()
        self.period_s = max(0.0, (psutil.cpu_count() or 1) / _CORES_READ_PER_SECOND - 0.1)
        policies = [system_path(f"sys/devices/system/cpu/cpu{core}/cpufreq") for core in self._cores]
        policies = [policy for policy in policies[:: len(policies) // 8 + 1] if policy.exists()]
        self._clocks = [policy / "scaling_cur_freq" for policy in policies]
        fastest = max((read_int(policy / "cpuinfo_max_freq") or 0 for policy in policies), default=0)
        self._row["max_clock_mhz"] = scaled(fastest or None, 1000)
        self._row["core_limit"] = host.core_limit()
        self._row["power_limit_w"] = self._rapl.limit_w

    def _read_gauges(self) -> None:
        row = self._row
        with suppress(OSError):
            pools = host.memory_pools(self._memory_limits)
            row["memory_used_bytes"], row["memory_total_bytes"] = min(pools, key=lambda pool: pool[1])
        temperatures = [value for file in self._thermometers if (value := read_int(file)) is not None]
        row["temperature_c"] = scaled(max(temperatures, default=None), 1000)
        row["clock_mhz"] = scaled(_mean([read_int(file) for file in self._clocks]), 1000)

    def _read_load(self) -> None:
        self._counted_at = time.monotonic()
        every_core = psutil.cpu_times(percpu=True)
        # With cores offline the list has holes, and position no longer gives the core's number.
        ours = every_core if self._cores[-1] >= len(every_core) else [every_core[c] for c in self._cores]
        before, self._times = self._times, [_busy_and_idle(times) for times in ours]
        load = None
        if len(before) == len(self._times):
            spent = [
                (max(0, b - b0), max(0, i - i0)) for (b, i), (b0, i0) in zip(self._times, before, strict=True)
            ]
            cores = [round(100 * busy / (busy + idle), 1) if busy else 0.0 for busy, idle in spent]
            self._row["core_utilization_percent"] = cores
            load = sum(cores) / len(cores)
        if self._quota:
            used = self._cgroup_use.update(host.cgroup_cpu_seconds(self._quota[1]))
            load = None if used is None else min(100.0, 100 * used / self._quota[0])
        self._row["utilization_percent"] = None if load is None else round(load, 1)
