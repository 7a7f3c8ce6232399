import os
import time

import pytest

from accelmon.telemetry.sources import drm, intel
from accelmon.telemetry.sources.base import DeviceLostError
from tests.rigs.sysfs import GIB, PciCard
from tests.rigs.watching import pick

SECOND = 10**9


@pytest.fixture
def clock(monkeypatch):
    seconds = [1000]
    monkeypatch.setattr(time, "monotonic", lambda: seconds[0])
    monkeypatch.setattr(time, "monotonic_ns", lambda: seconds[0] * SECOND)
    monkeypatch.setattr(drm, "_open_files", drm._OpenFiles())
    monkeypatch.setattr(drm, "sees_every_process", lambda: True)
    return seconds


def add_card(root, driver, pci="0000:03:00.0"):
    card = PciCard(root, pci, "0x8086", "0x56a0", driver)
    card.add_drm_nodes()
    return card


def use(root, pid, descriptor, client, **keys):
    lines = [f"drm-{key.replace('_', '-')}:\t{value}" for key, value in {"client_id": client, **keys}.items()]
    root.open_file(pid, descriptor, "/dev/dri/renderD128", "\n".join(lines))


def test_i915_load_is_the_busiest_engine_summed_over_clients(simulate, clock):
    root = simulate().root
    card = add_card(root, "i915")
    card.write(
        {"drm/card0/gt_act_freq_mhz": 2000, "drm/card0/gt_RP0_freq_mhz": 2400, "hwmon/hwmon4/power1_max": 0}
    )

    def advance(seconds):
        card.write({"hwmon/hwmon4/energy1_input": 95 * 10**6 * seconds})
        for descriptor in (3, 4):  # one client, twice
            busy = {"engine_render": f"{seconds * SECOND // 4} ns", "engine_video": f"{seconds * SECOND} ns"}
            use(root, os.getpid(), descriptor, 1, **busy, engine_capacity_video=4, resident_local0="1024 MiB")
        busy = {"engine_render": f"{seconds * SECOND // 2} ns", "engine_compute": "5 ns"}
        use(root, os.getppid(), 3, 2, **busy, resident_local0=GIB)

    advance(1)
    (probe,) = intel.open_intel(0.1)
    assert probe.read()[0]["utilization_percent"] is None
    clock[0] += 1
    advance(2)
    (row,) = probe.read()
    expected = {
        "id": "intel:0", "utilization_percent": 75, "memory_used_bytes": 2 * GIB, "power_w": 95,
        "energy_counter_j": 190, "power_limit_w": None, "clock_mhz": 2000, "max_clock_mhz": 2400,
    }  # fmt: skip
    assert pick(row, expected) == expected
    shares = {p["pid"]: (p["utilization_percent"], p["kind"]) for p in row["processes"]}
    assert shares == {os.getpid(): (25, "graphics"), os.getppid(): (50, "compute")}
    clock[0] += 1
    advance(1)  # the counters dip
    assert pick(probe.read()[0], ["utilization_percent", "power_w"]) == {
        "utilization_percent": 0,
        "power_w": None,
    }


def test_xe_counts_cycles_then_sleeps_then_is_lost(simulate, clock):
    root = simulate().root
    card = add_card(root, "xe")
    card.write({"tile0/gt0/freq0/act_freq": 2850, "tile0/physical_vram_size_bytes": hex(12 * GIB)})
    card.write({"hwmon/hwmon1/temp2_input": 58000, "hwmon/hwmon1/power2_max": 190 * 10**6})
    (probe,) = intel.open_intel(0.1)
    for step in (1, 2):
        use(root, os.getpid(), 3, 1, cycles_ccs=900 * step, total_cycles_ccs=1000 * step, total_vram0="4 KiB")
        (row,) = probe.read()
    expected = {
        "utilization_percent": 90, "memory_used_bytes": 4096, "memory_total_bytes": 12 * GIB,
        "clock_mhz": 2850, "temperature_c": 58, "power_limit_w": 190,
    }  # fmt: skip
    assert pick(row, expected) == expected
    card.sleep()
    assert probe.read()[0]["status"] == "asleep"
    card.sleep(False)
    card.fall_off_the_bus()
    clock[0] += 2
    with pytest.raises(DeviceLostError):
        probe.read()


def test_a_card_is_idle_only_if_every_process_can_be_seen(simulate, clock, monkeypatch):
    add_card(simulate().root, "i915", "0000:00:02.0")
    (probe,) = intel.open_intel(0.1)
    assert pick(probe.read()[0], ["utilization_percent", "memory_shared"]) == {
        "utilization_percent": 0,
        "memory_shared": True,
    }
    monkeypatch.setattr(drm, "sees_every_process", lambda: False)
    assert probe.read()[0]["utilization_percent"] is None
    assert [problem["code"] for problem in probe.problems] == ["partial-view"]
