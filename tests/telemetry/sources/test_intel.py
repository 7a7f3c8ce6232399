import ctypes
import itertools
import os
import shutil
import struct
import time

import pytest

from accelmon.telemetry.sources import drm, intel
from accelmon.telemetry.sources.base import DeviceLostError
from tests.rigs.sysfs import GIB, PciCard, write
from tests.rigs.watching import pick

SECOND = 10**9


@pytest.fixture
def clock(monkeypatch):
    seconds = [1000]
    monkeypatch.setattr(time, "monotonic", lambda: seconds[0])
    monkeypatch.setattr(time, "monotonic_ns", lambda: int(seconds[0] * SECOND))
    monkeypatch.setattr(time, "thread_time", lambda: 0)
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
    card.write({"tile0/gt0/freq0/act_freq": 2850, "power/control": "auto"})
    card.write({"hwmon/hwmon1/temp2_input": 58000, "hwmon/hwmon1/power2_max": 190 * 10**6})
    (probe,) = intel.open_intel(0.1)
    for step in (1, 2):
        use(root, os.getpid(), 3, 1, cycles_ccs=900 * step, total_cycles_ccs=1000 * step, total_vram0="4 KiB")
        (row,) = probe.read()
    expected = {
        "utilization_percent": 90, "memory_used_bytes": 4096, "memory_total_bytes": None,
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


@pytest.mark.parametrize("how", ["opens the node", "opens it again", "in a container", "unwatched"])
def test_a_load_that_may_lack_a_new_process_is_unknown(simulate, clock, how):
    root = simulate().root
    add_card(root, "i915")
    if how == "unwatched":
        shutil.rmtree(root.path / "dev")
    if how == "in a container":  # which has a node of its own
        write(root.path, {"dev/dri/renderD128": None, "sys/kernel/debug/dri/0/clients": "Xorg"})
    (probe,) = intel.open_intel(0.1)
    loads = []
    for step in range(5):
        use(root, os.getppid(), 3, 1, engine_render=f"{step * SECOND // 400} ns")
        if step >= 2:
            pid = os.getppid() if how == "opens it again" else os.getpid()
            use(root, pid, 4, 2, engine_render=f"{step * SECOND // 8} ns")
            if how == "in a container":
                write(root.path, {"sys/kernel/debug/dri/0/clients": "Xorg\npython"})
        loads.append(probe.read()[0]["utilization_percent"])
        clock[0] += 0.125
    assert loads == [None, 2, None, 100, 100]


def test_a_costly_search_is_put_off_and_the_load_is_unknown_until_then(simulate, clock, monkeypatch):
    root = simulate().root
    add_card(root, "i915")
    monkeypatch.setattr(time, "thread_time", itertools.count(step=0.05).__next__)
    (probe,) = intel.open_intel(0.1)
    probe.read()
    root.open_file(1, 3, "/dev/dri/card0")  # this one is searched for at once
    shutil.rmtree(root.path / "proc/1")
    rows = []
    for step in range(5):
        if step:
            use(root, os.getpid(), 3, 1, engine_render=f"{step * SECOND} ns", resident_local0=GIB)
        rows += probe.read()
        clock[0] += 1
    assert [row["utilization_percent"] for row in rows] == [0, None, None, None, 100]
    assert [row["memory_used_bytes"] for row in rows] == [0, None, None, GIB, GIB]


def answer_as_i915(request, argument):
    assert request == 0xC0106479
    _, _, item = struct.unpack("IIQ", argument)
    query, length, _, data = struct.unpack("QiIQ", ctypes.string_at(item, 24))
    assert query == 4
    regions = [
        struct.pack("HHIQQ64x", kind, 0, 0, size, size) for kind, size in ((0, 64 * GIB), (1, 12 * GIB))
    ]
    answer = struct.pack("I12x", 2) + b"".join(regions)
    ctypes.memmove(item + 8, struct.pack("i", len(answer)), 4)
    if length:
        assert length >= len(answer)
        ctypes.memmove(data, answer, len(answer))


def answer_as_xe(request, argument):
    assert request == 0xC0286440
    _, query, length, data = struct.unpack("QIIQ16x", argument)
    assert query == 1
    regions = [struct.pack("HHIQ72x", kind, 0, 4096, size * GIB) for kind, size in ((0, 64), (1, 6), (1, 6))]
    answer = struct.pack("I4x", 3) + b"".join(regions)
    struct.pack_into("I", argument, 12, len(answer))
    if length:
        assert length == len(answer)
        ctypes.memmove(data, answer, len(answer))


@pytest.mark.parametrize(("driver", "kernel"), [("i915", answer_as_i915), ("xe", answer_as_xe)])
def test_the_memory_size_is_asked_of_the_driver_once_it_is_awake(
    simulate, clock, monkeypatch, driver, kernel
):
    card = add_card(simulate().root, driver)
    asked = []
    monkeypatch.setattr("fcntl.ioctl", lambda _, *query: asked.append(clock[0]) or kernel(*query))
    (probe,) = intel.open_intel(0.1)
    sizes = []
    for asleep in (True, False, False):
        card.sleep(asleep)
        sizes.append(probe.read()[0]["memory_total_bytes"])
        clock[0] += 5
    assert (sizes, set(asked)) == ([None, 12 * GIB, 12 * GIB], {1005})
