"""The CPU as a device: load and memory within the cgroup's limits, and power from RAPL."""

import sys
import time
from contextlib import suppress
from pathlib import Path

from accelmon.telemetry import host
from accelmon.telemetry.sample import Device, new_device
from accelmon.telemetry.sources.base import Every, Probe, Rate, scaled
from accelmon.telemetry.sysfs import entries, read_bytes, read_int, read_text, system_path

_CORES_READ_PER_SECOND = 640  # the cost grows with the cores, so a large machine is read less often
_SHORTEST_WINDOW_S = 0.015  # the kernel counts CPU time in hundredths of a second
_THRIFTY_PERIOD_S = 0.15  # load and power are means since the last read, so no work goes uncounted
_STAT = "/proc/stat"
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


def _core_times() -> dict[int, tuple[float, float]]:
    """Each core's busy and idle time so far. What a hypervisor stole is neither."""
    if sys.platform != "linux":
        import psutil

        return {
            core: (t.user + t.system + getattr(t, "nice", 0), t.idle)
            for core, t in enumerate(psutil.cpu_times(percpu=True))
        }
    # psutil takes three times as long over this file, and misnumbers the cores when one is offline.
    times = {}
    for line in (read_bytes(_STAT, 2**17) or b"").partition(b"\nintr")[0].splitlines()[1:]:
        name, *counts = line.split(None, 8)[:8]
        user, nice, system, idle, waiting, interrupts, soft = map(int, counts)
        times[int(name[3:])] = float(user + nice + system + interrupts + soft), float(idle + waiting)
    return times


def _mean(values: list[int | None]) -> float | None:
    known = [value for value in values if value]
    return sum(known) / len(known) if known else None


class Cpu(Probe):
    def __init__(self, thrifty: bool = False) -> None:
        self._least_period_s = _THRIFTY_PERIOD_S if thrifty else 0.0
        self.expected = [new_device("cpu", "psutil", name=host.cpu_name())]
        self._row: Device = {
            **self.expected[0],
            "load_lag_s": 0.0,
            "power_lag_s": 0.0,
        }  # rates since the last read
        self._rapl, self._power = _Rapl(), Rate()
        self._thermometers = [
            chip / "temp1_input"
            for chip in entries(system_path("sys/class/hwmon"), "*")
            if read_text(chip / "name") in _THERMOMETERS
        ]
        self._gauges, self._strain, self._limits = Every(0.5), Every(2), Every(10)
        self._cgroup_use = Rate()
        self._times: list[tuple[float, float]] = []
        self._counted_at = 0.0

    def read(self) -> list[Device]:
        if self._limits.due():
            self._read_limits()
        if self._gauges.due():
            self._read_gauges()
        if self._strain.due():
            self._row["load_average"] = host.load_average()
            self._row["swap_used_bytes"], self._row["swap_total_bytes"] = host.swap()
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
        times = _core_times()
        # A container's view of /proc may number its cores from 0.
        ours = (
            [times[core] for core in self._cores]
            if times.keys() >= set(self._cores)
            else list(times.values())
        )
        before, self._times = self._times, ours
        load = None
        if before and len(before) == len(ours):
            spent = [
                (max(0, b - b0), max(0, i - i0)) for (b, i), (b0, i0) in zip(self._times, before, strict=True)
            ]
            cores = [round(100 * busy / (busy + idle), 1) if busy else 0.0 for busy, idle in spent]
            self._row["core_utilization_percent"] = cores
            load = sum(cores) / len(cores)
            self.period_s = max(self._least_period_s, len(times) / _CORES_READ_PER_SECOND - 0.1)
        if self._quota:
            used = self._cgroup_use.update(host.cgroup_cpu_seconds(self._quota[1]))
            load = None if used is None else min(100.0, 100 * used / self._quota[0])
        self._row["utilization_percent"] = None if load is None else round(load, 1)
