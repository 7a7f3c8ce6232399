import os
import sys
from types import SimpleNamespace

import psutil
import pytest

from accelmon.telemetry import host
from accelmon.telemetry.sources import cpu
from accelmon.telemetry.sources.base import Every
from tests.rigs.sysfs import write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="cgroups and RAPL are Linux's")
MIB = 2**20
LAYOUTS = {
    "v2": {
        "membership": "0::/job/step",
        "job/cpu.max": "50000 100000",
        "job/cpu.stat": "usage_usec 1000000",
        "job/memory.max": 512 * MIB,
        "job/memory.current": 300 * MIB,
        "job/memory.stat": f"anon 1\ninactive_file {150 * MIB}\nactive_file {50 * MIB}",
        "job/step/cpu.max": "max 100000",
        "job/step/memory.max": "max",
    },
    "v1 in a container, whose own group is the mount's root": {
        "membership": "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n0::/",
        "cpu/cpu.cfs_quota_us": 50000,
        "cpu/cpu.cfs_period_us": 100000,
        "cpuacct/cpuacct.usage": 10**9,
        "memory/memory.limit_in_bytes": 512 * MIB,
        "memory/memory.usage_in_bytes": 300 * MIB,
        "memory/memory.stat": f"inactive_file 1\ntotal_inactive_file {200 * MIB}",
    },
}


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    monkeypatch.setattr(host, "_CGROUPS", tmp_path)
    monkeypatch.setattr(host, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setenv("ACCELMON_ROOT", str(tmp_path))
    return tmp_path


@pytest.fixture
def clock(monkeypatch):
    seconds = [1000.0]
    monkeypatch.setattr(cpu.time, "monotonic", lambda: seconds[0])
    return seconds


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_cgroup_bounds_cores_memory_and_load(cgroups, clock, layout):
    write(cgroups, LAYOUTS[layout])
    assert (host.core_limit(), host.free_memory_bytes()) == (0.5, 412 * MIB)
    probe = cpu.Cpu()
    assert probe.read()[0]["utilization_percent"] is None
    clock[0] += 1
    write(cgroups, {"job/cpu.stat": "usage_usec 1400000", "cpuacct/cpuacct.usage": 14 * 10**8})
    (row,) = probe.read()
    assert (row["utilization_percent"], row["core_limit"]) == (80, 0.5)
    assert (row["memory_used_bytes"], row["memory_total_bytes"]) == (100 * MIB, 512 * MIB)


def test_with_no_limits_the_whole_machine_counts(cgroups):
    write(
        cgroups, {"membership": "1:cpu,memory:/", "cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}
    )
    write(cgroups, {"memory/memory.limit_in_bytes": 9223372036854771712})
    assert host.core_limit() == len(os.sched_getaffinity(0))
    assert cpu.Cpu().read()[0]["memory_total_bytes"] == psutil.virtual_memory().total
    assert host.cpu_name()


def test_the_hosts_load_average_and_swap(cgroups, monkeypatch):
    table = (
        "MemTotal: 4096 kB\nMemAvailable: 1024 kB\nSwapCached: 7 kB\nSwapTotal: 2048 kB\nSwapFree: 1024 kB"
    )
    write(cgroups, {"meminfo": table})
    monkeypatch.setattr(host, "_MEMINFO", cgroups / "meminfo")
    monkeypatch.setattr(os, "getloadavg", lambda: (12.345678, 2.0, 1.0))
    keys = ("load_average", "swap_used_bytes", "swap_total_bytes", "memory_used_bytes")
    assert list(map(cpu.Cpu().read()[0].get, keys)) == [12.35, MIB, 2 * MIB, 3 * MIB]
    write(cgroups, {"meminfo": table.partition("Swap")[0]})
    assert list(map(cpu.Cpu().read()[0].get, keys)) == [12.35, None, None, 3 * MIB]


def test_a_mac_gives_up_what_is_neither_wired_nor_compressed(cgroups, monkeypatch):
    megabytes = {"total": 8192, "available": 2200, "active": 3300, "wired": 1400}  # and 1292 compressed
    memory = SimpleNamespace(**{kind: count * MIB for kind, count in megabytes.items()})
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    monkeypatch.setattr(host, "_MEMINFO", cgroups / "missing")
    assert host.free_memory_bytes() == 2200 * MIB
    monkeypatch.setattr(host, "sys", SimpleNamespace(platform="darwin"))
    assert host.free_memory_bytes() == 5500 * MIB


def test_load_counts_only_the_cores_that_we_may_use(cgroups, clock, monkeypatch):
    def count(*cores):
        lines = [f"cpu{core} {counts} 0 0 99 0 0" for core, counts in zip((0, 1, 3), cores, strict=True)]
        write(cgroups, {"stat": "\n".join(["cpu  1 1 1 1 1 1 1 1 1 1", *lines, "intr 5 5", "ctxt 7"])})

    monkeypatch.setattr(host, "allowed_cores", lambda: [1, 3])
    monkeypatch.setattr(cpu, "_STAT", cgroups / "stat")
    count("0 0 0 0 0", "0 0 0 0 0", "0 0 0 0 0")  # core 2 is offline
    probe = cpu.Cpu()
    probe.read()
    clock[0] += 1
    count("100 0 0 0 0", "20 5 25 50 0", "0 0 0 0 100")
    (row,) = probe.read()
    assert (row["core_utilization_percent"], row["utilization_percent"]) == ([50, 0], 25)


def test_rapl_sums_packages_only_and_survives_a_wrap(cgroups, clock):
    domains = {"intel-rapl:0": "package-0", "intel-rapl:1": "package-1", "intel-rapl:0:0": "core"}
    domains |= {"intel-rapl:2": "psys", "intel-rapl-mmio:0": "package-0"}
    powercap = cgroups / "sys/class/powercap"
    for folder, name in domains.items():
        write(powercap / folder, {"name": name, "energy_uj": 90 * 10**6, "max_energy_range_uj": 100 * 10**6})
    write(cgroups / "sys/class/hwmon/hwmon2", {"name": "k10temp", "temp1_input": 48500})
    probe = cpu.Cpu()
    assert probe.read()[0]["power_w"] is None
    clock[0] += 2
    for folder in domains:
        write(powercap / folder, {"energy_uj": 30 * 10**6})
    (row,) = probe.read()
    assert (row["energy_counter_j"], row["power_w"], row["temperature_c"]) == (80, 40, 48.5)


def test_rapl_that_only_root_can_read_is_unknown(cgroups):
    write(cgroups / "sys/class/powercap/intel-rapl:0", {"name": "package-0"})
    (row,) = cpu.Cpu().read()
    assert (row["energy_counter_j"], row["power_w"]) == (None, None)


def test_slow_reads_are_due_twice_and_then_paced(clock):
    pace = Every(1)
    assert [pace.due() for _ in range(3)] == [True, True, False]
    clock[0] += 1
    assert [pace.due() for _ in range(2)] == [True, False]
